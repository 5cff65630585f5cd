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

use http::{HeaderValue, StatusCode, Version, header::CONNECTION};
use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto::Builder,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Semaphore,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Handler, Request, Response, Session, Shutdown,
    status::{Format, Refusal},
};

/// For each HTTP/1.1 request's headers, which is how long a connection may be idle. Its client must
/// be the first to close it, or a request could cross the close; Go's does so after 90 s.
const HEADER_DEADLINE: Duration = Duration::from_secs(120);
/// HTTP/2 can be closed at any time, since its client is told which requests were taken.
const HTTP_2_IDLE: Duration = Duration::from_secs(15);
const CLOSE_DEADLINE: Duration = Duration::from_secs(15);
const MAX_HEADER_BYTES: u32 = 64 * 1024;
/// The next request is then a connection's last, which spreads clients over new replicas.
const LIFE: Duration = Duration::from_secs(600);
/// A client that needs more opens another connection.
const MAX_STREAMS: u32 = 100;
const STREAM_WINDOW_BYTES: u32 = 64 * 1024;

pub struct Connection<H> {
    handler: Arc<H>,
    /// Shared with every other connection, since the limit on those does not bound HTTP/2 requests.
    streams: Arc<Semaphore>,
    session: Session,
    shutdown: Shutdown,
    opened: Instant,
    was_used: AtomicBool,
    closing: CancellationToken,
}

impl<H: Handler> Connection<H> {
    pub fn new(handler: Arc<H>, streams: Arc<Semaphore>, shutdown: Shutdown) -> Arc<Self> {
        Arc::new(Self {
            handler,
            streams,
            session: Session::default(),
            opened: Instant::now(),
            was_used: AtomicBool::new(false),
            closing: shutdown.closing(),
            shutdown,
        })
    }

    pub async fn serve(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        version: Version,
    ) {
        let builder = builder(version);
        let service = service_fn(|request| self.clone().handle(request));
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            _ = &mut connection => return,
            // The deadline sheds a client that never reads.
            _ = timeout(LIFE + HEADER_DEADLINE, self.closing.cancelled()) => {}
            () = self.until_idle(), if version == Version::HTTP_2 => {}
        }
        // A graceful shutdown lets the requests in flight finish, but only while the connection is
        // polled.
        connection.as_mut().graceful_shutdown();
        timeout(CLOSE_DEADLINE, connection).await.ok();
    }

    async fn handle(self: Arc<Self>, request: Request) -> Result<Response, Infallible> {
        if request.version() != Version::HTTP_2 {
            let mut response = self.handler.handle(request, &self.session).await;
            if self.is_retiring() {
                response
                    .headers_mut()
                    .insert(CONNECTION, HeaderValue::from_static("close"));
            }
            return Ok(response);
        }
        if self.is_retiring() {
            self.closing.cancel();
        }
        self.was_used.store(true, Ordering::Relaxed);
        let Ok(_stream) = self.streams.try_acquire() else {
            let refusal = Refusal::new(StatusCode::TOO_MANY_REQUESTS, "too many requests at once");
            return Ok(refusal.respond(Format::accepted_by(request.headers())));
        };
        Ok(Box::pin(self.handler.handle(request, &self.session)).await)
    }

    fn is_retiring(&self) -> bool {
        self.shutdown.is_late() || self.opened.elapsed() >= LIFE
    }

    /// HTTP/2 has no deadline for headers that would do this.
    async fn until_idle(&self) {
        sleep(HTTP_2_IDLE).await;
        while self.was_used.swap(false, Ordering::Relaxed) {
            sleep(HTTP_2_IDLE).await;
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

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

    use super::*;
    use crate::operator::server::respond;

    /// How long Go's client keeps a connection that it does not use.
    const GO_IDLE: Duration = Duration::from_secs(90);

    struct Empty;

    impl Handler for Empty {
        async fn handle(&self, _: Request, _: &Session) -> Response {
            respond(StatusCode::OK, "text/plain", "")
        }
    }

    fn connect(shutdown: &Shutdown) -> DuplexStream {
        let (client, server) = duplex(4096);
        let connection = Connection::new(
            Arc::new(Empty),
            Arc::new(Semaphore::new(1)),
            shutdown.clone(),
        );
        tokio::spawn(connection.serve(server, Version::HTTP_11));
        client
    }

    /// Whether the reply says that it is the last.
    async fn ask(client: &mut DuplexStream) -> bool {
        client.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
        let mut reply = Vec::with_capacity(4096);
        client.read_buf(&mut reply).await.unwrap();
        let reply = String::from_utf8(reply).unwrap();
        assert!(reply.starts_with("HTTP/1.1 200"), "{reply:?}");
        reply.contains("connection: close")
    }

    #[tokio::test(start_paused = true)]
    async fn a_go_client_is_always_told_before_its_connection_is_closed() {
        let mut client = connect(&Shutdown::default());
        let mut were_last = Vec::new();
        for _ in 0..7 {
            sleep(GO_IDLE).await;
            were_last.push(ask(&mut client).await);
        }
        assert_eq!(were_last, [false, false, false, false, false, false, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_stays_idle_is_closed() {
        let (start, mut client) = (Instant::now(), connect(&Shutdown::default()));
        assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
        assert_eq!(start.elapsed(), HEADER_DEADLINE);
    }

    #[tokio::test(start_paused = true)]
    async fn once_a_shutdown_has_begun_a_kept_connection_gets_one_more_answer() {
        let shutdown = Shutdown::default();
        let mut client = connect(&shutdown);
        assert!(!ask(&mut client).await);
        shutdown.begin();
        sleep(Duration::from_secs(1)).await;
        assert!(ask(&mut client).await);
    }
}
