//! What must be read from a cluster to judge the edits.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    exposure, marks,
    others::is_token,
    params::{self, Params},
    selections,
    workloads::{self, Pod},
};
use crate::{
    base::Name,
    catalog::is_definition,
    report::diff::objects::{Family, Id, Sides},
    snapshot::Snapshot,
};

/// Tells the objects whose stored version must be read. Any other is of no concern, so comparing it
/// with a cluster takes no right to get it.
pub fn may_be_read(sides: &Sides<'_>, snapshot: &Snapshot) -> impl Fn(&Id, &Value) -> bool + use<> {
    let params = Params::new(sides, &snapshot.settings);
    move |id, object| {
        id.family() != Family::Other
            || Pod::of(id, object).is_some()
            || params.may_read(id)
            || marks::has_cloud_identity(object)
            || exposure::may_expose(id, object)
            || is_token(id, object)
            || is_definition(object)
    }
}

/// Tells, by group and kind, which other objects the edits are judged by. `is_stored_known` is false
/// while the stored versions of the edited ones have yet to be read.
pub fn wants_neighbours(
    sides: &Sides<'_>,
    touched: &[Id],
    is_stored_known: bool,
) -> impl Fn(&str, &str) -> bool + use<> {
    let has = |family: Family| touched.iter().any(|id| id.family() == family);
    let (readers, exceptions) = (has(Family::Other), has(Family::Admission));
    let selectors = is_stored_known && sides.edits().any(marks::are_changed);
    let accounts = is_stored_known && wants_rbac(sides);
    let traffic = touched.iter().filter(|id| id.family() == Family::Traffic);
    let siblings: BTreeSet<Name> = traffic.map(|id| id.kind.clone()).collect();
    move |group, kind| match Family::of(group, kind) {
        Family::Admission if readers && params::can_read(group, kind) => true,
        Family::Admission if exceptions && kind.ends_with("Binding") => true,
        Family::Exception if exceptions => true,
        Family::Traffic if accounts || siblings.contains(kind) => true,
        Family::Other => accounts && group.is_empty() && kind == "ServiceAccount",
        Family::Installer => readers && params::can_read(group, kind),
        Family::Namespace => false,
        _ => selectors && selections::can_select(group, kind),
    }
}

/// Whether a workload comes to run as another service account.
pub fn wants_rbac(sides: &Sides<'_>) -> bool {
    sides.edits().any(workloads::changes_account)
}
