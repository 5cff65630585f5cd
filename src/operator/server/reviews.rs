//! The review endpoints, at the API server's own paths, and the discovery that kubectl needs beside
//! them.

use std::borrow::Cow;

use http::{Method, StatusCode, header};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Api, JSON, Request, Response, Session, constrained, impersonate, protobuf, read_body, respond,
    status::{Format, Refusal, text},
};
use crate::{
    access::wire::{Spec, Status},
    base::{Truth, json::holds_something},
    kube_io::discovery,
    rbac::{Action, Identity, Question},
};

const GROUP: &str = "authorization.k8s.io";
const API_VERSION: &str = "authorization.k8s.io/v1";
pub const MAX_BODY_BYTES: usize = 128 * 1024;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Review<'a> {
    #[serde(borrow)]
    pub api_version: Option<Cow<'a, str>>,
    #[serde(borrow)]
    pub kind: Option<Cow<'a, str>>,
    pub metadata: Value,
    pub spec: Option<Spec>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reply<'a> {
    kind: &'a str,
    api_version: &'a str,
    metadata: Map<String, Value>,
    spec: &'a Spec,
    status: Status,
}

#[derive(Clone, Copy)]
enum Route {
    Review {
        kind: &'static str,
        resource: &'static str,
    },
    /// By its place in [`discovery::PATHS`].
    Discovery(usize),
}

impl Route {
    fn of(request: &Request) -> Result<Self, Refusal> {
        let path = request.uri().path();
        let (kind, resource) = match path.strip_prefix("/apis/authorization.k8s.io/v1/") {
            Some("subjectaccessreviews") => ("SubjectAccessReview", "subjectaccessreviews"),
            Some("selfsubjectaccessreviews") => {
                ("SelfSubjectAccessReview", "selfsubjectaccessreviews")
            }
            _ => {
                let index = discovery::PATHS.iter().position(|known| *known == path);
                let index = index.filter(|_| request.method() == Method::GET);
                return index.map(Self::Discovery).ok_or_else(|| {
                    Refusal::new(
                        StatusCode::NOT_FOUND,
                        "the server could not find the requested resource",
                    )
                });
            }
        };
        if request.method() != Method::POST {
            return Err(Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "the server does not allow this method on the requested resource",
            ));
        }
        Ok(Self::Review { kind, resource })
    }

    fn action(self) -> Action {
        match self {
            Self::Review { resource, .. } => Action {
                version: "v1".into(),
                ..Action::resource("create", GROUP, resource)
            },
            Self::Discovery(index) => Action::path("get", discovery::PATHS[index]),
        }
    }
}

impl Api {
    pub(super) async fn serve_api(
        &self,
        request: Request,
        session: &Session,
        format: Option<Format>,
    ) -> Result<Response, Refusal> {
        let mut caller = self
            .authenticator
            .authenticate(request.headers(), session)
            .await?;
        let route = Route::of(&request);
        if let Some((who, rights)) = impersonate::requested(request.headers())? {
            let permitted = self.authorize_all(&caller, rights).await;
            if (permitted.is_err() || constrained::is_node(&who))
                && let Ok(route) = route
                && self
                    .holds_any(&caller, constrained::rights(&who, &route.action()))
                    .await
            {
                return Box::pin(self.relay.pass_on(request)).await;
            }
            permitted?;
            caller = who;
        }
        let route = route?;
        self.authorize(&caller, route.action()).await?;
        match route {
            Route::Review { kind, .. } => self.review(caller, kind, request, format).await,
            Route::Discovery(index) => self.discover(index, &request),
        }
    }

    async fn review(
        &self,
        caller: Identity,
        kind: &str,
        request: Request,
        format: Option<Format>,
    ) -> Result<Response, Refusal> {
        let unsupported = |code| {
            Refusal::new(
                code,
                format!("the media types are {JSON} and {}", protobuf::MEDIA_TYPE),
            )
        };
        let format = format.ok_or_else(|| unsupported(StatusCode::NOT_ACCEPTABLE))?;
        let sent = Format::of_body(request.headers())
            .ok_or_else(|| unsupported(StatusCode::UNSUPPORTED_MEDIA_TYPE))?;
        let body = read_body(request.into_body(), MAX_BODY_BYTES).await?;
        let review = match sent {
            Format::Json => {
                serde_json::from_str(str::from_utf8(&body).map_err(Refusal::bad_request)?)
                    .map_err(Refusal::bad_request)?
            }
            Format::Protobuf => protobuf::review(&body).map_err(Refusal::bad_request)?,
        };
        let (spec, question) = understand(review, kind, caller)?;
        let status = self.cache.check(&question).await?.into();
        Ok(match format {
            Format::Protobuf => respond(
                StatusCode::CREATED,
                protobuf::MEDIA_TYPE,
                protobuf::reply(API_VERSION, kind, spec, status),
            ),
            Format::Json => {
                let mut body = Vec::with_capacity(768);
                let reply = Reply {
                    kind,
                    api_version: API_VERSION,
                    metadata: Map::new(),
                    spec: &spec,
                    status,
                };
                serde_json::to_writer(&mut body, &reply)
                    .map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
                respond(StatusCode::CREATED, JSON, body)
            }
        })
    }

    /// Goes through the cache on every request, so a caller that loses the right is refused from
    /// the next one.
    async fn authorize(&self, who: &Identity, action: Action) -> Result<(), Refusal> {
        let question = Question::new(who, action);
        match self.cache.check(&question).await?.truth() {
            Truth::Yes => Ok(()),
            Truth::No => Err(Refusal::new(
                StatusCode::FORBIDDEN,
                format!(
                    "forbidden: User {:?} cannot {}",
                    who.name(),
                    question.action
                ),
            )),
            Truth::Unknown(why) => Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, why)),
        }
    }

    async fn authorize_all(&self, who: &Identity, actions: Vec<Action>) -> Result<(), Refusal> {
        for action in actions {
            self.authorize(who, action).await?;
        }
        Ok(())
    }

    async fn holds_any(&self, who: &Identity, actions: Vec<Action>) -> bool {
        for action in actions {
            if self.authorize(who, action).await.is_ok() {
                return true;
            }
        }
        false
    }

    /// Without discovery, kubectl would ask about `deployments` in the core group, and get a wrong
    /// answer.
    fn discover(&self, index: usize, request: &Request) -> Result<Response, Refusal> {
        if !text(request.headers(), header::ACCEPT).contains("g=apidiscovery.k8s.io;v=v2;") {
            return Err(Refusal::new(
                StatusCode::NOT_ACCEPTABLE,
                format!("discovery is served as {}", discovery::MEDIA_TYPE),
            ));
        }
        let document = self
            .live
            .snapshot()
            .catalog
            .documents
            .as_ref()
            .map(|documents| documents[index].clone());
        let document = document.ok_or_else(|| {
            Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "discovery has not been read yet",
            )
        })?;
        Ok(respond(StatusCode::OK, discovery::MEDIA_TYPE, document))
    }
}

/// A body need not state its type, but may not state another.
fn states_other(stated: Option<&str>, wanted: &str) -> bool {
    stated.is_some_and(|stated| !stated.is_empty() && stated != wanted)
}

/// Validates a review as the API server does. Returns the spec to echo, and the question.
fn understand(
    review: Review<'_>,
    kind: &str,
    caller: Identity,
) -> Result<(Spec, Question), Refusal> {
    if states_other(review.kind.as_deref(), kind)
        || states_other(review.api_version.as_deref(), API_VERSION)
    {
        return Err(Refusal::bad_request(format!(
            "the body must be a {kind} of {API_VERSION}"
        )));
    }
    let invalid = |why: &str| {
        Refusal::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            format!("{kind}.{GROUP} \"\" is invalid: {why}"),
        )
    };
    if holds_something(&review.metadata["name"]) || holds_something(&review.metadata["labels"]) {
        return Err(invalid("metadata: must be empty"));
    }
    let mut spec = review.spec.unwrap_or_default();
    let action = spec.action().ok_or_else(|| {
        invalid(
            "spec: exactly one of nonResourceAttributes or resourceAttributes must be specified",
        )
    })?;
    let who = if kind == "SelfSubjectAccessReview" {
        (spec.user, spec.groups, spec.extra, spec.uid) = (None, None, None, None);
        caller
    } else {
        spec.identity()
    };
    if who.name().is_empty() && who.groups().is_empty() {
        return Err(invalid(
            "spec.user: at least one of user or group must be specified",
        ));
    }
    Ok((spec, Question { who, action }))
}
