//! A log line for each thing that the webhook tells a writer, and for each write that it cannot judge.

use tracing::warn;

use super::reply::{MAX_WARNINGS, SHOWN_REFUSALS};
use crate::{
    base::{Truth, text::clip},
    report::webhook::{Decision, Remark, Write},
};

const MAX_FIELD_BYTES: usize = 1000;
const REFUSED: &str = "refused a write";
const UNDECIDED: &str = "left a write to the failurePolicy";

pub fn decided(write: &Write, decision: &Decision) {
    if let Truth::Unknown(gap) = decision.allowed() {
        return unjudged(Some(write), false, &gap.to_string());
    }
    for refusal in decision.refusals.iter().take(SHOWN_REFUSALS) {
        line(Some(write), refusal, REFUSED);
    }
    for warning in decision.warnings.iter().take(MAX_WARNINGS) {
        line(Some(write), warning, "warned of a write");
    }
}

/// `write` is `None` if the request could not be read.
pub fn unjudged(write: Option<&Write>, is_refused: bool, why: &str) {
    line(
        write,
        &why.to_owned().into(),
        if is_refused { REFUSED } else { UNDECIDED },
    );
}

/// Anybody who can reach the webhook chooses these texts, so each is a field, and is clipped.
fn line(write: Option<&Write>, remark: &Remark, outcome: &str) {
    let field = |text: &str| clip(text, MAX_FIELD_BYTES);
    let own_namespace = write
        .map(|write| write.key().namespace)
        .filter(|name| !name.is_empty());
    warn!(
        user = write.map(|write| field(write.user())),
        object = write.map(|write| field(&write.object_ref().to_string())),
        guardrail = remark.guardrail.as_deref(),
        namespace = remark
            .namespace
            .as_deref()
            .or(own_namespace.as_deref())
            .map(field),
        dry_run = write.and_then(|write| write.dry_run),
        reason = field(&remark.text),
        "{outcome}"
    );
}
