//! Turns an Executor's spec into the actions that its real requests would be authorized as.

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::escalation::Compared;
use crate::{
    base::{Key, Memo, Name, field, json::drop_nulls, names::is_dns_subdomain, split_api_version},
    catalog::{Catalog, Redefined, Resource, is_definition},
    crd::executor::{Check, ExecutorSpec, Need, Orphan},
    rbac::{self, Action, Identity, RbacWrite, Topic},
};

const APPLY_VERBS: [&str; 4] = ["get", "create", "update", "patch"];

/// What a service account must be able to do.
#[derive(Debug, PartialEq)]
pub struct Requirements {
    pub who: Identity,
    /// How many checks it takes, if none is repeated, apart from the escalation check.
    pub(super) checks: usize,
    namespace: Name,
    needs: Box<[Need]>,
    objects: Box<[Applied]>,
    /// The kinds that CRDs among the manifests bring along.
    defines: Vec<Resource>,
    prune: bool,
    orphans: BTreeSet<Orphan>,
    require_namespaces: bool,
    pub(super) compared: Memo<Compared>,
}

#[derive(Debug, PartialEq)]
struct Applied {
    api_version: Name,
    kind: Name,
    key: Key,
    rbac_write: Option<Box<RbacWrite>>,
}

#[derive(Default)]
pub(super) struct Actions {
    pub known: BTreeSet<Action>,
    /// The checks that cannot be put as an action.
    pub unknown: Vec<Check>,
}

/// The part of a manifest that an Executor reads. No other object's body, a Secret's above all, is
/// kept.
pub fn identity_of(manifest: &Value) -> Result<Value> {
    let Key { namespace, name } = Key::of(manifest);
    let api_version: Name = field(manifest, "apiVersion")?;
    let kind: Name = field(manifest, "kind")?;
    ensure!(
        !api_version.is_empty() && !kind.is_empty() && !name.is_empty(),
        "give apiVersion, kind and metadata.name"
    );
    let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
    let mut kept = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}});
    if split_api_version(&api_version).0 == rbac::GROUP {
        for body in ["rules", "aggregationRule", "roleRef", "subjects"] {
            kept[body] = manifest[body].clone();
        }
    } else if is_definition(manifest) {
        let spec = &manifest["spec"];
        let names = json!({"kind": spec["names"]["kind"], "plural": spec["names"]["plural"]});
        kept["spec"] = json!({"group": spec["group"], "scope": spec["scope"], "names": names});
    }
    drop_nulls(&mut kept);
    Ok(kept)
}

impl Applied {
    fn read(manifest: &Value, default_namespace: &str) -> Result<Self> {
        let key = Key::of(&identity_of(manifest)?);
        let namespace = if key.is_cluster() {
            default_namespace
        } else {
            &key.namespace
        };
        Ok(Self {
            api_version: field(manifest, "apiVersion")?,
            kind: field(manifest, "kind")?,
            rbac_write: RbacWrite::of(manifest, namespace)?.map(Box::new),
            key,
        })
    }
}

impl Requirements {
    pub fn new(namespace: &Name, spec: ExecutorSpec) -> Result<Self> {
        let account = &spec.service_account_name;
        ensure!(
            is_dns_subdomain(account),
            "spec.serviceAccountName: give the name of a service account"
        );
        for (index, need) in spec.needs.iter().enumerate() {
            if [&need.kind, &need.resource, &need.path]
                .into_iter()
                .flatten()
                .count()
                != 1
                || need.verbs.is_empty()
            {
                bail!(
                    "spec.needs[{index}]: give verbs, and exactly one of kind, resource and path"
                );
            }
        }
        let mut objects = Vec::new();
        for (index, manifest) in spec.manifests.iter().enumerate() {
            objects.push(
                Applied::read(manifest, namespace)
                    .with_context(|| format!("spec.manifests[{index}]"))?,
            );
        }
        let of_needs: usize = spec.needs.iter().map(|need| need.verbs.len()).sum();
        Ok(Self {
            who: Identity::service_account(namespace, account),
            checks: of_needs + objects.len() * (APPLY_VERBS.len() + usize::from(spec.prune)),
            namespace: namespace.clone(),
            objects: objects.into(),
            defines: spec
                .manifests
                .iter()
                .filter_map(Resource::defined_by)
                .collect(),
            needs: spec.needs.into(),
            prune: spec.prune,
            orphans: spec.orphans.into_iter().collect(),
            require_namespaces: spec.require_namespaces,
            compared: Memo::default(),
        })
    }

    pub(super) fn rbac_writes(&self) -> impl Iterator<Item = &RbacWrite> {
        self.objects
            .iter()
            .filter_map(|object| object.rbac_write.as_deref())
    }

    /// Whether the result also rests on roles that are not bound to the account.
    pub fn hands_out_rights(&self) -> bool {
        self.rbac_writes().next().is_some()
    }

    /// Every part of RBAC that a check of it can read, told without making one.
    pub fn topics(&self) -> BTreeSet<Topic> {
        let of_needs = self.needs.iter().map(|need| or_empty(&need.namespace));
        let of_objects = self.objects.iter().map(|object| &*object.key.namespace);
        let namespaces = of_needs.chain(of_objects).chain([&*self.namespace]);
        let asked = namespaces.flat_map(|namespace| Topic::rights(&self.who, namespace));
        asked.chain(self.escalation_topics()).collect()
    }

    /// Whether its [actions](Self::actions) may be others under this new catalog. What is said of
    /// an unknown kind depends on all the known ones.
    pub(super) fn is_redefined(&self, redefined: &Redefined, catalog: &Catalog) -> bool {
        let is_in_doubt = |found: Result<&Resource, _>| {
            found
                .ok()
                .is_none_or(|resource| redefined.concerns(resource))
        };
        let of_need = |need: &Need| match &need.kind {
            Some(kind) => is_in_doubt(catalog.resolve(kind)),
            None => redefined.includes(or_empty(&need.resource)),
        };
        let of_object =
            |own: &Applied| is_in_doubt(catalog.of_manifest(&own.api_version, &own.kind));
        self.needs.iter().any(of_need) || self.objects.iter().any(of_object)
    }

    /// Every action that the job takes.
    pub(super) fn actions(&self, catalog: &Arc<Catalog>) -> Actions {
        let catalog = catalog.with(self.defines.iter().cloned());
        let mut actions = Actions::default();
        for need in &self.needs {
            actions.add_need(need, &catalog);
        }
        for object in &self.objects {
            match self.place(object, &catalog) {
                Ok((resource, key)) => {
                    let verbs = self.verbs(self.is_orphan(resource, &key));
                    actions
                        .known
                        .extend(verbs.map(|verb| resource.action(verb, "", &key)));
                }
                Err(why) => {
                    let kind = format!("{}/{}", object.api_version, object.kind);
                    actions.add_unknown(self.verbs(false), &kind, &object.key, &why.to_string());
                }
            }
        }
        actions
    }

    /// The object's resource, and the key that it would be stored under.
    fn place<'c>(&self, object: &Applied, catalog: &'c Catalog) -> Result<(&'c Resource, Key)> {
        let resource = catalog.of_manifest(&object.api_version, &object.kind)?;
        let mut key = object.key.clone();
        if !resource.namespaced {
            key.namespace = Name::default();
        } else if key.is_cluster() {
            ensure!(!self.require_namespaces, "the manifest has no namespace");
            key.namespace = self.namespace.clone();
        }
        Ok((resource, key))
    }

    fn is_orphan(&self, resource: &Resource, key: &Key) -> bool {
        self.orphans.contains(&Orphan {
            group: resource.group.clone(),
            resource: resource.plural.clone(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
        })
    }

    fn verbs(&self, is_orphan: bool) -> impl Iterator<Item = &'static str> {
        APPLY_VERBS
            .into_iter()
            .chain((self.prune && !is_orphan).then_some("delete"))
    }
}

impl Actions {
    fn add_need(&mut self, need: &Need, catalog: &Catalog) {
        let verbs = need.verbs.iter().map(Name::as_str);
        if let Some(path) = &need.path {
            return self
                .known
                .extend(verbs.map(|verb| Action::path(verb, path)));
        }
        let key = Key::new(or_empty(&need.namespace), or_empty(&need.name));
        let resource = match &need.kind {
            None => catalog.of_rule(or_empty(&need.group), or_empty(&need.resource)),
            Some(kind) => match catalog.resolve(kind) {
                Ok(resource) => Cow::Borrowed(resource),
                Err(why) => return self.add_unknown(verbs, kind, &key, &why.to_string()),
            },
        };
        self.known
            .extend(verbs.map(|verb| resource.action(verb, or_empty(&need.subresource), &key)));
    }

    fn add_unknown<'v>(
        &mut self,
        verbs: impl Iterator<Item = &'v str>,
        kind: &str,
        key: &Key,
        reason: &str,
    ) {
        self.unknown.extend(verbs.map(|verb| Check {
            verb: verb.into(),
            kind: kind.into(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            reason: reason.into(),
            ..Check::default()
        }));
    }
}

fn or_empty(field: &Option<Name>) -> &str {
    field.as_deref().unwrap_or_default()
}
