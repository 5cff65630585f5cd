//! Kyverno's policies, exceptions and settings: what decides where a policy applies, and with which
//! action.

mod cel_policy;
mod kind_pattern;
mod linted;
mod policy;
mod settings;

use serde_json::{Value, json};

pub use cel_policy::*;
pub use kind_pattern::{KindPattern, glob, is_glob};
pub use linted::Linted;
pub use policy::*;
pub use settings::*;

pub const GROUP: &str = "kyverno.io";
pub const CEL_GROUP: &str = "policies.kyverno.io";
pub const AUTOGEN_ANNOTATION: &str = "pod-policies.kyverno.io/autogen-controllers";

/// The parts of a policy that lint reads.
fn for_lint(object: &Value) -> Value {
    let metadata = &object["metadata"];
    let annotations = json!({AUTOGEN_ANNOTATION: metadata["annotations"][AUTOGEN_ANNOTATION]});
    let metadata = json!({"name": metadata["name"], "namespace": metadata["namespace"], "annotations": annotations});
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": object["spec"]})
}
