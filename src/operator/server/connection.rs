//! Serves one connection, within limits on what it may hold and on how long it may dawdle.

use std::{
    convert::Infallible,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::{StatusCode, Version};
use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto::Builder,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Handler, Request, Response, Session,
    status::{Format, Refusal},
};

/// For the TLS handshake, and for each request's headers. It also closes idle connections.
pub const HEADER_DEADLINE: Duration = Duration::from_secs(15);
const MAX_HEADER_BYTES: u32 = 64 * 1024;
/// Connections are then closed gracefully, which spreads clients over new replicas and sheds those
/// that never read.
const LIFE: Duration = Duration::from_secs(600);
/// A client that needs more opens another connection.
const MAX_STREAMS: u32 = 100;
const STREAM_WINDOW_BYTES: u32 = 64 * 1024;

pub struct Connection<H> {
    handler: Arc<H>,
    /// Shared with every other connection, since the limit on those does not bound HTTP/2 requests.
    streams: Arc<Semaphore>,
    session: Session,
    was_used: AtomicBool,
}

impl<H: Handler> Connection<H> {
    pub fn new(handler: Arc<H>, streams: Arc<Semaphore>) -> Arc<Self> {
        Arc::new(Self {
            handler,
            streams,
            session: Session::default(),
            was_used: AtomicBool::new(false),
        })
    }

    pub async fn serve(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        version: Version,
        stopping: &CancellationToken,
    ) {
        let builder = builder(version);
        let service = service_fn(|request| self.clone().handle(request));
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            _ = &mut connection => return,
            _ = timeout(LIFE, stopping.cancelled()) => {}
            () = self.until_idle(), if version == Version::HTTP_2 => {}
        }
        // A graceful shutdown lets the requests in flight finish, but only while the connection is
        // polled.
        connection.as_mut().graceful_shutdown();
        timeout(HEADER_DEADLINE, connection).await.ok();
    }

    async fn handle(self: Arc<Self>, request: Request) -> Result<Response, Infallible> {
        if request.version() != Version::HTTP_2 {
            return Ok(self.handler.handle(request, &self.session).await);
        }
        self.was_used.store(true, Ordering::Relaxed);
        let Ok(_stream) = self.streams.try_acquire() else {
            let refusal = Refusal::new(StatusCode::TOO_MANY_REQUESTS, "too many requests at once");
            return Ok(refusal.respond(Format::accepted_by(request.headers())));
        };
        Ok(Box::pin(self.handler.handle(request, &self.session)).await)
    }

    /// HTTP/2 has no deadline for headers that would do this.
    async fn until_idle(&self) {
        sleep(HEADER_DEADLINE).await;
        while self.was_used.swap(false, Ordering::Relaxed) {
            sleep(HEADER_DEADLINE).await;
        }
    }
}

fn builder(version: Version) -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new());
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_DEADLINE)
        .max_buf_size(MAX_HEADER_BYTES as usize);
    builder
        .http2()
        .max_header_list_size(MAX_HEADER_BYTES)
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        // So that a request whose body has to wait holds up no other.
        .initial_connection_window_size(MAX_STREAMS * STREAM_WINDOW_BYTES);
    if version == Version::HTTP_2 {
        builder.http2_only()
    } else {
        builder.http1_only()
    }
}
