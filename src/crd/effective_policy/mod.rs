//! The EffectivePolicy resource. Doc comments on fields are what `kubectl explain` prints.

mod traffic;

use std::fmt;

pub use traffic::*;

use crate::{
    base::{Gaps, Labels, Name, text::clip},
    crd::{
        guardrail::Verdict,
        status::{Condition, Status, cap, ready},
    },
    finding::{Finding, Severity},
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The name of every EffectivePolicy.
pub const NAME: &str = "default";

const MAX_RULES: usize = 10;
const MAX_RULE_BYTES: usize = 300;

/// What a summary says of a section that could not be told.
pub const UNKNOWN: &str = "Unknown";

/// Empty: there is nothing to configure.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "inforce.dev",
    version = "v1alpha1",
    kind = "EffectivePolicy",
    plural = "effectivepolicies",
    shortname = "epol",
    category = "inforce",
    namespaced,
    status = "EffectivePolicyStatus",
    doc = "What is in force in one namespace. The operator makes one per namespace, named default.",
    validation = Rule::new("self.metadata.name == 'default'").message("a namespace has one EffectivePolicy, named default"),
    printcolumn(name = "Ingress", type_ = "string", json_path = ".status.summary.ingress"),
    printcolumn(name = "Egress", type_ = "string", json_path = ".status.summary.egress"),
    printcolumn(name = "mTLS", type_ = "string", json_path = ".status.summary.mtls"),
    printcolumn(name = "Covers", type_ = "string", json_path = ".status.summary.covers"),
    printcolumn(name = "Authorization", type_ = "string", json_path = ".status.summary.authorization"),
    printcolumn(name = "Source", type_ = "string", json_path = ".status.mtls.source", priority = 1),
    printcolumn(name = "Workloads", type_ = "integer", json_path = ".status.mtls.workloadCount", priority = 1),
    printcolumn(name = "Admission", type_ = "integer", json_path = ".status.admissionCount"),
    printcolumn(name = "Executors", type_ = "string", json_path = ".status.summary.executors"),
    printcolumn(name = "Guardrails", type_ = "string", json_path = ".status.summary.guardrails"),
    printcolumn(name = "Findings", type_ = "integer", json_path = ".status.findingCount"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct EffectivePolicySpec {}

/// What is in force. Lists are capped; each has its true count beside it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct EffectivePolicyStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Short texts for the printer columns.
    pub summary: Summary,
    /// Connections to this namespace's pods. Absent when NetworkPolicies could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ingress: Option<Network>,
    /// Connections from them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub egress: Option<Network>,
    /// Mutual TLS. Absent without Istio, outside its discoverySelectors, or when it could not be told (Ready is then False).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mtls: Option<Mtls>,
    /// The workloads that the mode covers. Absent with mtls, or when workloads could not be listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mesh: Option<Mesh>,
    /// What the mesh does with requests. Absent as mtls is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authorization: Option<Authorization>,
    /// The AuthorizationPolicies and RequestAuthentications that attach here. One of the root namespace that selects no workload here is left out.
    pub attached: Vec<Attached>,
    /// How many policies attach.
    pub attached_count: usize,
    /// The admission policies that apply here, once for each of their actions.
    pub admission: Vec<Admission>,
    /// How many admission entries there are.
    pub admission_count: usize,
    /// The admission webhooks that select this namespace. What they do to a request is not known.
    #[serde(default)]
    pub webhooks: Vec<Webhook>,
    /// How many webhooks there are. Absent when they could not be listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook_count: Option<usize>,
    /// The Executors of this namespace, those that lack a right first.
    pub executors: Vec<ExecutorSummary>,
    /// How many Executors there are.
    pub executor_count: usize,
    /// The result here of each Guardrail assertion, failures first.
    pub guardrails: Vec<GuardrailResult>,
    /// How many assertions apply.
    pub guardrail_count: usize,
    /// Policies that are broken, ignored or surprising, the most severe first.
    pub findings: Vec<FindingEntry>,
    /// How many findings there are.
    pub finding_count: usize,
    /// Whether a list was cut. `inforce explain` prints all of it.
    pub truncated: bool,
    /// Ready: computed from current inputs.
    pub conditions: Vec<Condition>,
}

/// Short texts for the printer columns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// How far ingress is isolated.
    #[serde(default)]
    pub ingress: Name,
    /// How far egress is isolated.
    #[serde(default)]
    pub egress: Name,
    /// The namespace's mode, None outside the mesh, or Unknown.
    #[schemars(with = "Name")]
    pub mtls: MtlsSummary,
    /// The workloads that the mode covers, out of all.
    #[serde(default)]
    pub covers: Name,
    /// What the AuthorizationPolicies come to.
    #[serde(default)]
    pub authorization: Name,
    /// Authorized Executors, out of all.
    pub executors: Name,
    /// Passing assertions, out of all.
    pub guardrails: Name,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum MtlsSummary {
    #[default]
    Unknown,
    /// There is no mesh, or the namespace is outside it.
    None,
    #[serde(untagged)]
    Mode(Mode),
}

impl fmt::Display for MtlsSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Whether a workload demands mutual TLS (STRICT), accepts it (PERMISSIVE) or refuses it (DISABLE).
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "UPPERCASE")]
pub enum Mode {
    Disable,
    Permissive,
    Strict,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The namespace's mutual TLS mode, and the workloads that have a policy of their own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mtls {
    /// The mode of workloads that no workload policy selects.
    pub mode: Mode,
    /// The PeerAuthentication that sets the mode. Absent when Istio's default applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Workload policies in order of precedence: the first whose selector matches wins.
    pub workloads: Vec<Workload>,
    /// How many workload policies there are.
    pub workload_count: usize,
}

/// A workload-level PeerAuthentication, resolved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workload {
    /// The PeerAuthentication.
    pub policy: String,
    /// The labels that a pod must carry.
    pub selector: Labels,
    /// The mode of the ports that are not listed.
    pub mode: Mode,
    /// The PeerAuthentication that sets the mode. Absent when Istio's default applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The ports that the policy names.
    pub ports: Vec<Port>,
}

/// One port of a workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Port {
    /// The port that the workload listens on: a Service's targetPort.
    pub port: u16,
    /// The port's mode.
    pub mode: Mode,
    /// The PeerAuthentication that sets the mode. Absent when Istio's default applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

/// An Istio policy that attaches to workloads here.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attached {
    /// AuthorizationPolicy or RequestAuthentication.
    pub kind: String,
    /// The policy, as namespace/name.
    pub policy: String,
    /// ALLOW, DENY, AUDIT or CUSTOM, for an AuthorizationPolicy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
    /// The labels that a pod must carry. Absent for every workload.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub selector: Labels,
    /// The gateways or waypoint services that it attaches to instead of pods, as Kind/name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<String>,
    /// Whether it only logs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// What it does, in words, such as "allows nothing".
    #[serde(default)]
    pub effect: String,
    /// Each of its rules, in words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<String>,
    /// A rule matches every request, and so none is listed.
    #[serde(skip)]
    pub matches_everything: bool,
}

/// An admission policy that applies here.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Admission {
    /// Deny, Warn, Audit, Mutate, Generate or Delete.
    pub action: Action,
    /// The policy's kind, or PodSecurity.
    pub kind: String,
    /// The policy's name, or the Pod Security level.
    pub name: String,
    /// Full, or Partial when it also depends on the request or an exception cuts into it.
    pub coverage: Coverage,
    /// Why the coverage is partial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Action {
    Deny,
    Warn,
    Audit,
    Mutate,
    Generate,
    Delete,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Coverage {
    Full,
    Partial,
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An admission webhook that selects this namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    /// MutatingWebhookConfiguration or ValidatingWebhookConfiguration.
    pub kind: String,
    /// The name of that object.
    pub configuration: String,
    /// The webhook's own name.
    pub name: String,
    /// While the webhook is down, Fail refuses its requests, and Ignore lets them through.
    pub failure_policy: FailurePolicy,
    /// Full, or Partial when it also depends on the request.
    pub coverage: Coverage,
    /// Why the coverage is partial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

impl fmt::Display for FailurePolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The counts of one Executor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExecutorSummary {
    /// The Executor.
    pub name: Name,
    /// Its service account.
    pub service_account_name: Name,
    /// Whether it holds every right that it needs. Absent when that could not be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authorized: Option<bool>,
    /// Checks that passed.
    pub allowed: usize,
    /// Checks that were refused.
    pub denied: usize,
    /// Checks that could not be made.
    pub unknown: usize,
}

/// The result of one assertion in this namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct GuardrailResult {
    /// Pass, Exempt, Fail or Error. An error is never a pass.
    pub result: Verdict,
    /// The Guardrail.
    pub name: Name,
    /// The assertion.
    pub assertion: Name,
    /// Why it failed, or could not be evaluated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The bindings behind the rights that a failed assertion saw.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bindings: Vec<String>,
}

/// Something wrong or surprising about a policy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct FindingEntry {
    /// error, warning or info.
    pub severity: Severity,
    /// The rule's id, as `inforce lint --list-rules` lists it.
    pub rule: Name,
    /// The object, as Kind/namespace/name or Kind/name.
    pub object: String,
    /// The field.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    /// What is wrong.
    pub message: String,
}

impl From<&Finding> for FindingEntry {
    fn from(finding: &Finding) -> Self {
        Self {
            severity: finding.severity,
            rule: finding.rule.id().into(),
            object: finding.object.to_string(),
            path: clip(&finding.path.to_string(), 300),
            message: finding.message.clone(),
        }
    }
}

impl EffectivePolicyStatus {
    /// The status of a namespace of which nothing is known.
    pub fn unknown(gaps: &Gaps) -> Self {
        let summary = Summary {
            mtls: MtlsSummary::Unknown,
            ingress: UNKNOWN.into(),
            egress: UNKNOWN.into(),
            covers: UNKNOWN.into(),
            authorization: UNKNOWN.into(),
            executors: "-".into(),
            guardrails: "-".into(),
        };
        Self {
            summary,
            conditions: vec![ready(gaps)],
            ..Self::default()
        }
    }

    /// Cuts every list to what a status may hold.
    pub fn cap(&mut self) {
        let mut networks = [&mut self.ingress, &mut self.egress].map(Option::as_mut);
        let policies = networks
            .iter_mut()
            .flatten()
            .flat_map(|own| &mut own.policies);
        let rules = policies.map(|policy| &mut policy.allows);
        let rules = rules.chain(self.attached.iter_mut().map(|policy| &mut policy.rules));
        let is_abridged = rules.map(abridge).fold(false, |any, own| any | own);
        let [ingress, egress] = networks.map(|own| own.is_some_and(|own| cap(&mut own.policies)));
        let cuts = [
            is_abridged,
            ingress,
            egress,
            self.mtls
                .as_mut()
                .is_some_and(|mtls| cap(&mut mtls.workloads)),
            self.mesh
                .as_mut()
                .is_some_and(|mesh| cap(&mut mesh.workloads)),
            cap(&mut self.attached),
            cap(&mut self.admission),
            cap(&mut self.webhooks),
            cap(&mut self.executors),
            cap(&mut self.guardrails),
            cap(&mut self.findings),
        ];
        self.truncated = cuts.contains(&true);
    }
}

/// Keeps one policy's rules from crowding other policies out. Returns whether any was cut.
fn abridge(rules: &mut Vec<String>) -> bool {
    let is_long = rules.len() > MAX_RULES || rules.iter().any(|own| own.len() > MAX_RULE_BYTES);
    rules.truncate(MAX_RULES);
    for rule in rules {
        *rule = clip(rule, MAX_RULE_BYTES);
    }
    is_long
}

impl Status for EffectivePolicyStatus {
    fn stamps(&mut self) -> (&mut Option<i64>, &mut Vec<Condition>) {
        (&mut self.observed_generation, &mut self.conditions)
    }
}
