//! One namespace's status, as the operator computes it.
//!
//! A kind that is being listed again has its last objects to go on, and most relists find nothing
//! new. So the status is computed as if they had, and whatever rests on that assumption is marked.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use crate::{
    crd::{
        effective_policy::EffectivePolicyStatus,
        guardrail::Verdict,
        status::{Condition, ready},
    },
    effective::Facts,
    guardrail::{self, GUARDRAILS},
    model::core::Namespace,
    operator::controller::state::{GuardrailReport, Report},
    policy::{Context, admission::kyverno},
    report::status,
    snapshot::{Authority, NAMESPACES, Snapshot},
};

pub struct Evaluation {
    pub status: EffectivePolicyStatus,
    /// The `Ready` that names the relists under way, if the status reads any of them.
    pub ready_meanwhile: Option<Condition>,
    pub report: Report,
    /// When it changes with no event.
    pub expires: Option<Timestamp>,
}

/// `None` for a namespace that is gone, or going.
pub fn evaluate(context: Context<'_>, name: &str) -> Option<Evaluation> {
    let actual = context.snapshot;
    let assumed = actual.assuming_relisted();
    let unlisted = assumed.unlisted(&[NAMESPACES.kind()]);
    if !unlisted.is_empty() {
        let status = EffectivePolicyStatus::unknown(&unlisted);
        return Some(Evaluation {
            report: report(&status, Vec::new()),
            status,
            ready_meanwhile: None,
            expires: None,
        });
    }
    let namespace = actual
        .namespace(name)
        .filter(|namespace| !namespace.terminating)?;
    let status = status::status(&Facts::new(
        Context {
            snapshot: &assumed,
            ..context
        },
        namespace,
    ));
    let mut ready_meanwhile = None;
    if assumed.differs_from(actual) {
        let ready = ready(&status::gaps(&Facts::new(context, namespace)));
        ready_meanwhile = (!status.conditions.contains(&ready)).then_some(ready);
    }
    Some(Evaluation {
        report: report(&status, guardrail_reports(actual, namespace, &status)),
        status,
        ready_meanwhile,
        expires: (kyverno::next_expiry(actual, context.now).into_iter())
            .chain(guardrail::next_expiry(actual, name, context.now))
            .min(),
    })
}

fn report(status: &EffectivePolicyStatus, guardrails: Vec<GuardrailReport>) -> Report {
    let mut findings = BTreeMap::new();
    for finding in &status.findings {
        *findings
            .entry((finding.rule.clone(), finding.severity))
            .or_default() += 1;
    }
    Report {
        mtls: status.summary.mtls,
        findings,
        guardrails,
    }
}

fn guardrail_reports(
    snapshot: &Snapshot,
    namespace: &Namespace,
    status: &EffectivePolicyStatus,
) -> Vec<GuardrailReport> {
    let is_relisting = snapshot.is_syncing(status::kinds(Authority::Cache));
    let mut reports = Vec::new();
    for guardrail in snapshot
        .keys(GUARDRAILS.kind())
        .filter_map(|key| snapshot.shared(&GUARDRAILS, key))
    {
        if guardrail.selects(namespace) {
            let own = status
                .guardrails
                .iter()
                .filter(|entry| entry.name == guardrail.name);
            let unmet = own
                .filter(|entry| entry.result != Verdict::Pass)
                .cloned()
                .collect();
            let is_assumed = is_relisting
                && snapshot.is_syncing(
                    &guardrail
                        .inputs(Authority::Cache)
                        .kinds_for(snapshot, &[&namespace.name]),
                );
            reports.push(GuardrailReport {
                guardrail,
                unmet,
                is_assumed,
            });
        }
    }
    reports
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::SyncState,
        crd::effective_policy::{Mode, MtlsSummary},
        policy::{mesh::PEER_AUTHENTICATIONS, workloads::SERVICES},
        snapshot::Kind,
        testing::*,
    };

    fn evaluated(kind: Kind, state: SyncState) -> Evaluation {
        let rail = guardrail("rail", "", &["effective.mtls.mode == 'STRICT'"]);
        let cluster = snapshot(
            &[
                namespace("shop", ""),
                peer_authentication("shop/all", "STRICT"),
                rail,
            ]
            .concat(),
        );
        let cluster = with_state(&cluster, kind, state);
        let oracle = cluster.rbac.to_oracle();
        evaluate(
            Context {
                authority: Authority::Cache,
                ..Context::local(&cluster, &oracle, NOW)
            },
            "shop",
        )
        .unwrap()
    }

    #[test]
    fn a_relist_leaves_the_status_as_it_was_but_marked() {
        let Evaluation {
            status,
            ready_meanwhile,
            ..
        } = evaluated(PEER_AUTHENTICATIONS.kind(), SyncState::Relisting);
        assert_eq!(status.summary.mtls, MtlsSummary::Mode(Mode::Strict));
        assert_eq!(
            ready_meanwhile.unwrap().message,
            "peerauthentications.security.istio.io are not synced"
        );
    }

    #[test]
    fn a_kind_that_is_given_up_is_a_gap_and_no_assumption() {
        let Evaluation {
            status,
            ready_meanwhile,
            ..
        } = evaluated(PEER_AUTHENTICATIONS.kind(), forbidden());
        assert_eq!(
            (status.summary.mtls, ready_meanwhile),
            (MtlsSummary::Unknown, None)
        );
    }

    #[test]
    fn a_guardrail_s_result_is_only_assumed_if_it_reads_the_kind() {
        let is_assumed =
            |kind| evaluated(kind, SyncState::Relisting).report.guardrails[0].is_assumed;
        assert_eq!(
            [PEER_AUTHENTICATIONS.kind(), SERVICES.kind()].map(is_assumed),
            [true, false]
        );
    }
}
