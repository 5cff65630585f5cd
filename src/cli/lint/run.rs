//! Lints each part of the input, alone or against a cluster.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use rayon::prelude::*;
use serde_json::Value;

use crate::{
    catalog::{Catalog, Resource, is_definition},
    cli::load::{asking, fetching},
    effective::withheld_of_traffic,
    finding::{Finding, Rule},
    manifest::Files,
    model::Settings,
    policy::Context,
    policy::mesh::INJECTORS,
    report::{
        lint::{self, Among, Arriving, Definitions, Found, Linted},
        status,
    },
    schema::GroupVersion,
    snapshot::{Authority, Kind, NAMESPACES, RBAC, Scope, Snapshot},
    source::{Loader, files::Part, kinds},
};

pub struct Run<'a> {
    /// Those of every part, since a repository often installs them apart from what uses them.
    crds: Vec<Value>,
    namespace: &'a str,
    ignored: &'a [Rule],
}

impl<'a> Run<'a> {
    pub fn new(parts: &[Part], namespace: &'a str, ignored: &'a [Rule]) -> Self {
        let manifests = parts.iter().flat_map(|part| &part.files.manifests);
        let crds = manifests
            .map(|manifest| &manifest.value)
            .filter(|own| is_definition(own));
        Self {
            crds: crds.cloned().collect(),
            namespace,
            ignored,
        }
    }

    fn place(&self, files: &mut Files, catalog: &Arc<Catalog>) -> Arc<Catalog> {
        let catalog = catalog.with(self.crds.iter().filter_map(Resource::defined_by));
        let catalog = files.place(&catalog, self.namespace);
        files.set_aside_unserved(&catalog);
        catalog
    }

    /// A part's own CRDs come before those of others.
    fn definitions<'f>(&'f self, files: &'f Files) -> Definitions<'f> {
        let mut definitions = Definitions::default();
        definitions.add_crds(&self.crds);
        definitions.add_crds(files.manifests.iter().map(|manifest| &manifest.value));
        definitions
    }

    pub fn alone(&self, settings: &Settings, parts: &mut [Part], linted: &mut Linted) {
        for Part { files, sources } in parts {
            let catalog = self.place(files, &kinds::offline_catalog());
            let definitions = self.definitions(files);
            let manifests = files.manifests.par_iter();
            let alone = manifests
                .map(|manifest| lint::check_manifest(manifest, &definitions, &catalog, None))
                .collect();
            let mut snapshot = Snapshot::new(settings.clone(), catalog);
            snapshot.load(&files.manifests, status::kinds(Authority::LocalRbac));
            let in_context = in_context(snapshot, files, Among::Files);
            linted.add(
                files,
                sources.as_ref(),
                Found { alone, in_context },
                self.ignored,
            );
        }
    }

    pub async fn against_cluster(
        &self,
        mut loader: Loader,
        parts: &mut [Part],
        linted: &mut Linted,
    ) -> Result<()> {
        let mut published = BTreeMap::new();
        for Part { files, sources } in parts {
            let catalog = self.place(files, &loader.snapshot.catalog);
            fetching(read_inputs(&mut loader, files, linted)).await;
            let snapshot = &loader.snapshot;
            let wanted = lint::wanted_schemas(&files.manifests, &snapshot.catalog);
            let schemas = fetching(loader.schemas(wanted)).await;
            linted
                .gaps
                .extend(schemas.iter().flat_map(|schemas| schemas.gaps().cloned()));
            let wanted = self
                .definitions(files)
                .wanted(&files.manifests, &snapshot.catalog);
            fetching(read_published(&loader, wanted, &mut published, linted)).await;

            let mut after = snapshot.clone();
            after.propose(
                snapshot,
                &files.manifests,
                status::kinds(Authority::LocalRbac),
            );
            let mut definitions = self.definitions(files);
            definitions.add_published(&published);
            let alone = asking(loader.evaluate(None, |server| {
                let cluster = lint::Cluster {
                    snapshot: &after,
                    oracle: &Arriving {
                        server: &**server,
                        before: &snapshot.rbac,
                        after: &after.rbac,
                    },
                    schemas: schemas.as_ref(),
                };
                let manifests = files.manifests.iter();
                manifests
                    .map(|own| lint::check_manifest(own, &definitions, &catalog, Some(cluster)))
                    .collect()
            }))
            .await?;
            let in_context = in_context(after, files, Among::Cluster);
            linted.add(
                files,
                sources.as_ref(),
                Found { alone, in_context },
                self.ignored,
            );
        }
        Ok(())
    }
}

async fn read_inputs(loader: &mut Loader, files: &Files, linted: &mut Linted) {
    let mut kinds = lint::inputs(&loader.snapshot, &files.manifests).kinds();
    let mut wanted = kinds.clone();
    // What the files' bindings grant depends on the cluster's roles. The server still answers
    // without them, so a refusal is no gap.
    let has_any = |kinds: &[Kind]| {
        let mut manifests = files.manifests.iter();
        manifests.any(|own| !loader.snapshot.tables_of(own, kinds).is_empty())
    };
    if has_any(&RBAC) && !kinds.is_empty() {
        wanted.extend(RBAC);
    }
    // Nor is it one if a selector cannot be tried out, which could only give a warning.
    if has_any(&lint::selectors::kinds()) {
        wanted.push(NAMESPACES.kind());
    }
    loader
        .need(|_| wanted.iter().map(|&kind| (kind, Scope::All)).collect())
        .await;
    // What is found beside workloads and their revisions is a warning at most.
    let snapshot = &loader.snapshot;
    kinds.retain(|&kind| kind != INJECTORS.kind());
    linted
        .gaps
        .extend(&snapshot.unlisted(&kinds) - &withheld_of_traffic(snapshot));
}

async fn read_published(
    loader: &Loader,
    wanted: Vec<GroupVersion>,
    published: &mut BTreeMap<GroupVersion, Value>,
    linted: &mut Linted,
) {
    let missing: Vec<_> = wanted
        .into_iter()
        .filter(|own| !published.contains_key(own))
        .collect();
    for (group_version, document) in loader.whole_schemas(missing).await {
        match document {
            Ok(document) => _ = published.insert(group_version, document),
            Err(gap) => _ = linted.gaps.insert(gap),
        }
    }
}

fn in_context(snapshot: Snapshot, files: &Files, among: Among) -> Vec<Finding> {
    let oracle = snapshot.rbac.to_oracle();
    let context = Context::local(&snapshot, &oracle, Timestamp::now());
    let findings = lint::in_context(context, &files.manifests, among);
    // As with the files, there is no time to spend on freeing it.
    std::mem::forget(snapshot);
    findings
}
