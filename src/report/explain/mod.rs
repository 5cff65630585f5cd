//! What is in force in a namespace or for a workload, and why.

mod subject;

use anyhow::Result;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde::Serialize;
pub use subject::{Pods, Subject};

use super::status;
use crate::{
    base::{Gap, Gaps, Key, Labels, Name},
    crd::{
        effective_policy::{
            Admission, DataPlane, EffectivePolicyStatus, MeshWorkload, Mode, Network, NetworkEntry,
        },
        guardrail::Verdict,
        status::Condition,
    },
    effective::{Facts, Section, withheld},
    model::core::Namespace,
    policy::{
        Context,
        admission::{self, kyverno},
        mesh::{
            Member, Membership, Resolver, Revision, Roll, attached::Listed, chain::Step, coverage,
            members,
        },
        network::NETWORK_POLICIES,
    },
    reach::running,
    snapshot::{CLUSTER_FINDINGS_NAMESPACE, Snapshot},
};
use subject::Asked;

#[derive(Serialize)]
pub struct Explained {
    pub namespace: Name,
    #[serde(flatten)]
    pub status: EffectivePolicyStatus,
    /// The levels that led to `mtls.mode`.
    pub chain: Vec<Step>,
    /// The workloads that were asked about.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<MeshWorkload>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The running pods that are not as their workload's template says, or have none.
    #[serde(rename = "unlikePods", skip_serializing_if = "Vec::is_empty")]
    pub unlike_pods: Vec<MeshWorkload>,
    /// By direction, how many kinds of pod that were asked about no NetworkPolicy selects.
    #[serde(skip)]
    pub open_pods: [usize; 2],
    /// The labels of each kind of pod that was asked about.
    #[serde(skip)]
    pub labels: Vec<Labels>,
    /// It is outside the mesh's `discoverySelectors`.
    #[serde(skip)]
    pub is_undiscovered: bool,
    #[serde(skip)]
    pub gaps: Gaps,
}

pub fn explain(
    context: Context<'_>,
    namespace: &Namespace,
    subject: &Subject,
) -> Result<Explained> {
    let snapshot = context.snapshot;
    let facts = Facts::new(context, namespace);
    let asked = subject.resolve(&facts)?;
    let mut status = status::status(&facts);
    // An exit code has no room for a part that is unknown, so a question with no answer counts as a
    // gap here.
    let mut gaps = status::gaps(&facts);
    gaps.extend(unanswered(&facts, &status));
    status.conditions = vec![Condition {
        last_transition_time: Time(context.now),
        ..status::readiness(context.snapshot, &gaps)
    }];

    let labels: Vec<Labels> = asked.iter().map(|pod| pod.labels.clone()).collect();
    if !labels.is_empty() {
        let attached = Listed::new(snapshot, namespace, &labels)
            .entries()
            .into_iter();
        status.attached = attached.map(|(_, entry)| entry).collect();
        status.attached_count = status.attached.len();
    }
    let networks = [&mut status.ingress, &mut status.egress].map(Option::as_mut);
    let open_pods = networks.map(|network| match network {
        Some(network) if !labels.is_empty() => {
            keep_selecting(snapshot, namespace, &labels, network)
        }
        _ => 0,
    });
    let of_namespace = status.mtls.as_ref().map_or(Mode::Disable, |mtls| mtls.mode);
    let members = asked.iter().filter_map(|pod| pod.member.as_ref());
    let workloads = members.map(|member| coverage::entry(member, of_namespace));
    let workloads = Vec::from_iter(workloads);
    let mut unlike =
        running::unlike_in_mesh(snapshot, &Roll::new(snapshot, namespace), facts.members());
    unlike.retain(|(_, of)| {
        labels.is_empty() || workloads.iter().any(|own| Some(&own.name) == of.as_ref())
    });
    let unlike_pods = unlike
        .iter()
        .map(|(member, _)| coverage::entry(member, of_namespace));
    let revision = |pod: &Asked<'_>| match &pod.member {
        Some(member) => member.revision.clone(),
        None => Revision::of(snapshot, namespace, Some(&pod.labels)),
    };
    let resolver = |revision: &Revision| Resolver::new(snapshot, namespace).under(revision);
    let setting = |pod: &Asked<'_>| {
        let resolved = resolver(&revision(pod)).resolve();
        resolved.lookup(&pod.labels, pod.port)
    };
    // Of a Service's workloads, the weakest speaks for all.
    let weakest = asked.iter().min_by_key(|pod| setting(pod).mode);
    let revision = weakest.map_or_else(|| Revision::of(snapshot, namespace, None), revision);

    let mut notes = notes(snapshot, namespace, &status);
    let mut chain = Vec::new();
    if let Some(mtls) = &mut status.mtls {
        let ports = weakest.map_or(&[][..], |pod| &pod.ports);
        chain = resolver(&revision).chain(weakest.map(|pod| &pod.labels), ports);
        if let Some(setting) = weakest.map(setting) {
            mtls.mode = setting.mode;
            mtls.source = setting.source_name();
        }
        let is_inside = |member: &Member<'_>| member.plane != DataPlane::None;
        if members::is_enrolled(namespace) || facts.members().iter().any(is_inside) {
            notes.extend(revision.note(snapshot));
        }
    }
    Ok(Explained {
        namespace: namespace.name.clone(),
        unlike_pods: unlike_pods.collect(),
        workloads,
        open_pods,
        labels,
        is_undiscovered: *facts.membership() == Membership::Undiscovered,
        notes,
        status,
        chain,
        gaps,
    })
}

/// Leaves out the NetworkPolicies that select none of these pods. Returns how many none selects.
fn keep_selecting(
    snapshot: &Snapshot,
    namespace: &Namespace,
    pods: &[Labels],
    network: &mut Network,
) -> usize {
    let selects = |entry: &NetworkEntry, labels: &Labels| {
        let key = Key::new(namespace.name.clone(), entry.name.clone());
        let policy = snapshot.get(&NETWORK_POLICIES, &key);
        policy.is_some_and(|policy| policy.pods.matches(labels))
    };
    network
        .policies
        .retain(|entry| pods.iter().any(|labels| selects(entry, labels)));
    network.policy_count = network.policies.len();
    let is_open = |labels: &&Labels| !network.policies.iter().any(|entry| selects(entry, labels));
    pods.iter().filter(is_open).count()
}

fn unanswered(facts: &Facts<'_>, status: &EffectivePolicyStatus) -> Gaps {
    // The others are unknown on ordinary input, and say so where they stand.
    let mut gaps: Gaps = [Section::Executors, Section::Findings]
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
    let withheld = withheld(snapshot);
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
