//! The rights that are only half of a way.

use std::collections::BTreeSet;

use crate::{
    rbac::{Objects, Power},
    routes::Goal,
};

fn writes_rbac(power: &Power) -> bool {
    use {Objects::*, Power::*};
    matches!(
        power,
        Create(objects) | Edit(objects) | Delete(objects) | DeleteAll(objects)
            if matches!(objects, Roles | ClusterRoles | RoleBindings | ClusterRoleBindings)
    )
}

/// Whether these powers lead nowhere without a further one. In doubt they do lead somewhere.
pub fn are_only_halves(powers: &BTreeSet<Power>, goal: &Goal) -> bool {
    use {Objects::*, Power::*};
    powers.iter().all(|power| match power {
        ReadSecrets | PatchSecrets | Delete(Secrets) | DeleteAll(Secrets) => {
            !goal.reads_secrets() && !powers.contains(&Create(Secrets))
        }
        Bind(_) | Escalate(_) => !powers.iter().any(writes_rbac),
        Create(objects) | Edit(objects) => {
            writes_rbac(power)
                || matches!(
                    objects,
                    Secrets | Namespaces | Volumes | SigningRequests | Projects
                )
        }
        UpdateApprovals => true,
        _ => writes_rbac(power),
    })
}
