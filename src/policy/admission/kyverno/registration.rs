//! Whether the API server sends Kyverno any request. If not, its policies are only stored.

use super::{CEL_POLICIES, POLICIES, policy_kinds};
use crate::{
    base::Key,
    finding::{Finding, Rule},
    policy::{
        Context, Finder, LooksAt,
        admission::webhooks::{self, Registered},
        holds_cluster_findings,
    },
    snapshot::{Input, Inputs, Kind, Place, Scope, Snapshot},
};

pub const NOT_REGISTERED: &str = "Kyverno's webhooks are not registered";

pub static FINDER: Finder = Finder {
    looks_at: LooksAt::StoredObject,
    inputs: |_| {
        Inputs::from([
            Input::new(Place::Anywhere, policy_kinds()),
            Input::new(Place::Anywhere, webhooks::KINDS)
                .when(|snapshot, _| has_policies(snapshot, &Scope::All)),
        ])
        .when(|snapshot, namespace| {
            snapshot.catalog.is_live() && holds_cluster_findings(snapshot, namespace)
        })
    },
    find,
};

/// Files rarely hold the webhooks, since Kyverno writes them itself.
pub(super) fn inputs() -> Inputs {
    Inputs::from([Input::new(Place::Anywhere, webhooks::KINDS)]).when(|snapshot, namespace| {
        snapshot.catalog.is_live() && has_policies(snapshot, &Scope::of(namespace))
    })
}

/// Whether it is one through which Kyverno's policies see requests. Others guard the policies.
fn serves_policies(registered: &Registered<'_>) -> bool {
    let names = ["validate.kyverno.svc", "mutate.kyverno.svc"];
    registered.configuration.starts_with("kyverno-resource-")
        || names
            .iter()
            .any(|name| registered.webhook.name.contains(name))
}

/// Whether the policies that we have say all that this webhook does.
pub fn stands_for_policies(snapshot: &Snapshot, registered: &Registered<'_>) -> bool {
    serves_policies(registered) && has_policies(snapshot, &Scope::All)
}

pub(super) fn is_missing(snapshot: &Snapshot) -> bool {
    snapshot.catalog.is_live()
        && snapshot.gaps(&webhooks::KINDS, &Scope::All).is_empty()
        && !webhooks::registered(snapshot).any(|own| serves_policies(&own))
}

/// Whether there are policies that wait for requests in vain.
pub fn is_idle(snapshot: &Snapshot) -> bool {
    has_policies(snapshot, &Scope::All) && is_missing(snapshot)
}

/// The same, of those that can apply in the namespace.
pub fn is_idle_in(snapshot: &Snapshot, namespace: &str) -> bool {
    has_policies(snapshot, &Scope::of(namespace)) && is_missing(snapshot)
}

/// Only of those that need a webhook.
fn has_policies(snapshot: &Snapshot, scope: &Scope) -> bool {
    let mut older = POLICIES
        .into_iter()
        .flat_map(|table| snapshot.in_scope(table, scope));
    let at_admission = |kind: Kind| !kind.name().ends_with("DeletingPolicy");
    let tables = CEL_POLICIES
        .iter()
        .filter(|table| at_admission(table.kind()));
    let mut newer = tables.flat_map(|table| snapshot.in_scope(table, scope));
    older.any(|own| own.spec.admission != Some(false) && !own.generated)
        || newer.any(|own| own.admission && !own.generated && !own.off_cluster)
}

fn find(Context { snapshot, .. }: Context<'_>, namespace: &str) -> Vec<Finding> {
    if !holds_cluster_findings(snapshot, namespace) || !is_idle(snapshot) {
        return Vec::new();
    }
    let missing = Key::cluster("kyverno-resource-validating-webhook-cfg");
    vec![Finding::new(
        Rule::KyvernoNotRegistered,
        webhooks::VALIDATING.kind().object(&missing),
        format!("{NOT_REGISTERED}, so none of its policies is enforced"),
    )]
}
