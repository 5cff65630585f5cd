//! The rights that syncs have, when the roles that give them are synced too.

use crate::{base::Truth, policy::executor::Executor, rbac::Rbac, snapshot::Snapshot};

/// The snapshot has every role and binding of a repository, but no sync can give its own account
/// the right to make it. So those of each sync count only once it passes without them, and until
/// then stand as they do in `earlier`.
pub fn rbac_at_sync<'a>(
    snapshot: &Snapshot,
    earlier: &Rbac,
    syncs: impl Iterator<Item = &'a Executor>,
) -> Rbac {
    let mut waiting = Vec::from_iter(syncs.filter(|own| own.rbac_writes().next().is_some()));
    let mut world = snapshot.clone();
    for write in waiting.iter().flat_map(|own| own.rbac_writes()) {
        world.rbac.restore(write, earlier);
    }
    loop {
        world.rbac.aggregate();
        let may_pass =
            |own: &mut &Executor| own.check(&world, &world.rbac).authorized() != Truth::No;
        let passing: Vec<&Executor> = waiting.extract_if(.., may_pass).collect();
        if passing.is_empty() {
            return world.rbac;
        }
        for write in passing.iter().flat_map(|own| own.rbac_writes()) {
            world.rbac.restore(write, &snapshot.rbac);
        }
    }
}
