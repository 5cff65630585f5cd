//! Accepts connections, up to a limit.

use std::{convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use http::Version;
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{sleep, timeout},
};
use tracing::{info, warn};

use super::{Handler, Shutdown, Tls, connection::Connection, tls::HTTP_2};
use crate::base::text::join;

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(15);

const MAX_CONNECTIONS: usize = 768;
/// HTTP/2 requests under way, on all connections together.
const MAX_STREAMS: usize = 768;

pub struct Listener {
    socket: TcpListener,
    shutdown: Shutdown,
}

impl Listener {
    /// Takes the first of the addresses that it can.
    pub async fn bind(addresses: &[SocketAddr], shutdown: Shutdown) -> Result<Self> {
        let socket = TcpListener::bind(addresses)
            .await
            .with_context(|| format!("cannot listen on {}", join(addresses, " or ")))?;
        info!(address = %socket.local_addr()?, "listening");
        Ok(Self { socket, shutdown })
    }

    pub async fn serve(self, tls: Option<Tls>, handler: Arc<impl Handler>) -> Result<Infallible> {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let streams = Arc::new(Semaphore::new(MAX_STREAMS));
        loop {
            let stream = match self.socket.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    warn!(%error, "could not accept a connection");
                    sleep(Duration::from_millis(250)).await;
                    continue;
                }
            };
            // Past the limit a connection is closed at once, so that its client can try another
            // replica.
            let Ok(permit) = permits.clone().try_acquire_owned() else {
                continue;
            };
            stream.set_nodelay(true).ok();
            let acceptor = tls.as_ref().map(Tls::acceptor);
            let connection =
                Connection::new(handler.clone(), streams.clone(), self.shutdown.clone());
            self.shutdown.connections.spawn(async move {
                match acceptor {
                    None => connection.serve(stream, Version::HTTP_11).await,
                    Some(acceptor) => {
                        if let Ok(Ok(stream)) =
                            timeout(HANDSHAKE_DEADLINE, acceptor.accept(stream)).await
                        {
                            let version = match stream.get_ref().1.alpn_protocol() {
                                Some(HTTP_2) => Version::HTTP_2,
                                _ => Version::HTTP_11,
                            };
                            connection.serve(stream, version).await;
                        }
                    }
                }
                drop(permit);
            });
        }
    }
}
