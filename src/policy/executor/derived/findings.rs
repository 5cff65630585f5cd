//! The sources that act as no service account.

use super::{GITOPS, NoExecutor, read_for};
use crate::{
    finding::{Finding, Rule},
    policy::{Context, Finder, LooksAt},
    snapshot::{Input, Inputs, Place, Snapshot},
};

pub static FINDER: Finder = Finder {
    looks_at: LooksAt::Installation,
    inputs: |_| inputs(),
    find,
};

fn inputs() -> Inputs {
    let inputs = GITOPS.map(|table| {
        let has_any = move |snapshot: &Snapshot, namespace: &str| {
            snapshot
                .within(table, namespace)
                .any(|(_, own)| own.is_unnamed())
        };
        Inputs::from([
            Input::new(Place::Own, [table.kind()]),
            Input::new(Place::Anywhere, read_for(table.kind())).when(has_any),
        ])
    });
    Inputs::union(inputs).unless_forbidden()
}

fn find(Context { snapshot, .. }: Context<'_>, namespace: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    for table in GITOPS {
        for (key, source) in snapshot.within(table, namespace) {
            let (rule, message) = match source.account(snapshot, table.kind(), key) {
                Err(NoExecutor::AsController(why)) => (
                    Rule::SyncAsController,
                    format!("it syncs with its controller's own rights: {why}"),
                ),
                Err(NoExecutor::Refused(why)) => {
                    (Rule::SyncWithoutAccount, format!("it cannot sync: {why}"))
                }
                Err(NoExecutor::Unknown(gap)) => (
                    Rule::CheckFailed,
                    format!("whom it syncs as is not known: {gap}"),
                ),
                Ok(_) | Err(NoExecutor::Remote(_)) => continue,
            };
            findings.push(Finding::new(rule, table.kind().object(key), message));
        }
    }
    findings
}
