//! The AdmissionReview that is sent back.

use http::StatusCode;
use serde_json::{Value, json};

use crate::{
    base::text::{clip, escape_controls, some_of},
    operator::server::{JSON, Response, respond},
    report::webhook::Decision,
};

pub const MAX_WARNINGS: usize = 12;
const MAX_WARNING_BYTES: usize = 300;
pub const SHOWN_REFUSALS: usize = 10;

pub fn decided(uid: &str, decision: &Decision) -> Response {
    let warnings: Vec<_> = (decision.warnings.iter().take(MAX_WARNINGS))
        .map(|warning| clip(&escape_controls(&warning.text), MAX_WARNING_BYTES))
        .collect();
    let allowed = decision.refusals.is_empty();
    let mut response = json!({"uid": uid, "allowed": allowed, "warnings": warnings});
    if !allowed {
        let reasons = decision.refusals.iter().map(|refusal| &refusal.text);
        let message = escape_controls(&some_of(reasons, SHOWN_REFUSALS, "; "));
        response["status"] = json!({"code": 403, "reason": "Forbidden", "message": message});
    }
    review(response)
}

/// A refusal that Kubernetes' clients try again by themselves.
pub fn overloaded(uid: &str) -> Response {
    let status = json!({
        "code": 429,
        "reason": "TooManyRequests",
        "message": "inforce could not judge this write in time; try again, or give it more CPU",
        "details": {"retryAfterSeconds": 1},
    });
    review(json!({"uid": uid, "allowed": false, "warnings": [], "status": status}))
}

pub fn unjudged(uid: &str, why: &str) -> Response {
    let message =
        format!("inforce could not judge this write, which a guardrail may forbid: {why}");
    let status = json!({"code": 403, "reason": "Forbidden", "message": escape_controls(&message)});
    review(json!({"uid": uid, "allowed": false, "warnings": [], "status": status}))
}

fn review(response: Value) -> Response {
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    respond(StatusCode::OK, JSON, review.to_string())
}
