//! ClusterPolicies and Policies, and the exceptions to them.

use anyhow::{Result, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde_json::Value;

use super::{AUTOGEN_ANNOTATION, KindPattern, Linted, for_lint, glob};
use crate::base::{
    Key, Labels, Memo, Name, Read, Selector, field,
    json::{holds_something, items},
};

/// The kinds for which Kyverno can copy a Pod rule.
pub const CONTROLLERS: [&str; 7] = [
    "CronJob",
    "DaemonSet",
    "Deployment",
    "Job",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
];

/// A ClusterPolicy or a Policy.
#[derive(Debug, PartialEq)]
pub struct Policy {
    pub spec: Spec,
    /// The annotation that narrows those kinds.
    pub autogen: Option<Name>,
    /// Kyverno says that it is not ready. A policy that Kyverno has not seen yet is taken to become
    /// so.
    pub unready: bool,
    /// Kyverno wrote a ValidatingAdmissionPolicy that enforces it instead.
    pub generated: bool,
    /// For lint.
    pub manifest: Value,
    pub linted: Memo<Linted>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub admission: Option<bool>,
    pub background: Option<bool>,
    pub emit_warning: bool,
    pub apply_rules: Name,
    pub validation_failure_action: Option<FailureAction>,
    pub validation_failure_action_overrides: Vec<Override>,
    pub webhook_configuration: WebhookConfiguration,
    pub rules: Vec<Rule>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WebhookConfiguration {
    pub match_conditions: Present,
}

/// A field of which we need to know only whether it holds anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub struct Present(pub bool);

impl From<Value> for Present {
    fn from(value: Value) -> Self {
        Self(holds_something(&value))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub struct Mutate {
    pub is_present: bool,
    pub has_json_patch: bool,
}

impl From<Value> for Mutate {
    fn from(mutate: Value) -> Self {
        let mut patches = items(&mutate["foreach"]).iter().chain([&mutate]);
        Self {
            // A patch that only removes fields is all nulls, and so looks empty.
            is_present: holds_something(&mutate) || mutate["patchStrategicMerge"].is_object(),
            has_json_patch: patches.any(|own| holds_something(&own["patchesJson6902"])),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum FailureAction {
    #[serde(alias = "audit")]
    Audit,
    #[serde(alias = "enforce")]
    Enforce,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Override {
    pub action: Option<FailureAction>,
    pub namespaces: Vec<Name>,
    pub namespace_selector: Option<GlobSelector>,
}

/// A label selector whose `matchLabels` may hold globs.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "LabelSelector")]
pub struct GlobSelector {
    pub globs: Labels,
    /// `None` if they do not parse, and then nothing is selected.
    pub expressions: Option<Selector>,
}

impl From<LabelSelector> for GlobSelector {
    fn from(mut selector: LabelSelector) -> Self {
        Self {
            globs: selector.match_labels.take().unwrap_or_default(),
            expressions: selector.try_into().ok(),
        }
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    pub name: Name,
    pub r#match: Match,
    pub exclude: Match,
    pub preconditions: Present,
    pub cel_preconditions: Present,
    pub validate: Option<Validate>,
    pub verify_images: Vec<Validate>,
    pub mutate: Mutate,
    pub generate: Present,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Validate {
    pub failure_action: Option<FailureAction>,
    pub failure_action_overrides: Vec<Override>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Match {
    pub any: Vec<Filter>,
    pub all: Vec<Filter>,
    #[serde(flatten)]
    pub flat: Filter,
}

impl Match {
    pub fn filters(&self) -> impl Iterator<Item = &Filter> {
        self.any.iter().chain(&self.all).chain([&self.flat])
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Filter {
    pub resources: Resources,
    pub subjects: Present,
    pub roles: Present,
    pub cluster_roles: Present,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resources {
    pub kinds: Vec<KindPattern>,
    pub name: Option<Name>,
    pub names: Vec<Name>,
    pub namespaces: Vec<Name>,
    pub operations: Vec<Name>,
    pub annotations: Present,
    pub selector: Option<GlobSelector>,
    pub namespace_selector: Option<GlobSelector>,
}

impl Resources {
    pub fn narrows_operations(&self) -> bool {
        let is_listed = |wanted: &&str| self.operations.iter().any(|own| own == wanted);
        !self.operations.is_empty()
            && !["CREATE", "UPDATE", "DELETE", "CONNECT"]
                .iter()
                .all(is_listed)
    }
}

impl Read for Policy {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let conditions = items(&object["status"]["conditions"]);
        Ok(Self {
            spec: field(object, "spec")?,
            autogen: object["metadata"]["annotations"][AUTOGEN_ANNOTATION]
                .as_str()
                .map(Name::new),
            unready: conditions
                .iter()
                .any(|condition| condition["type"] == "Ready" && condition["status"] != "True"),
            generated: object["status"]["validatingadmissionpolicy"]["generated"] == true,
            manifest: for_lint(object),
            linted: Memo::default(),
        })
    }
}

/// A `kyverno.io` PolicyException.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exception {
    pub exceptions: Vec<Exempted>,
    pub r#match: Match,
    pub conditions: Present,
    pub pod_security: Present,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exempted {
    /// `namespace/name` for a Policy.
    pub policy_name: Name,
    pub rule_names: Vec<Name>,
}

impl Exempted {
    pub fn policy(&self) -> Key {
        let (namespace, name) = self
            .policy_name
            .split_once('/')
            .unwrap_or(("", &self.policy_name));
        Key::new(namespace, name)
    }

    /// `None` for a ClusterPolicy.
    pub fn namespace(&self) -> Option<&str> {
        let (namespace, _) = self.policy_name.split_once('/')?;
        (!namespace.is_empty()).then_some(namespace)
    }

    pub fn names_rule(&self, rule: &str) -> bool {
        self.rule_names.iter().any(|pattern| glob(pattern, rule))
    }

    fn names(&self, policy: &Key) -> bool {
        // The first test is cheap, and spares most policies the building of a key.
        self.policy_name.ends_with(policy.name.as_str()) && self.policy() == *policy
    }
}

impl Exception {
    pub fn names(&self, policy: &Key, rule: &str) -> bool {
        let mut exempted = self.exceptions.iter();
        exempted.any(|own| own.names(policy) && own.names_rule(rule))
    }
}

impl Read for Exception {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let exception: Self = field(object, "spec")?;
        // The server refuses the flat form or drops it, and dropped it might exempt everything.
        ensure!(
            exception.r#match.flat == Filter::default(),
            "spec.match: an exception takes only any and all"
        );
        Ok(exception)
    }
}
