use serde_json::json;

use super::{marks::Seen, plan::plan, *};
use crate::{base::SyncState, policy::executor::derived::KUSTOMIZATIONS, testing::*};

const SYNCED: &str = "lastAppliedRevision: a, lastAttemptedRevision: a";
const FAILED: &str = "lastAppliedRevision: a, lastAttemptedRevision: b, conditions: [{type: Ready, status: 'False'}]";

fn source(status: &str) -> String {
    let fields = format!(
        "spec: {{serviceAccountName: ci}}, status: {{inventory: {{entries: []}}, {status}}}"
    );
    object(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        "shop/web",
        &fields,
    )
}

fn planned(own: &Snapshot, memory: &mut Memory, now: Instant) -> Plan {
    let seen = Seen::default();
    let sources = Sources {
        own,
        marks: Some(&seen),
        works: None,
    };
    plan(sources, memory, now)
}

fn first_plan(own: &Snapshot) -> Plan {
    planned(own, &mut Memory::default(), Instant::now())
}

/// The source and its Executor, which has this status.
fn derived_from(source: &str, status: serde_json::Value) -> Snapshot {
    let cluster = snapshot(source);
    let mut stored = json!(executor_of(
        first_plan(&cluster).writes[0].derived.as_ref().unwrap()
    ));
    stored["status"] = status;
    apply(&cluster, &stored.to_string())
}

#[test]
fn a_current_executor_is_not_written_again() {
    assert_eq!(
        first_plan(&derived_from(&source(SYNCED), json!({})))
            .writes
            .len(),
        0
    );
}

#[test]
fn a_failed_sync_stays_in_doubt_while_it_is_tried_again() {
    let failed = derived_from(&source(FAILED), json!({}));
    let writes = |status: &str| first_plan(&apply(&failed, &source(status))).writes.len();
    assert_eq!(
        [
            writes(&FAILED.replace("'False'", "Unknown")),
            writes(SYNCED)
        ],
        [0, 1]
    );
}

#[test]
fn a_failed_write_is_tried_again_only_after_a_while() {
    let cluster = apply(&derived_from(&source(SYNCED), json!({})), &source(FAILED));
    let (mut memory, now) = (Memory::default(), Instant::now());
    let write = planned(&cluster, &mut memory, now).writes.remove(0);
    memory.note(write.key, write.attempt, Some("no".into()), now);
    let [soon, later] = [now, now + RETRY].map(|at| planned(&cluster, &mut memory, at));
    assert_eq!([soon.writes.len(), later.writes.len()], [0, 1]);
    assert_eq!([soon.outdated.len(), later.outdated.len()], [1, 1]);
}

#[test]
fn an_executor_that_was_outdated_stays_so_until_it_is_seen_to_be_current() {
    let status = json!(unchecked(OUTDATED, "it failed"));
    let cluster = derived_from(&source(SYNCED), status);
    let relisting = with_state(&cluster, KUSTOMIZATIONS.kind(), SyncState::Relisting);
    let edited = apply(&cluster, &source(FAILED));
    let outdated = [&relisting, &edited, &cluster].map(|own| first_plan(own).outdated.len());
    assert_eq!(outdated, [1, 1, 0]);
}

#[test]
fn an_executor_that_somebody_wrote_is_never_replaced() {
    let cluster = snapshot(&(source(SYNCED) + &executor("shop/kustomization-web", NEEDS_PODS)));
    let plan = first_plan(&cluster);
    assert_eq!([plan.writes.len(), plan.problems.len()], [0, 1]);
}
