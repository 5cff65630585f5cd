//! AuthorizationPolicies and RequestAuthentications. They add up, so there is no winner.

use super::Resolver;
use crate::{
    crd::effective_policy::Attached,
    model::{core::Namespace, istio::Attachable},
    snapshot::{Kind, Snapshot},
};

pub fn attached(snapshot: &Snapshot, namespace: &Namespace) -> Vec<Attached> {
    let resolver = Resolver::new(snapshot);
    if !resolver.discovers(&namespace.name) {
        return Vec::new();
    }
    let inherits = namespace.name != resolver.root && resolver.discovers(resolver.root);
    let mut found = Vec::new();
    for kind in [Kind::AuthorizationPolicy, Kind::RequestAuthentication] {
        // A target is in its policy's own namespace, except the class of all waypoints.
        let reaches_out =
            |it: &Attachable| it.targets.is_empty() || it.targets.iter().any(|it| it.kind == "GatewayClass");
        let inherited =
            snapshot.within::<Attachable>(kind, resolver.root).filter(|(_, it)| inherits && reaches_out(it));
        let policies = inherited.chain(snapshot.within(kind, &namespace.name));
        found.extend(policies.filter(|(_, it)| resolver.serves(namespace, it.revision.as_deref())).map(|(key, it)| {
            let authorizes = kind == Kind::AuthorizationPolicy;
            Attached {
                kind: kind.name().into(),
                policy: key.to_string(),
                action: authorizes.then(|| it.action.clone().unwrap_or_else(|| "ALLOW".into())),
                selector: it.selector.clone(),
                targets: it.targets.iter().map(|target| format!("{}/{}", target.kind, target.name)).collect(),
                dry_run: authorizes && it.dry_run,
            }
        }));
    }
    found
}
