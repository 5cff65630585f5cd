//! `/validate`: the HTTP side of the validating webhook.

mod log;
mod places;
mod reply;

use std::{sync::Arc, time::Duration};

use http::{Method, StatusCode, Uri};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use k8s_openapi::jiff::Timestamp;
use prometheus::IntCounterVec;
use serde::Deserialize;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout, timeout_at},
};

use self::places::Places;
use super::{BODY_DEADLINE, Request, Response, discard, read_body, status::Refusal, too_large};
use crate::{
    base::{Read, Truth, aside},
    operator::controller::Shared,
    rbac::Binding,
    report::webhook::{Decision, Passes, View, Write, decide, has_enforced_guardrails, may_deny},
    snapshot::Snapshot,
    source::LiveSnapshot,
};

/// Room for an object and its old version, each at the API server's own limit.
const MAX_BODY_BYTES: usize = 7 << 20;
/// A binding is often written a moment after its role or namespace, which our watch may not have
/// brought yet.
const WATCH_WAIT: Duration = Duration::from_millis(250);
/// Smaller requests need no share of the memory, so that stalled large ones cannot hold them up.
const SMALL_BODY_BYTES: u64 = 64 * 1024;
/// Kubernetes' default, and its limit, for a webhook's `timeoutSeconds`.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Webhook {
    live: LiveSnapshot,
    decisions: IntCounterVec,
    /// Bytes of admission requests that may be held at once.
    memory: Semaphore,
    places: Places,
    passes: Passes,
}

#[derive(Deserialize)]
struct Review {
    request: Write,
}

impl Webhook {
    pub fn new(shared: &Shared) -> Self {
        // Prometheus sees no increase in a series that starts at 1.
        for decision in ["allowed", "warned", "denied", "error", "overloaded"] {
            shared.metrics.admissions.with_label_values(&[decision]);
        }
        Self {
            live: shared.live.clone(),
            decisions: shared.metrics.admissions.clone(),
            memory: Semaphore::new(2 * MAX_BODY_BYTES),
            places: Places::default(),
            passes: Passes::default(),
        }
    }

    pub async fn validate(&self, request: Request) -> Result<Response, Refusal> {
        if request.method() != Method::POST {
            return Err(Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "POST an AdmissionReview",
            ));
        }
        let deadline = Instant::now() + time_to_decide(request.uri());
        let body = request.into_body();
        if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
            let uid = self.at_stake(skim(body).await);
            return self.unjudged(None, uid.as_deref(), too_large(MAX_BODY_BYTES));
        }
        let size = body.size_hint().upper().unwrap_or(u64::MAX);
        let share = size
            .min(MAX_BODY_BYTES as u64)
            .saturating_sub(SMALL_BODY_BYTES);
        let Ok(Ok(_share)) = timeout_at(deadline, self.memory.acquire_many(share as u32)).await
        else {
            return self.overloaded(None, self.at_stake(skim(body).await).as_deref());
        };
        let body = read_body(body, MAX_BODY_BYTES).await?;
        match parse(&body) {
            Ok(write) => {
                drop(body);
                self.judge(Arc::new(write), deadline).await
            }
            Err(why) => self.unjudged(None, self.at_stake(uid_in(&body)).as_deref(), why),
        }
    }

    async fn judge(&self, write: Arc<Write>, deadline: Instant) -> Result<Response, Refusal> {
        let at_stake = || {
            write
                .may_be_denied(&self.live.snapshot())
                .then_some(&*write.uid)
        };
        let decision = match timeout_at(deadline, self.decide(&write)).await {
            Ok(Ok(decision)) => decision,
            Ok(Err(why)) => return self.unjudged(Some(&write), at_stake(), why),
            Err(_) => return self.overloaded(Some(&write), at_stake()),
        };
        log::decided(&write, &decision);
        self.decisions.with_label_values(&[label(&decision)]).inc();
        match decision.allowed() {
            // What we could not tell is left to the webhook's failurePolicy.
            Truth::Unknown(gap) => Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, gap)),
            Truth::Yes | Truth::No => Ok(reply::decided(&write.uid, &decision)),
        }
    }

    /// The UID of a write that was not read, unless no guardrail could deny any.
    fn at_stake(&self, uid: Option<String>) -> Option<String> {
        uid.filter(|_| may_deny(&self.live.snapshot()))
    }

    /// The writer chooses an object's size and shape, so those must be no way past a guardrail.
    fn unjudged(
        &self,
        write: Option<&Write>,
        uid_at_stake: Option<&str>,
        why: Refusal,
    ) -> Result<Response, Refusal> {
        log::unjudged(write, uid_at_stake.is_some(), &why.message);
        let uid = uid_at_stake.ok_or_else(|| why.clone())?;
        self.decisions.with_label_values(&["denied"]).inc();
        Ok(reply::unjudged(uid, &why.message))
    }

    /// Anybody who may write can cause load, so load must not be a way past a guardrail. Only a
    /// write that none could deny, and so has no UID here, is left to the failurePolicy.
    fn overloaded(
        &self,
        write: Option<&Write>,
        uid_at_stake: Option<&str>,
    ) -> Result<Response, Refusal> {
        let why = "too many admission requests at once";
        log::unjudged(write, uid_at_stake.is_some(), why);
        self.decisions.with_label_values(&["overloaded"]).inc();
        uid_at_stake
            .map(reply::overloaded)
            .ok_or_else(|| Refusal::new(StatusCode::TOO_MANY_REQUESTS, why))
    }

    async fn decide(&self, write: &Arc<Write>) -> Result<Decision, Refusal> {
        self.wait_for_references(write).await;
        let (live, passes, own) = (self.live.clone(), self.passes.clone(), write.clone());
        let deciding = self.places.run(write.user(), move |abandoned| {
            let view = View {
                is_awake: live.is_awake(),
                snapshot: &live.snapshot(),
                now: Timestamp::now(),
                passes: &passes,
                is_wanted: &|| !abandoned.is_cancelled(),
            };
            decide(&own, view)
        });
        let decision = deciding.await;
        decision.map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))
    }

    async fn wait_for_references(&self, write: &Write) {
        if !has_enforced_guardrails(&self.live.snapshot()) {
            return;
        }
        let role = Binding::read(&write.key(), &write.object)
            .ok()
            .map(|binding| binding.role);
        let have_arrived = |latest: &Arc<Snapshot>| {
            write.is_placed(latest)
                && role
                    .as_ref()
                    .is_none_or(|role| latest.rbac.role(role).is_some())
        };
        timeout(WATCH_WAIT, self.live.subscribe().wait_for(have_arrived))
            .await
            .ok();
    }
}

/// Half of the time that the API server says it will wait. The rest is for the way here and back,
/// which is slow too when we are short of CPU.
fn time_to_decide(uri: &Uri) -> Duration {
    let mut parameters = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let given = parameters.find(|(name, _)| name == "timeout");
    let given = given.and_then(|(_, value)| humantime::parse_duration(&value).ok());
    given.unwrap_or(DEFAULT_TIMEOUT).min(LONGEST_TIMEOUT) / 2
}

fn parse(body: &[u8]) -> Result<Write, Refusal> {
    let parse = || serde_json::from_slice::<Review>(body);
    // Stepping aside takes a thread, and a burst has many small requests.
    let is_small = body.len() as u64 <= SMALL_BODY_BYTES;
    let review = if is_small { parse() } else { aside(parse) };
    Ok(review.map_err(Refusal::bad_request)?.request)
}

/// Keeps only the UID of a request that there is no room for.
async fn skim(mut body: Incoming) -> Option<String> {
    let frame = timeout(BODY_DEADLINE, body.frame()).await.ok()??.ok()?;
    discard(body).await;
    uid_in(frame.data_ref()?)
}

/// The API server writes it first.
fn uid_in(review: &[u8]) -> Option<String> {
    let start = String::from_utf8_lossy(&review[..review.len().min(256)]);
    let (_, rest) = start.split_once(r#""request":{"uid":""#)?;
    Some(rest.split_once('"')?.0.into())
}

fn label(decision: &Decision) -> &'static str {
    match decision.allowed() {
        Truth::Unknown(_) => "error",
        Truth::No => "denied",
        Truth::Yes if decision.warnings.is_empty() => "allowed",
        Truth::Yes => "warned",
    }
}
