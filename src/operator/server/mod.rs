//! The two HTTP servers: metrics and health on one address; reviews and the webhook on the other.

mod authenticate;
mod connection;
mod constrained;
mod health;
mod impersonate;
mod listener;
mod protobuf;
mod reviews;
mod shutdown;
mod status;
mod tls;
mod webhook;

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use tokio::time::timeout;

pub use health::Health;
pub use listener::Listener;
pub use shutdown::Shutdown;
pub use tls::Tls;

use self::{
    authenticate::{Authenticator, Session},
    constrained::Relay,
    status::Refusal,
    webhook::Webhook,
};
use crate::{
    access::Cache,
    operator::{controller::Shared, metrics::Metrics},
};

const BODY_DEADLINE: Duration = Duration::from_secs(10);
/// An admission request at its largest: two objects of 3 MiB, with every byte escaped.
const MAX_DISCARDED_BYTES: usize = 40 << 20;
const JSON: &str = "application/json";

type Request = http::Request<Incoming>;
type Response = http::Response<Full<Bytes>>;

pub trait Handler: Send + Sync + 'static {
    fn handle(&self, request: Request, session: &Session) -> impl Future<Output = Response> + Send;
}

pub struct Api {
    cache: Cache,
    live: crate::source::LiveSnapshot,
    authenticator: Authenticator,
    relay: Relay,
    metrics: Metrics,
    /// Counted apart from the rest, to spare the common case a label lookup.
    created: prometheus::IntCounter,
    webhook: Webhook,
}

impl Api {
    /// `anonymous` is a client of the API server that has no credentials.
    pub fn new(shared: &Shared, anonymous: kube::Client) -> Self {
        Self {
            cache: shared.cache.clone(),
            live: shared.live.clone(),
            authenticator: Authenticator::new(shared.client.clone()),
            relay: Relay::new(anonymous),
            metrics: shared.metrics.clone(),
            created: shared.metrics.requests.with_label_values(&["201"]),
            webhook: Webhook::new(shared),
        }
    }
}

impl Handler for Api {
    async fn handle(&self, request: Request, session: &Session) -> Response {
        let format = status::Format::accepted_by(request.headers());
        let result = match request.uri().path() {
            "/validate" => Box::pin(self.webhook.validate(request)).await,
            // For load balancers, which see only this address.
            "/livez" => read_body(request.into_body(), 4096)
                .await
                .map(|_| respond(StatusCode::OK, "text/plain", "ok\n")),
            _ => self.serve_api(request, session, format).await,
        };
        let response = result.unwrap_or_else(|refusal| refusal.respond(format));
        match response.status() {
            StatusCode::CREATED => self.created.inc(),
            other => self
                .metrics
                .requests
                .with_label_values(&[other.as_str()])
                .inc(),
        }
        response
    }
}

fn respond(status: StatusCode, media_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

fn too_large(limit: usize) -> Refusal {
    Refusal::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the body is larger than the limit of {limit} bytes"),
    )
}

async fn read_body(mut body: Incoming, limit: usize) -> Result<Bytes, Refusal> {
    if body.size_hint().lower() > limit as u64 {
        discard(body).await;
        return Err(too_large(limit));
    }
    match timeout(BODY_DEADLINE, Limited::new(&mut body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            discard(body).await;
            Err(too_large(limit))
        }
        Ok(Err(error)) => Err(Refusal::bad_request(error)),
        Err(_) => Err(Refusal::new(
            StatusCode::REQUEST_TIMEOUT,
            "the body did not arrive within 10 s",
        )),
    }
}

/// A client that is still sending when its connection is closed may never read why.
async fn discard(body: Incoming) {
    if body.size_hint().lower() <= MAX_DISCARDED_BYTES as u64 {
        let mut body = Limited::new(body, MAX_DISCARDED_BYTES);
        let to_its_end = async { while let Some(Ok(_)) = body.frame().await {} };
        timeout(BODY_DEADLINE, to_its_end).await.ok();
    }
}
