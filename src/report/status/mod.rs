//! A namespace's whole effective policy: every section, and the guardrails that select it. The
//! operator publishes this, and `explain` prints it.

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use smol_str::format_smolstr;

use crate::{
    base::{Gaps, Name, text::join},
    crd::{
        effective_policy::{
            DataPlane, Effect, EffectivePolicyStatus, ExecutorSummary, Mesh, MtlsSummary, Network,
            Summary, UNKNOWN,
        },
        status::{Condition, ready},
    },
    effective::{Facts, Section, rbac, withheld},
    guardrail,
    model::network::Direction,
    policy::{Context, mesh::Member},
    snapshot::{Affected, Authority, Inputs, Kind, RBAC, Snapshot},
};

/// What a status is computed from, with the guardrails of this snapshot.
pub fn inputs(snapshot: &Snapshot, authority: Authority) -> Inputs {
    let of_guardrails =
        guardrail::all(snapshot).map(|guardrail| guardrail.access_inputs(authority));
    inputs_without_access(authority).and(Inputs::union(of_guardrails))
}

fn inputs_without_access(authority: Authority) -> Inputs {
    let of_sections = Section::ALL.map(|section| section.inputs(authority).clone());
    Inputs::union(of_sections)
        .and(guardrail::selection_inputs())
        .and(rbac::inputs(authority))
}

/// Every kind that a status may be computed from, whatever guardrails there are.
pub fn kinds(authority: Authority) -> &'static [Kind] {
    static KINDS: LazyLock<[Vec<Kind>; Authority::ALL.len()]> = LazyLock::new(|| {
        Authority::ALL.map(|authority| {
            let others = inputs_without_access(authority)
                .kinds()
                .into_iter()
                .filter(|kind| !RBAC.contains(kind));
            RBAC.into_iter().chain(others).collect()
        })
    });
    &KINDS[authority as usize]
}

/// The namespaces whose status may differ. A guardrail that only `old` has is a change that affects
/// them all.
pub fn affected(old: &Snapshot, new: &Snapshot, authority: Authority) -> Affected {
    inputs(new, authority).affected(old, new)
}

/// Why the status may be wrong or incomplete.
pub fn gaps(facts: &Facts<'_>) -> Gaps {
    let Context {
        snapshot,
        authority,
        ..
    } = facts.context;
    let namespace = &facts.namespace.name;
    let mut gaps = guardrail::selection_inputs().gaps(snapshot, namespace);
    gaps.extend(snapshot.unparsed.iter().cloned());
    for section in Section::ALL {
        gaps.extend(facts.gaps(section).iter().cloned());
    }
    for guardrail in guardrail::selecting(snapshot, facts.namespace) {
        gaps.extend(guardrail.access_inputs(authority).gaps(snapshot, namespace));
    }
    &gaps - &withheld(snapshot)
}

/// `Ready`, whose message also names what we had no right to read, and did without.
pub fn readiness(snapshot: &Snapshot, gaps: &Gaps) -> Condition {
    let mut condition = ready(gaps);
    let withheld = withheld(snapshot);
    if gaps.is_empty() && !withheld.is_empty() {
        condition.message += &format!(", but {}", join(withheld, "; "));
    }
    condition
}

/// The status, with its lists whole.
pub fn status(facts: &Facts<'_>) -> EffectivePolicyStatus {
    let selecting = guardrail::selecting(facts.context.snapshot, facts.namespace);
    let mut guardrails: Vec<_> = selecting
        .flat_map(|guardrail| guardrail.evaluate(facts))
        .collect();
    guardrails.sort();
    let mut executors = facts.executors().to_vec();
    executors.sort_by_key(worst_first);
    let findings = facts.finding_entries(&rbac::findings(
        facts.context.snapshot,
        &facts.namespace.name,
    ));
    let webhooks = facts.webhooks();
    let mesh = facts.mesh();
    let [ingress, egress] = Direction::BOTH.map(|direction| facts.network(direction));
    let isolation =
        |own: &Option<Network>| own.as_ref().map_or(UNKNOWN, |own| own.isolation.words());
    let authorization = facts.authorization();
    let attached = facts.attached_entries();

    let authorized = executors
        .iter()
        .filter(|executor| executor.authorized == Some(true))
        .count();
    let passing = guardrails
        .iter()
        .filter(|guardrail| guardrail.result.is_met())
        .count();
    EffectivePolicyStatus {
        observed_generation: None,
        summary: Summary {
            ingress: isolation(&ingress).into(),
            egress: isolation(&egress).into(),
            mtls: facts.membership().summary(),
            covers: covers(facts, mesh.as_ref()),
            authorization: match &authorization {
                Some(own) if own.effect != Effect::AllowsAll && is_all_outside(facts) => {
                    "not in the mesh".into()
                }
                Some(own) => own.effect.words().into(),
                None if facts.is_meshed().is_none() => UNKNOWN.into(),
                None => "-".into(),
            },
            executors: share(authorized, executors.len()),
            guardrails: share(passing, guardrails.len()),
        },
        ingress,
        egress,
        mtls: facts.mtls(),
        mesh,
        authorization,
        attached_count: attached.len(),
        attached,
        admission_count: facts.admission().len(),
        admission: facts.admission().to_vec(),
        webhook_count: facts
            .gaps(Section::Webhooks)
            .is_empty()
            .then_some(webhooks.len()),
        webhooks,
        executor_count: executors.len(),
        executors,
        guardrail_count: guardrails.len(),
        guardrails,
        finding_count: findings.len(),
        findings,
        truncated: false,
        conditions: vec![readiness(facts.context.snapshot, &gaps(facts))],
    }
}

fn covers(facts: &Facts<'_>, mesh: Option<&Mesh>) -> Name {
    match mesh {
        None if facts.membership().summary() == MtlsSummary::None => "-".into(),
        None => UNKNOWN.into(),
        Some(_) if !facts.unanswered(Section::Mesh).is_empty() => UNKNOWN.into(),
        Some(mesh) if mesh.workload_count == 0 => "no workloads".into(),
        Some(mesh) => format_smolstr!("{}/{} workloads", mesh.covered_count, mesh.workload_count),
    }
}

/// Then "denies all" would be true of no workload.
fn is_all_outside(facts: &Facts<'_>) -> bool {
    let is_outside = |member: &Member<'_>| member.plane == DataPlane::None && !member.is_in_doubt;
    let members = facts.members();
    facts.gaps(Section::Mesh).is_empty() && !members.is_empty() && members.iter().all(is_outside)
}

fn worst_first(executor: &ExecutorSummary) -> u8 {
    match executor.authorized {
        Some(false) => 0,
        None => 1,
        Some(true) => 2,
    }
}

fn share(good: usize, all: usize) -> Name {
    if all == 0 {
        "-".into()
    } else {
        format_smolstr!("{good}/{all}")
    }
}
