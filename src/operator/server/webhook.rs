//! `/validate`: the HTTP side of the validating webhook.

use std::{sync::Arc, time::Duration};

use http::{Method, StatusCode};
use hyper::body::Body;
use serde::Deserialize;
use serde_json::json;
use tokio::{task::block_in_place, time::timeout};

use super::{Api, JSON, Request, Response, read_body, respond, status::Refusal};
use crate::{
    base::{
        Read,
        text::{clip, escape_controls, some_of},
    },
    rbac::Binding,
    report::webhook::{Decision, Write},
    snapshot::{Kind, Snapshot},
};

/// Room for an object and its old version, each at the API server's own limit.
pub const MAX_BODY_BYTES: usize = 7 << 20;
/// A binding is often written a moment after its role or namespace, which our watch may not have brought yet.
const WATCH_WAIT: Duration = Duration::from_millis(250);
/// Smaller requests need no share of the memory, so that stalled large ones cannot hold them up.
const SMALL_BODY_BYTES: u64 = 64 * 1024;
const MEMORY_WAIT: Duration = Duration::from_secs(2);
const MAX_WARNINGS: usize = 12;

#[derive(Deserialize)]
struct AdmissionReview {
    request: Write,
}

impl Api {
    pub(super) async fn validate(&self, request: Request) -> Result<Response, Refusal> {
        if request.method() != Method::POST {
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview"));
        }
        let size = request.body().size_hint().upper().unwrap_or(u64::MAX).min(MAX_BODY_BYTES as u64);
        let Ok(Ok(_memory)) =
            timeout(MEMORY_WAIT, self.webhook_memory.acquire_many(size.saturating_sub(SMALL_BODY_BYTES) as u32)).await
        else {
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, "too many admission requests at once"));
        };
        let body = read_body(request.into_body(), MAX_BODY_BYTES).await?;
        let AdmissionReview { request: write } = serde_json::from_slice(&body).map_err(Refusal::bad_request)?;

        let view = &self.live;
        if view.with_snapshot(crate::report::webhook::has_enforcing_guardrails) {
            let role = Binding::read(&write.key(), &write.object).ok().map(|binding| binding.role);
            let arrived = |now: &Arc<Snapshot>| {
                write.is_placed(now) && role.as_ref().is_none_or(|it| now.rbac.role(it).is_some())
            };
            timeout(WATCH_WAIT, view.subscribe().wait_for(arrived)).await.ok();
        }
        let current = view.current(Kind::INPUTS);
        let decision = block_in_place(|| write.decide(current.as_ref().unwrap_or(&view.snapshot()), current.is_some()));
        let label = match &decision {
            Err(_) => "error",
            Ok(Decision { refusals, .. }) if !refusals.is_empty() => "denied",
            Ok(Decision { warnings, .. }) if !warnings.is_empty() => "warned",
            Ok(_) => "allowed",
        };
        self.metrics.admissions.with_label_values(&[label]).inc();
        // What we could not tell is left to the webhook's failurePolicy.
        let Decision { refusals, warnings } =
            decision.map_err(|why| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why))?;

        let warnings: Vec<String> =
            warnings.iter().take(MAX_WARNINGS).map(|warning| clip(&escape_controls(warning), 300)).collect();
        let mut response = json!({"uid": write.uid, "allowed": refusals.is_empty(), "warnings": warnings});
        if !refusals.is_empty() {
            response["status"] =
                json!({"code": 403, "reason": "Forbidden", "message": escape_controls(&some_of(refusals, 10, "; "))});
        }
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        Ok(respond(StatusCode::OK, JSON, review.to_string()))
    }
}
