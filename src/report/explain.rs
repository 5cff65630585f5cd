//! What is in force in a namespace or for a workload, and why.

use anyhow::Result;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde::Serialize;
use serde_json::Value;

use super::status;
use crate::{
    base::{Gap, Gaps, Labels, Name, field, json::items},
    crd::{
        effective_policy::{Admission, EffectivePolicyStatus},
        guardrail::Verdict,
        status::Condition,
    },
    effective::{Facts, Section},
    model::core::Namespace,
    policy::{
        Context,
        admission::{self, kyverno},
        mesh::{Membership, Resolver, chain::Step},
    },
    snapshot::{CLUSTER_FINDINGS_NAMESPACE, Snapshot},
};

/// The workload that is asked about, if any.
#[derive(Default)]
pub struct Pod {
    pub labels: Option<Labels>,
    /// The ports that the chain shows. With none, it shows those that the workload's policy names.
    pub ports: Vec<u16>,
    /// The port whose mode is the answer.
    pub port: Option<u16>,
}

impl Pod {
    /// The pods of a workload. `None` for an object that has none.
    pub fn of(workload: &Value) -> Result<Option<Self>> {
        let templates = [
            &workload["spec"]["jobTemplate"]["spec"]["template"],
            &workload["spec"]["template"],
            workload,
        ];
        let Some(pod) = templates
            .into_iter()
            .find(|pod| pod["spec"]["containers"].is_array())
        else {
            return Ok(None);
        };
        let ports = items(&pod["spec"]["containers"])
            .iter()
            .flat_map(|container| items(&container["ports"]));
        let mut ports: Vec<u16> = ports
            .filter_map(|port| port["containerPort"].as_u64()?.try_into().ok())
            .collect();
        ports.sort_unstable();
        ports.dedup();
        Ok(Some(Self {
            labels: Some(field(pod, "metadata.labels")?),
            ports,
            port: None,
        }))
    }

    /// One port of it. A pod whose labels were not given has none.
    pub fn on_port(self, port: u16) -> Self {
        Self {
            labels: Some(self.labels.unwrap_or_default()),
            ports: vec![port],
            port: Some(port),
        }
    }
}

#[derive(Serialize)]
pub struct Explained {
    pub namespace: Name,
    #[serde(flatten)]
    pub status: EffectivePolicyStatus,
    /// The levels that led to `mtls.mode`.
    pub chain: Vec<Step>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// It is outside the mesh's `discoverySelectors`.
    #[serde(skip)]
    pub is_undiscovered: bool,
    #[serde(skip)]
    pub gaps: Gaps,
}

pub fn explain(context: Context<'_>, namespace: &Namespace, pod: &Pod) -> Explained {
    let facts = Facts::new(context, namespace);
    let mut status = status::status(&facts);
    // An exit code has no room for a part that is unknown, so a question with no answer counts as a
    // gap here.
    let mut gaps = status::gaps(&facts);
    gaps.extend(unanswered(&facts, &status));
    status.conditions = vec![Condition {
        last_transition_time: Time(context.now),
        ..status::readiness(context.snapshot, &gaps)
    }];

    let mut chain = Vec::new();
    if let Some(resolved) = facts.membership().resolved() {
        chain = Resolver::new(context.snapshot, namespace).chain(pod.labels.as_ref(), &pod.ports);
        if let (Some(mtls), Some(labels)) = (&mut status.mtls, &pod.labels) {
            let setting = resolved.lookup(labels, pod.port);
            mtls.mode = setting.mode;
            mtls.source = setting.source_name();
        }
    }
    Explained {
        namespace: namespace.name.clone(),
        notes: notes(context.snapshot, namespace, &status),
        is_undiscovered: *facts.membership() == Membership::Undiscovered,
        status,
        chain,
        gaps,
    }
}

fn unanswered(facts: &Facts<'_>, status: &EffectivePolicyStatus) -> Gaps {
    let mut gaps: Gaps = Section::ALL
        .into_iter()
        .flat_map(|section| facts.unanswered(section))
        .collect();
    for result in status
        .guardrails
        .iter()
        .filter(|result| result.result == Verdict::Error)
    {
        let why = result.message.as_deref().unwrap_or_default();
        gaps.insert(Gap::new(format_args!(
            "Guardrail {} could not be evaluated: {why}",
            result.name
        )));
    }
    gaps
}

/// What was assumed or left out in working out which admission policies apply.
pub fn admission_notes(snapshot: &Snapshot, namespace: &Namespace) -> Vec<String> {
    let mut notes = Vec::new();
    if namespace.implied {
        notes.push(format!(
            "Namespace {} itself was not read, so it is taken to have no labels.",
            namespace.name
        ));
    }
    notes.extend(kyverno::assumptions(snapshot).into_iter().map(String::from));
    let withheld = admission::withheld(snapshot);
    notes.extend(withheld.iter().map(|gap| format!("Left out: {gap}.")));
    notes
}

/// The same, and where else to look.
fn notes(
    snapshot: &Snapshot,
    namespace: &Namespace,
    status: &EffectivePolicyStatus,
) -> Vec<String> {
    let name = &namespace.name;
    let mut notes = admission_notes(snapshot, namespace);
    // Where findings about the whole cluster are shown, one says so.
    if name != CLUSTER_FINDINGS_NAMESPACE && kyverno::is_idle_in(snapshot, name) {
        notes.push(format!(
            "{}, so none of its policies is enforced.",
            kyverno::NOT_REGISTERED
        ));
    }
    let has_cluster_policy = status
        .admission
        .iter()
        .any(|entry| entry.kind == kyverno::CLUSTER_POLICIES.kind().name());
    if has_cluster_policy && name != CLUSTER_FINDINGS_NAMESPACE {
        let elsewhere = CLUSTER_FINDINGS_NAMESPACE;
        notes.push(format!(
            "Findings about cluster-scoped policies are shown for the namespace {elsewhere}."
        ));
    }
    notes
}

/// How one admission policy stands in one namespace.
#[derive(Serialize)]
pub struct PolicyEntry {
    pub namespace: Name,
    pub kind: &'static str,
    pub name: Name,
    pub applies: bool,
    /// Why it does not apply.
    pub reason: Option<String>,
    pub admission: Vec<Admission>,
}

/// The admission policies that are called `[KIND/]NAME`.
pub fn explain_policy(
    snapshot: &Snapshot,
    namespace: &Namespace,
    policy: &str,
    now: Timestamp,
) -> Vec<PolicyEntry> {
    let (kind, name) = policy
        .split_once('/')
        .map_or((None, policy), |(kind, name)| (Some(kind), name));
    let mut entries = Vec::new();
    for policy in admission::applicabilities(snapshot, namespace, now) {
        if policy.name == name && kind.is_none_or(|kind| kind.eq_ignore_ascii_case(policy.kind)) {
            let reason = policy.why_not();
            entries.push(PolicyEntry {
                admission: policy.entries().collect(),
                applies: reason.is_none(),
                kind: policy.kind,
                name: policy.name,
                namespace: namespace.name.clone(),
                reason,
            });
        }
    }
    entries
}
