//! `/validate`: the HTTP side of the validating webhook.

use std::{sync::Arc, time::Duration};

use http::{Method, StatusCode};
use hyper::body::Body;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::{task::block_in_place, time::timeout};

use super::{Api, JSON, Request, Response, read_body, respond, status::Refusal};
use crate::{
    base::{
        Name, Read, Truth,
        text::{clip, escape_controls, some_of},
    },
    rbac::Binding,
    report::webhook::{Decision, View, Write, decide, has_enforced_guardrails},
    snapshot::Snapshot,
};

/// Room for an object and its old version, each at the API server's own limit.
pub const MAX_BODY_BYTES: usize = 7 << 20;
/// A binding is often written a moment after its role or namespace, which our watch may not have
/// brought yet.
const WATCH_WAIT: Duration = Duration::from_millis(250);
/// Smaller requests need no share of the memory, so that stalled large ones cannot hold them up.
const SMALL_BODY_BYTES: u64 = 64 * 1024;
const MEMORY_WAIT: Duration = Duration::from_secs(2);
const MAX_WARNINGS: usize = 12;
const MAX_WARNING_BYTES: usize = 300;
const SHOWN_REFUSALS: usize = 10;

#[derive(Deserialize)]
struct Review {
    request: Write,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    api_version: &'static str,
    kind: &'static str,
    response: AdmissionResponse,
}

#[derive(Serialize)]
struct AdmissionResponse {
    uid: Name,
    allowed: bool,
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Denial>,
}

#[derive(Serialize)]
struct Denial {
    code: u16,
    reason: &'static str,
    message: String,
}

impl Api {
    pub(super) async fn validate(&self, request: Request) -> Result<Response, Refusal> {
        if request.method() != Method::POST {
            return Err(Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "POST an AdmissionReview",
            ));
        }
        let size = request
            .body()
            .size_hint()
            .upper()
            .unwrap_or(u64::MAX)
            .min(MAX_BODY_BYTES as u64);
        let share = self
            .webhook_memory
            .acquire_many(size.saturating_sub(SMALL_BODY_BYTES) as u32);
        let Ok(Ok(_share)) = timeout(MEMORY_WAIT, share).await else {
            return Err(Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                "too many admission requests at once",
            ));
        };
        let body = read_body(request.into_body(), MAX_BODY_BYTES).await?;
        let Review { request: write } =
            serde_json::from_slice(&body).map_err(Refusal::bad_request)?;

        self.wait_for_references(&write).await;
        let is_awake = self.live.is_awake();
        let view = View {
            snapshot: &self.live.snapshot(),
            is_awake,
            now: Timestamp::now(),
        };
        let decision = block_in_place(|| decide(&write, view));
        self.metrics
            .admissions
            .with_label_values(&[label(&decision)])
            .inc();
        if let Truth::Unknown(gap) = decision.allowed() {
            // What we could not tell is left to the webhook's failurePolicy.
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, gap));
        }
        let reply = serde_json::to_vec(&reply(write.uid, decision));
        Ok(respond(
            StatusCode::OK,
            JSON,
            reply.map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))?,
        ))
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

fn label(decision: &Decision) -> &'static str {
    match decision.allowed() {
        Truth::Unknown(_) => "error",
        Truth::No => "denied",
        Truth::Yes if decision.warnings.is_empty() => "allowed",
        Truth::Yes => "warned",
    }
}

fn reply(
    uid: Name,
    Decision {
        refusals, warnings, ..
    }: Decision,
) -> Reply {
    let allowed = refusals.is_empty();
    let message = escape_controls(&some_of(refusals, SHOWN_REFUSALS, "; "));
    let warnings = warnings.iter().take(MAX_WARNINGS);
    let response = AdmissionResponse {
        uid,
        allowed,
        warnings: warnings
            .map(|warning| clip(&escape_controls(warning), MAX_WARNING_BYTES))
            .collect(),
        status: (!allowed).then_some(Denial {
            code: 403,
            reason: "Forbidden",
            message,
        }),
    };
    Reply {
        api_version: "admission.k8s.io/v1",
        kind: "AdmissionReview",
        response,
    }
}
