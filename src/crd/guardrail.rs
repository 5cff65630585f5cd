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
    /// Has the webhook act on these too. Delete: that of a policy, role or binding, if an assertion would break. Unlabel: a change of labels that takes a namespace out of the selection.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub also_guards: Vec<Escape>,
    /// Whom a bare `authorizer` speaks for. Default: any authenticated user.
    pub subject: Option<Subject>,
    /// Named expressions, read as variables.NAME by assertions and by later variables.
    #[serde(default)]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub variables: Vec<Variable>,
    /// What must be true in each namespace.
    #[schemars(length(min = 1, max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub assertions: Vec<Assertion>,
    /// Failures that are accepted for a time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub exemptions: Vec<Exemption>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Escape {
    Delete,
    Unlabel,
}

/// It covers what matches each of its lists, so nothing if one is empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Exemption {
    /// Default: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub namespaces: Option<Vec<Name>>,
    /// Default: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub assertions: Option<Vec<Name>>,
    /// Leaves only these out of what whoCan, clusterAdmins and whoCanReach list. Each is an id, such as "User jane" or "shop/deployment/web".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub subjects: Option<Vec<Name>>,
    /// Why it is accepted.
    #[schemars(length(min = 1, max = 256))]
    pub reason: String,
    /// Who answers for it.
    #[schemars(length(min = 1, max = 128))]
    pub owner: String,
    /// When it lapses, such as 2027-03-01T12:00:00Z. A date alone is the start of that day in UTC.
    #[schemars(
        length(max = 40),
        pattern(r"^\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d))?$")
    )]
    pub expires: String,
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
    /// A boolean CEL expression over authorizer, namespaceObject, effective, variables, whoCan(), clusterAdmins() and whoCanReach().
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
    Exempt,
    Pass,
}

impl Verdict {
    pub fn is_met(self) -> bool {
        self >= Self::Exempt
    }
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
    /// Namespaces where every assertion passes or is exempt, and one is exempt.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub exempt: usize,
    /// How each of spec.exemptions stands.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exemptions: Vec<ExemptionStatus>,
    /// The first assertions that would not pass but for an exemption.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exempted: Vec<Failure>,
    /// The first failures and errors.
    pub failures: Vec<Failure>,
    /// How many failures and errors there are.
    pub failure_count: usize,
    /// Ready: compiled, and computed from current inputs. Satisfied: every assertion passes, or is exempt, in every namespace.
    pub conditions: Vec<Condition>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// One exemption.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExemptionStatus {
    /// As in the spec.
    pub reason: String,
    /// As in the spec.
    pub owner: String,
    /// As in the spec.
    pub expires: String,
    /// False once it has lapsed.
    pub active: bool,
}

/// An assertion that does not pass in one namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// Fail, Error or Exempt.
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
