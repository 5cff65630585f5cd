//! Sends reviews to the API server, under a rate limit and a deadline.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::future::BoxFuture;
use http::{Request, header::CONTENT_TYPE};
use kube::{Client, Config};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};

use super::{Error, RateLimiter, wire};
use crate::{
    kube_io::list::{Failure, describe},
    operator::metrics::ReviewMetrics,
    rbac::{Decision, Identity, Question},
};

const ATTEMPT_DEADLINE: Duration = Duration::from_secs(4);
/// No attempt starts later than this after the first.
const RETRY_WINDOW: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const MAX_WAITING_CALLERS: usize = 512;

/// Each lane has only a few reviews in line for the rate limit, so a long queue in one cannot hold up another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lane {
    /// Somebody is waiting for the answer.
    Caller,
    /// A published answer has changed.
    Change,
    /// First checks, and refreshes.
    Bulk,
}

/// Where decisions come from. Tests of races put a scripted server here.
pub trait Authority: Send + Sync {
    fn review<'a>(&'a self, question: &'a Question) -> BoxFuture<'a, Result<Decision, Failure>>;
}

/// Which kind of review is sent.
pub enum Asking {
    /// SubjectAccessReviews.
    AboutOthers,
    /// As the CLI's user: a self review about itself. About others a subject review or, failing the right to that,
    /// a self review under impersonation, which is what kubectl sends.
    AsUser { own: Option<Identity>, must_impersonate: AtomicBool },
}

struct Server {
    client: Client,
    asking: Asking,
}

pub struct Reviewer {
    authority: Box<dyn Authority>,
    limiter: RateLimiter,
    lanes: [Arc<Semaphore>; 3],
    waiting_callers: Semaphore,
    pub metrics: ReviewMetrics,
}

impl Reviewer {
    pub fn connect(mut config: Config, asking: Asking, per_second: u32, metrics: ReviewMetrics) -> Result<Self, Error> {
        // kube's own retries would run for minutes inside one call.
        config.default_retry = false;
        let client = Client::try_from(config).map_err(|error| Error::Setup(describe(error).to_string()))?;
        Ok(Self::new(Box::new(Server { client, asking }), per_second, metrics))
    }

    pub(super) fn new(authority: Box<dyn Authority>, per_second: u32, metrics: ReviewMetrics) -> Self {
        let lanes = [16, 8, 4].map(|width| Arc::new(Semaphore::new(width)));
        let limiter = RateLimiter::new(per_second, per_second / 10);
        Self { authority, limiter, lanes, waiting_callers: Semaphore::new(MAX_WAITING_CALLERS), metrics }
    }

    /// A place in the lane, to be held for the length of one review.
    pub(super) async fn admit(&self, lane: Lane) -> Result<OwnedSemaphorePermit, Error> {
        let place = self.lanes[lane as usize].clone().acquire_owned();
        let place = match lane {
            Lane::Caller => {
                let _waiting = self.waiting_callers.try_acquire().map_err(|_| Error::Overloaded)?;
                timeout(RETRY_WINDOW, place).await.map_err(|_| Error::Overloaded)?
            }
            Lane::Change | Lane::Bulk => place.await,
        };
        place.map_err(|_| Error::Overloaded)
    }

    pub(super) async fn review(&self, question: &Question) -> Result<Decision, Error> {
        self.limiter.wait().await;
        let (first, mut retry) = (Instant::now(), FIRST_RETRY);
        loop {
            let timer = self.metrics.duration.start_timer();
            let reply = timeout(ATTEMPT_DEADLINE, self.authority.review(question)).await;
            timer.observe_duration();
            let failure = match reply.unwrap_or_else(|_| Err(Failure::unreachable("it timed out"))) {
                Ok(decision) => return Ok(decision),
                Err(failure) => failure,
            };
            self.metrics.failed(failure.code());
            if let Failure::Answered(status) = &failure {
                match status.code {
                    408 | 429 | 500.. => {}
                    400 | 422 => return Err(Error::Invalid(failure.to_string())),
                    _ => return Err(Error::Refused(failure.to_string())),
                }
                let asked = status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
                retry = retry.max(Duration::from_secs(asked.into()));
            }
            if first.elapsed() + retry > RETRY_WINDOW {
                return Err(Error::Unavailable(failure.to_string()));
            }
            sleep(retry).await;
            retry *= 3;
            self.limiter.wait().await;
        }
    }
}

impl Authority for Server {
    fn review<'a>(&'a self, question: &'a Question) -> BoxFuture<'a, Result<Decision, Failure>> {
        Box::pin(async move {
            let Asking::AsUser { own, must_impersonate } = &self.asking else {
                return self.send(question, Form::Subject).await;
            };
            if own.as_ref() == Some(&question.who) {
                return self.send(question, Form::Own).await;
            }
            // Impersonation adds system:authenticated, so it cannot speak for an identity without it.
            let can_impersonate =
                Identity::impersonated(question.who.name(), question.who.groups()).groups() == question.who.groups();
            if !(can_impersonate && must_impersonate.load(Ordering::Relaxed)) {
                match self.send(question, Form::Subject).await {
                    Err(failure) if failure.code() == Some(403) && can_impersonate => {
                        must_impersonate.store(true, Ordering::Relaxed)
                    }
                    reply => return reply,
                }
            }
            self.send(question, Form::Impersonated).await
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Subject,
    Own,
    Impersonated,
}

impl Server {
    async fn send(&self, Question { who, action }: &Question, form: Form) -> Result<Decision, Failure> {
        #[derive(Deserialize)]
        struct Reply {
            status: wire::Status,
        }
        let kind = if form == Form::Subject { "SubjectAccessReview" } else { "SelfSubjectAccessReview" };
        let spec = wire::Spec::new(Some(who).filter(|_| form == Form::Subject), action);
        let mut request = Request::post(format!("/apis/authorization.k8s.io/v1/{}s", kind.to_lowercase()));
        if form == Form::Impersonated {
            request = request.header("Impersonate-User", who.name());
            // The server adds these itself, and naming them would take the right to impersonate groups.
            let implied = *who == Identity::impersonated(who.name(), &[] as &[&str]);
            let named = who.groups().iter().filter(|group| !implied && *group != "system:authenticated");
            request = named.fold(request, |request, group| request.header("Impersonate-Group", group.as_str()));
        }
        let body = json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec}).to_string();
        let request =
            request.header(CONTENT_TYPE, "application/json").body(body.into_bytes()).map_err(Failure::unreachable)?;
        let text = self.client.request_text(request).await.map_err(describe)?;
        Ok(serde_json::from_str::<Reply>(&text).map_err(Failure::unreachable)?.status.into())
    }
}
