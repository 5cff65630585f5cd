//! Asks the API server, in whichever form the caller has the right to.

use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::BoxFuture;
use http::{Request, header::CONTENT_TYPE};
use kube::Client;
use serde::{Deserialize, Serialize};

use super::{reviewer::Authorizer, wire};
use crate::{
    kube_io::Failure,
    rbac::{Decision, Identity, Question},
};

pub enum Asking {
    /// With SubjectAccessReviews.
    AboutOthers,
    /// As the CLI's user: with a self review about its `own` identity. About others with a subject
    /// review or, failing the right to that, a self review under impersonation, which is what
    /// kubectl sends.
    AsUser { own: Option<Identity> },
}

pub struct Server {
    client: Client,
    asking: Asking,
    /// A subject review has been refused, so the next would be too.
    must_impersonate: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Subject,
    Own,
    Impersonated,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Review {
    api_version: &'static str,
    kind: &'static str,
    spec: wire::Spec,
}

#[derive(Deserialize)]
struct Reply {
    status: wire::Status,
}

impl Authorizer for Server {
    fn review<'a>(&'a self, question: &'a Question) -> BoxFuture<'a, Result<Decision, Failure>> {
        match &self.asking {
            Asking::AsUser { own: Some(own) } if *own == question.who => {
                Box::pin(self.send(question, Form::Own))
            }
            Asking::AsUser { .. } if can_be_impersonated(&question.who) => {
                Box::pin(self.send_either(question))
            }
            Asking::AsUser { .. } | Asking::AboutOthers => {
                Box::pin(self.send(question, Form::Subject))
            }
        }
    }
}

/// Impersonation adds system:authenticated, so it cannot speak for an identity without it.
fn can_be_impersonated(who: &Identity) -> bool {
    Identity::impersonated(who.name(), who.groups()).groups() == who.groups()
}

impl Server {
    pub fn new(client: Client, asking: Asking) -> Self {
        Self {
            client,
            asking,
            must_impersonate: AtomicBool::new(false),
        }
    }

    async fn send_either(&self, question: &Question) -> Result<Decision, Failure> {
        if !self.must_impersonate.load(Ordering::Relaxed) {
            match self.send(question, Form::Subject).await {
                Err(failure) if failure.code() == Some(403) => {
                    self.must_impersonate.store(true, Ordering::Relaxed)
                }
                reply => return reply,
            }
        }
        self.send(question, Form::Impersonated).await
    }

    async fn send(
        &self,
        Question { who, action }: &Question,
        form: Form,
    ) -> Result<Decision, Failure> {
        let (kind, subject) = match form {
            Form::Subject => ("SubjectAccessReview", Some(who)),
            Form::Own | Form::Impersonated => ("SelfSubjectAccessReview", None),
        };
        let mut request = Request::post(format!(
            "/apis/authorization.k8s.io/v1/{}s",
            kind.to_lowercase()
        ))
        .header(CONTENT_TYPE, "application/json");
        if form == Form::Impersonated {
            request = request.header("Impersonate-User", who.name());
            // The server adds the implied groups itself, and naming them would take the right to
            // impersonate groups.
            if *who != Identity::impersonated(who.name(), &[] as &[&str]) {
                for group in who
                    .groups()
                    .iter()
                    .filter(|group| *group != "system:authenticated")
                {
                    request = request.header("Impersonate-Group", group.as_str());
                }
            }
        }
        let review = Review {
            api_version: "authorization.k8s.io/v1",
            kind,
            spec: wire::Spec::new(subject, action),
        };
        let body = serde_json::to_vec(&review).map_err(Failure::unreachable)?;
        let text = self
            .client
            .request_text(request.body(body).map_err(Failure::unreachable)?)
            .await?;
        Ok(serde_json::from_str::<Reply>(&text)
            .map_err(Failure::unreachable)?
            .status
            .into())
    }
}
