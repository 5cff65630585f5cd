//! The CRDs that objects are checked against: those among the files, then the cluster's, then ours.

use std::{collections::BTreeMap, sync::LazyLock};

use serde_json::{Value, json};

use crate::{
    base::{Name, split_api_version},
    catalog::{Catalog, Resource},
    crd,
    manifest::Manifest,
    schema::{Definition, GroupVersion},
};

#[derive(Clone, Default)]
pub struct Definitions<'a> {
    /// By group and kind.
    crds: BTreeMap<(Name, Name), &'a Value>,
    /// A cluster's OpenAPI documents.
    published: BTreeMap<&'a GroupVersion, &'a Value>,
}

impl<'a> Definitions<'a> {
    /// Of two CRDs for one kind, the later counts.
    pub fn add_crds(&mut self, crds: impl IntoIterator<Item = &'a Value>) {
        for crd in crds {
            if let Some(resource) = Resource::defined_by(crd) {
                self.crds.insert((resource.group, resource.kind), crd);
            }
        }
    }

    pub fn add_published(&mut self, documents: &'a BTreeMap<GroupVersion, Value>) {
        self.published.extend(documents);
    }

    /// The documents that a cluster must be asked for.
    pub fn wanted(&self, manifests: &[Manifest], catalog: &Catalog) -> Vec<GroupVersion> {
        let built_in = Catalog::built_in();
        let is_custom = |manifest: &&Manifest| {
            let group = manifest.group();
            built_in.resources.iter().all(|own| own.group != group)
                && catalog
                    .of_manifest(manifest.api_version(), manifest.kind())
                    .is_ok()
                && !self
                    .crds
                    .contains_key(&(group.into(), manifest.kind().into()))
        };
        manifests
            .iter()
            .filter(is_custom)
            .map(|manifest| group_version(manifest.api_version()))
            .collect()
    }

    pub fn of(&self, manifest: &Manifest, catalog: &Catalog) -> Option<Definition<'a>> {
        self.of_kind(manifest.api_version(), manifest.kind(), catalog)
    }

    pub fn of_kind(
        &self,
        api_version: &str,
        kind: &str,
        catalog: &Catalog,
    ) -> Option<Definition<'a>> {
        static OURS: LazyLock<Vec<Value>> =
            LazyLock::new(|| crd::definitions().map(|own| json!(own)).into());
        let (group, version) = split_api_version(api_version);
        if let Some(crd) = self.crds.get(&(group.into(), kind.into())) {
            return Definition::in_crd(crd, version);
        }
        self.as_published(api_version, kind, catalog).or_else(|| {
            let mut ours = OURS.iter().filter(|_| group == crd::GROUP);
            let crd = ours.find(|own| own["spec"]["names"]["kind"] == kind)?;
            Definition::in_crd(crd, version)
        })
    }

    fn as_published(
        &self,
        api_version: &str,
        kind: &str,
        catalog: &Catalog,
    ) -> Option<Definition<'a>> {
        let (group, _) = split_api_version(api_version);
        let document = self.published.get(&group_version(api_version))?;
        let mut schemas = document["components"]["schemas"].as_object()?.values();
        let schema = schemas.find(|schema| {
            let tag = &schema["x-kubernetes-group-version-kind"][0];
            tag["kind"] == kind && tag["group"] == group
        })?;
        // An aggregated API refers to other schemas, where a CRD's is whole. It validates in code.
        let spec = &schema["properties"]["spec"];
        if spec.get("$ref").is_some() || spec["allOf"][0].get("$ref").is_some() {
            return None;
        }
        let resource = catalog.by_kind(group, kind)?;
        let has_status = resource.subresources.iter().any(|own| own == "status");
        Some(Definition::published(schema, has_status))
    }
}

fn group_version(api_version: &str) -> GroupVersion {
    let (group, version) = split_api_version(api_version);
    GroupVersion {
        group: group.into(),
        version: version.into(),
    }
}
