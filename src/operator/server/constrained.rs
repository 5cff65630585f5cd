//! Constrained impersonation, which is on by default from Kubernetes 1.36.
//!
//! No API says whether a server has it, and the same rights mean nothing on one that does not. So a
//! request that may rest on it is passed on as it came, and the server's answer is ours.

use std::time::Duration;

use http::{HeaderName, StatusCode, header};
use kube::Client;
use tokio::{sync::Semaphore, time::timeout};

use super::{Request, Response, read_body, reviews::MAX_BODY_BYTES, status::Refusal};
use crate::{
    kube_io::Failure,
    rbac::{Action, Identity},
};

const DEADLINE: Duration = Duration::from_secs(10);
const MAX_REQUESTS: usize = 32;

/// Constrained impersonation gives a node its group, and the older kind does not.
pub fn is_node(who: &Identity) -> bool {
    who.name().starts_with("system:node:")
}

/// A caller needs one of these, and other rights too, to do the action as `who`.
pub fn rights(who: &Identity, action: &Action) -> Vec<Action> {
    let modes: &[&str] = match who.account() {
        Some(_) => &["serviceaccount"],
        None if is_node(who) => &["associated-node", "arbitrary-node"],
        None => &["user-info"],
    };
    let right = |mode| Action {
        verb: format!("impersonate-on:{mode}:{}", action.verb).into(),
        ..action.clone()
    };
    modes.iter().map(right).collect()
}

pub struct Relay {
    client: Client,
    places: Semaphore,
}

impl Relay {
    pub fn new(anonymous: Client) -> Self {
        Self {
            client: anonymous,
            places: Semaphore::new(MAX_REQUESTS),
        }
    }

    pub async fn pass_on(&self, request: Request) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let body = read_body(body, MAX_BODY_BYTES).await?;
        let Ok(_place) = self.places.try_acquire() else {
            return Err(Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                "too many impersonated requests at once",
            ));
        };
        let mut request = http::Request::builder()
            .method(head.method)
            .uri(head.uri.path());
        for (name, value) in head.headers.iter().filter(|(name, _)| is_passed_on(name)) {
            request = request.header(name, value);
        }
        let request = request.body(body.into()).map_err(Refusal::bad_request)?;
        let exchange = async {
            let (mut head, body) = self.client.send(request).await?.into_parts();
            head.headers.remove(header::CONNECTION);
            head.headers.remove(header::TRANSFER_ENCODING);
            Ok(Response::from_parts(
                head,
                body.collect_bytes().await?.into(),
            ))
        };
        let reply = timeout(DEADLINE, exchange)
            .await
            .map_err(Failure::unreachable)
            .flatten();
        reply.map_err(|failure| {
            Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("the API server did not answer: {failure}"),
            )
        })
    }
}

fn is_passed_on(name: &HeaderName) -> bool {
    [header::AUTHORIZATION, header::ACCEPT, header::CONTENT_TYPE].contains(name)
        || name.as_str().starts_with("impersonate-")
}
