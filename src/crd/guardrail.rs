//! The Guardrail resource. Doc comments on fields are what `kubectl explain` prints.

use crate::{
    base::Name,
    crd::status::{Condition, Status},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const SATISFIED: &str = "Satisfied";

/// Assertions, and the namespaces that they must hold in.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "inforce.dev",
    version = "v1alpha1",
    kind = "Guardrail",
    category = "inforce",
    status = "GuardrailStatus",
    doc = "Standing CEL assertions, evaluated for each selected namespace whenever something that they read changes.",
    printcolumn(name = "Action", type_ = "string", json_path = ".spec.action"),
    printcolumn(
        name = "Satisfied",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Satisfied\")].status"
    ),
    printcolumn(
        name = "Namespaces",
        type_ = "integer",
        json_path = ".status.namespaces"
    ),
    printcolumn(name = "Failing", type_ = "integer", json_path = ".status.failing"),
    printcolumn(name = "Errors", type_ = "integer", json_path = ".status.errors"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct GuardrailSpec {
    /// The namespaces to evaluate. Default: all.
    pub namespace_selector: Option<LabelSelector>,
    /// Audit only reports. Warn and Deny also act at the webhook, on a change that would break an assertion.
    #[serde(default)]
    pub action: Enforcement,
    /// Whom a bare `authorizer` speaks for. Default: any authenticated user.
    pub subject: Option<Subject>,
    /// Named expressions, read as variables.NAME by assertions and by later variables.
    #[serde(default)]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub variables: Vec<Variable>,
    /// What must be true in each namespace.
    #[schemars(length(min = 1, max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub assertions: Vec<Assertion>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Enforcement {
    #[default]
    Audit,
    Warn,
    Deny,
}

/// A user. It is always in system:authenticated, unless it is system:anonymous.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Subject {
    /// The user's name.
    pub user: Name,
    /// The user's groups.
    pub groups: Vec<Name>,
}

/// A named expression, computed at most once for each namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Variable {
    /// A CEL identifier.
    #[schemars(length(max = 63), pattern("^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub name: Name,
    /// A CEL expression.
    #[schemars(length(min = 1, max = 16384))]
    pub expression: String,
}

/// One thing that must be true.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Assertion {
    /// Unique within the Guardrail.
    #[schemars(length(min = 1, max = 63))]
    pub name: Name,
    /// A boolean CEL expression over authorizer, namespaceObject, effective and variables.
    #[schemars(length(min = 1, max = 16384))]
    pub expression: String,
    /// What to say when it is false.
    #[schemars(length(max = 512))]
    pub message: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Verdict {
    Fail,
    Error,
    Pass,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// How the selected namespaces fare.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct GuardrailStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Selected namespaces.
    pub namespaces: usize,
    /// Namespaces where every assertion passes.
    pub passing: usize,
    /// Namespaces where an assertion fails.
    pub failing: usize,
    /// Namespaces where none fails, but one could not be evaluated.
    pub errors: usize,
    /// The first failures and errors.
    pub failures: Vec<Failure>,
    /// How many failures and errors there are.
    pub failure_count: usize,
    /// Ready: compiled, and computed from current inputs. Satisfied: every assertion passes in every namespace.
    pub conditions: Vec<Condition>,
}

/// An assertion that does not pass in one namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// Fail or Error.
    pub result: Verdict,
    /// The namespace.
    pub namespace: Name,
    /// The assertion.
    pub assertion: Name,
    /// Why.
    pub message: String,
    /// The bindings behind the rights that the assertion saw.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bindings: Vec<String>,
}

impl Status for GuardrailStatus {
    fn stamps(&mut self) -> (&mut Option<i64>, &mut Vec<Condition>) {
        (&mut self.observed_generation, &mut self.conditions)
    }
}
