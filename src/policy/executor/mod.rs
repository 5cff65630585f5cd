//! Executors: the questions that a job's real requests would raise, and the status that their
//! answers make.

mod applied;
pub mod deployer;
pub mod derived;
mod escalation;
mod id;
mod limits;
pub mod lint;
pub mod marks;
mod requirements;
mod status;
mod stored;
#[cfg(test)]
mod tests;

pub use applied::{ANY_NAME, identity_of};
pub use limits::Allowance;
pub use requirements::Requirements;
pub use status::unchecked;
pub use stored::{Executor, Origin, PublishedExecutor};

use super::Context;
use crate::{
    crd::{GROUP, effective_policy::ExecutorSummary, executor::ExecutorStatus},
    snapshot::{Authority, Input, Inputs, Place, RBAC, Snapshot, Table},
};

pub static EXECUTORS: Table<Executor> = Table::namespaced(GROUP, "Executor", "executors");
/// The same objects, read for what the operator has published.
pub static PUBLISHED: Table<PublishedExecutor> = Table::namespaced(GROUP, "Executor", "executors");

pub fn inputs(authority: Authority) -> Inputs {
    let inputs = Inputs::from([
        Input::new(Place::Own, [EXECUTORS.kind()]),
        Input::access(authority, Place::Anywhere).when(has_executors),
    ]);
    match authority {
        Authority::Cache => inputs.and([Input::new(Place::Own, [PUBLISHED.kind()])]),
        // The escalation check reads roles itself.
        Authority::LocalRbac | Authority::ApiServer => inputs
            .and([Input::new(Place::Anywhere, RBAC).when(hands_out_rights)])
            .and(Inputs::resources_named_by(&EXECUTORS)),
    }
}

fn has_executors(snapshot: &Snapshot, namespace: &str) -> bool {
    snapshot.within(&EXECUTORS, namespace).next().is_some()
}

fn hands_out_rights(snapshot: &Snapshot, namespace: &str) -> bool {
    snapshot
        .within(&EXECUTORS, namespace)
        .any(|(_, executor)| executor.hands_out_rights())
}

/// The operator takes the counts from the statuses that it has published. So a slow Executor holds
/// up no namespace, and a restart changes nothing.
pub fn summaries(context: Context<'_>, namespace: &str) -> Vec<ExecutorSummary> {
    let Context {
        snapshot,
        oracle,
        authority,
        ..
    } = context;
    let allowance = Allowance::of(snapshot, namespace);
    let mut summaries = Vec::new();
    for (key, executor) in snapshot.within(&EXECUTORS, namespace) {
        let checked = match authority {
            Authority::Cache => snapshot
                .get(&PUBLISHED, key)
                .and_then(|published| published.summary.clone()),
            Authority::LocalRbac | Authority::ApiServer => {
                let status = allowance
                    .refusal(key, executor)
                    .unwrap_or_else(|| executor.check(snapshot, &**oracle));
                Some(stored::summary(
                    key,
                    &executor.service_account_name,
                    &status,
                ))
            }
        };
        let not_yet = || {
            stored::summary(
                key,
                &executor.service_account_name,
                &ExecutorStatus::default(),
            )
        };
        summaries.push(checked.unwrap_or_else(not_yet));
    }
    summaries
}
