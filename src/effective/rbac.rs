//! The findings about roles and bindings.
//!
//! They are no section. They report what the objects in sight show, so they have no gaps, and no
//! guardrail reads them, so they make the webhook refuse nothing.

use crate::{
    catalog::Catalog,
    finding::Finding,
    policy::grants,
    routes,
    snapshot::{Authority, Inputs, Place, Snapshot},
};

pub fn findings(snapshot: &Snapshot, namespace: &str) -> Vec<Finding> {
    // With the cluster's own catalog, each new CRD would have every role looked at again.
    let mut found = grants::findings(snapshot, &Catalog::built_in(), namespace);
    found.extend(routes::findings::in_namespace(snapshot, namespace));
    found
}

pub fn inputs(authority: Authority) -> Inputs {
    match authority {
        // A command about one namespace does not list the whole cluster for them.
        Authority::ApiServer => [grants::input(Place::Own)].into(),
        Authority::LocalRbac | Authority::Cache => {
            [grants::input(Place::Anywhere), routes::findings::input()].into()
        }
    }
}
