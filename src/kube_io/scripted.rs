//! A client whose server is played by the test. It has no socket, so the test can pause the clock.

use std::convert::Infallible;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;
use kube::{Client, client::Body};
use serde_json::{Value, json};

pub type Request = http::Request<Value>;
pub type Reply = http::Response<UnsyncBoxBody<Bytes, Infallible>>;

pub fn client<F: Future<Output = Reply> + Send + 'static>(
    serve: impl Fn(Request) -> F + Clone + Send + 'static,
) -> Client {
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let serve = serve.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = serde_json::from_slice(&body.collect().await.unwrap().to_bytes())
                .unwrap_or_default();
            Ok::<_, Infallible>(serve(Request::from_parts(head, body)).await)
        }
    });
    Client::new(service, "default")
}

/// A reply of one JSON value a line.
pub fn lines(code: u16, values: impl Stream<Item = Value> + Send + 'static) -> Reply {
    let frames = values.map(|value| Ok(Frame::data(Bytes::from(format!("{value}\n")))));
    http::Response::builder()
        .status(code)
        .body(StreamBody::new(frames).boxed_unsync())
        .unwrap()
}

pub fn ok(body: Value) -> Reply {
    lines(200, stream::iter([body]))
}

pub fn refusal(code: u16, reason: &str) -> Reply {
    lines(
        code,
        stream::iter([
            json!({"status": "Failure", "code": code, "reason": reason, "message": reason}),
        ]),
    )
}

pub fn parameter(request: &Request, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(request.uri().query()?.as_bytes());
    pairs
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}
