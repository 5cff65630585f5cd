//! AuthorizationPolicies and RequestAuthentications. They add up, so there is no winner.

use super::{
    AUTHORIZATION_POLICIES, REQUEST_AUTHENTICATIONS, Resolver,
    resolver::{self, is_discovered, root_namespace},
};
use crate::{
    base::Key,
    crd::effective_policy::Attached,
    finding::ObjectRef,
    model::{core::Namespace, istio::Attachable},
    snapshot::{Input, Inputs, Kind, Place, Snapshot, Table},
};

pub static ATTACHABLE: [&Table<Attachable>; 2] =
    [&AUTHORIZATION_POLICIES, &REQUEST_AUTHENTICATIONS];

pub fn attached_inputs() -> Inputs {
    let kinds = ATTACHABLE.map(Table::kind);
    resolver::inputs().and([
        Input::new(Place::Own, kinds),
        Input::new(Place::Root(root_namespace), kinds),
    ])
}

pub fn attached(snapshot: &Snapshot, namespace: &Namespace) -> Vec<(ObjectRef, Attached)> {
    if !is_discovered(snapshot, &namespace.name) {
        return Vec::new();
    }
    let resolver = Resolver::new(snapshot, namespace);
    let inherits = !resolver.is_root() && is_discovered(snapshot, resolver.root);
    let mut attached = Vec::new();
    for table in ATTACHABLE {
        let inherited = snapshot
            .within(table, resolver.root)
            .filter(|(_, policy)| inherits && reaches_out(policy));
        for (key, policy) in inherited.chain(snapshot.within(table, &namespace.name)) {
            if policy
                .revision
                .as_ref()
                .is_none_or(|revision| *revision == resolver.revision)
            {
                attached.push((table.kind().object(key), entry(table.kind(), key, policy)));
            }
        }
    }
    attached
}

/// A target is in its policy's own namespace, except the class of all waypoints.
fn reaches_out(policy: &Attachable) -> bool {
    policy.targets.is_empty()
        || policy
            .targets
            .iter()
            .any(|target| target.kind == "GatewayClass")
}

fn entry(kind: Kind, key: &Key, policy: &Attachable) -> Attached {
    let authorizes = kind == AUTHORIZATION_POLICIES.kind();
    Attached {
        kind: kind.name().into(),
        policy: key.to_string(),
        action: authorizes.then(|| policy.action.clone().unwrap_or_else(|| "ALLOW".into())),
        selector: policy.selector.clone(),
        targets: policy
            .targets
            .iter()
            .map(|target| format!("{}/{}", target.kind, target.name))
            .collect(),
        dry_run: authorizes && policy.dry_run,
    }
}
