//! Finds the schemas that a policy's expressions are checked against: the CRDs among the files, then
//! the cluster's OpenAPI, then the kinds that are built in.

use std::collections::{BTreeMap, BTreeSet};

use super::{Cluster, Definitions};
use crate::{
    catalog::Catalog,
    finding::{Finding, Findings, Node},
    manifest::Manifest,
    policy::admission::lint::{
        self,
        types::{self, Matched},
    },
    schema::{Document, GroupVersion, Shape},
};

fn group_version((resource, version): Matched<'_>) -> GroupVersion {
    GroupVersion {
        group: resource.group.clone(),
        version: version.into(),
    }
}

/// The OpenAPI documents that lint reads for these manifests, of the kinds that the cluster serves.
pub fn wanted_schemas(manifests: &[Manifest], catalog: &Catalog) -> BTreeSet<GroupVersion> {
    let objects = manifests.iter().map(|own| &own.value);
    let mut wanted = lint::wanted_schemas(objects.clone(), catalog);
    wanted.extend(
        objects
            .flat_map(|own| types::typed_kinds(&Node::root(own), catalog))
            .map(group_version),
    );
    wanted
}

pub fn check(
    manifest: &Manifest,
    definitions: &Definitions<'_>,
    catalog: &Catalog,
    cluster: Option<Cluster<'_>>,
) -> Vec<Finding> {
    let root = Node::root(&manifest.value);
    let name_of = |kind: Matched<'_>| (group_version(kind).to_string(), kind.0.kind.clone());
    let defined: BTreeMap<_, Document> =
        (types::typed_kinds(&root, catalog).into_iter().map(name_of))
            .filter_map(|(api_version, kind)| {
                let document = definitions
                    .of_kind(&api_version, &kind, catalog)?
                    .to_document(&kind);
                Some(((api_version, kind), document))
            })
            .collect();
    let mut findings = Findings::about(manifest.object());
    types::check(&mut findings, &root, catalog, |matched| {
        let name = name_of(matched);
        let published = || {
            cluster?
                .schemas?
                .get(&group_version(matched))
                .ok()?
                .shape_of(matched.0)
        };
        let in_crd = defined.get(&name).and_then(|own| own.shape_named(&name.1));
        in_crd
            .or_else(published)
            .or_else(|| Shape::built_in(&name.0, &name.1))
    });
    findings.finish()
}
