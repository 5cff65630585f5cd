//! Accepts connections, within limits on their number and on how long they may dawdle.

use std::{convert::Infallible, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{info, warn};

use super::{Handler, Session, Tls};

const MAX_CONNECTIONS: usize = 768;
/// For the TLS handshake, and for each request's headers. It also closes idle connections.
const HEADER_DEADLINE: Duration = Duration::from_secs(15);
const MAX_HEADER_BYTES: usize = 64 * 1024;
/// Connections are then closed gracefully, which spreads clients over new replicas and sheds those
/// that never read.
const CONNECTION_LIFE: Duration = Duration::from_secs(600);

pub struct Listener {
    socket: TcpListener,
    stopping: CancellationToken,
    connections: TaskTracker,
}

impl Listener {
    pub async fn bind(
        address: SocketAddr,
        stopping: CancellationToken,
        connections: TaskTracker,
    ) -> Result<Self> {
        let socket = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        info!(address = %socket.local_addr()?, "listening");
        Ok(Self {
            socket,
            stopping,
            connections,
        })
    }

    pub async fn serve(self, tls: Option<Tls>, handler: Arc<impl Handler>) -> Result<Infallible> {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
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
            let handler = handler.clone();
            let stopping = self.stopping.child_token();
            self.connections.spawn(async move {
                match acceptor {
                    None => serve_connection(stream, &*handler, &stopping).await,
                    Some(acceptor) => {
                        if let Ok(Ok(stream)) =
                            timeout(HEADER_DEADLINE, acceptor.accept(stream)).await
                        {
                            serve_connection(stream, &*handler, &stopping).await;
                        }
                    }
                }
                drop(permit);
            });
        }
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    handler: &impl Handler,
    stopping: &CancellationToken,
) {
    let session = Session::default();
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(handler.handle(request, &session).await)
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_DEADLINE)
        .max_buf_size(MAX_HEADER_BYTES);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        biased;
        _ = &mut connection => return,
        _ = timeout(CONNECTION_LIFE, stopping.cancelled()) => connection.as_mut().graceful_shutdown(),
    }
    // A graceful shutdown lets the request in flight finish, but only while the connection is
    // polled.
    timeout(HEADER_DEADLINE, connection).await.ok();
}
