//! Turns an Executor's spec into the actions that its real requests would be authorized as.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    applied::Applied,
    deployer::{Deployer, Placed, Request},
    escalation::Compared,
    id,
};
use crate::{
    base::{Key, Memo, Name, names::is_dns_subdomain},
    catalog::{Catalog, Redefined, Resource},
    crd::{
        executor::{Check, ExecutorSpec, Need, Orphan},
        method::Method,
    },
    rbac::{Action, Identity, Topic},
};

/// Those of an object that is pruned.
const MOST_VERBS: usize = 5;

/// What a service account must be able to do.
#[derive(Debug, PartialEq)]
pub struct Requirements {
    pub who: Identity,
    pub deployer: Deployer,
    /// How many checks it takes, if none is repeated, apart from the escalation check.
    pub(super) checks: usize,
    pub(super) namespace: Name,
    pub(super) objects: Box<[Applied]>,
    needs: Box<[Need]>,
    /// The kinds that CRDs among the manifests bring along.
    defines: Vec<Resource>,
    orphans: BTreeSet<Orphan>,
    require_namespaces: bool,
    unknowns: Box<[String]>,
    pub(super) compared: Memo<Compared>,
}

#[derive(Default)]
pub(super) struct Actions {
    /// Each with what fails without it.
    pub known: BTreeMap<Action, Name>,
    /// The checks that cannot be put as an action.
    pub unknown: Vec<Check>,
    /// Those of kinds whose CRDs are not among the files, each with the action on every resource of
    /// the group that would allow it all the same.
    pub undefined: Vec<(Action, Check)>,
}

impl Requirements {
    pub fn new(namespace: &Name, spec: ExecutorSpec) -> Result<Self> {
        let account = &spec.service_account_name;
        ensure!(
            is_dns_subdomain(account),
            "spec.serviceAccountName: give the name of a service account"
        );
        ensure!(
            spec.method.is_some() || spec.options.is_default(),
            "spec.options: give spec.method too"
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
                Applied::read(manifest, spec.method, namespace)
                    .with_context(|| format!("spec.manifests[{index}]"))?,
            );
        }
        let classes = id::share(objects.iter_mut().map(|own| &mut own.id));
        let mut requirements = Self {
            who: Identity::service_account(namespace, account),
            deployer: Deployer::of(&spec),
            checks: 0,
            namespace: namespace.clone(),
            objects: objects.into(),
            defines: spec
                .manifests
                .iter()
                .filter_map(Resource::defined_by)
                .collect(),
            needs: spec.needs.into(),
            orphans: spec.orphans.into_iter().collect(),
            require_namespaces: spec.require_namespaces,
            unknowns: spec.unknowns.into(),
            compared: Memo::default(),
        };
        requirements.checks = requirements.count_checks(classes);
        Ok(requirements)
    }

    /// Whether the objects of a kind share a check. The work agent asks about each, and an Executor
    /// with no method always has.
    pub(super) fn asks_by_kind(&self) -> bool {
        !matches!(self.deployer.method, None | Some(Method::Ocm))
    }

    fn count_checks(&self, classes: usize) -> usize {
        let of_needs: usize = self.needs.iter().map(|need| need.verbs.len()).sum();
        let objects = self.objects.len();
        if self.asks_by_kind() {
            of_needs + objects.max(classes * MOST_VERBS)
        } else {
            of_needs + objects * (MOST_VERBS - usize::from(!self.deployer.prune))
        }
    }

    /// Whether the result also rests on roles that are not bound to the account.
    pub fn hands_out_rights(&self) -> bool {
        self.objects.iter().any(|own| own.hands_out.is_some())
    }

    /// Every part of RBAC that a check of it can read, told without making one.
    pub fn topics(&self, catalog: &Arc<Catalog>) -> BTreeSet<Topic> {
        let actions = self.actions(catalog).known.into_keys();
        let namespaces: BTreeSet<Name> = actions.map(|action| action.namespace).collect();
        let asked = namespaces
            .iter()
            .flat_map(|namespace| Topic::rights(&self.who, namespace));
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
        let of_object = |own: &Applied| {
            is_in_doubt(catalog.of_manifest(&own.id.class.api_version, &own.id.class.kind))
        };
        self.needs.iter().any(of_need) || self.objects.iter().any(of_object)
    }

    /// Every action that the job takes.
    pub(super) fn actions(&self, catalog: &Arc<Catalog>) -> Actions {
        let catalog = catalog.with(self.defines.iter().cloned());
        let mut actions = Actions::default();
        for object in &self.objects {
            self.add_object(object, &catalog, &mut actions);
        }
        self.add_requests(self.deployer.for_itself(&self.namespace), &mut actions);
        for need in &self.needs {
            actions.add_need(need, &catalog);
        }
        actions
            .unknown
            .extend(self.unknowns.iter().map(Check::unmade));
        actions
    }

    fn add_object(&self, object: &Applied, catalog: &Catalog, actions: &mut Actions) {
        let class = &object.id.class;
        let resource = match catalog.of_manifest(&class.api_version, &class.kind) {
            Ok(resource) => resource,
            Err(why) => {
                let checks = self.unplaced(object, &why.to_string());
                if self.asks_by_kind() && !catalog.is_live() && !catalog.knows_all_of(class.group())
                {
                    let for_any = |own: &Check| Action::resource(&own.verb, class.group(), "*");
                    actions
                        .undefined
                        .extend(checks.into_iter().map(|own| (for_any(&own), own)));
                } else {
                    actions.unknown.extend(checks);
                }
                return;
            }
        };
        let mut key = object.id.key();
        if !resource.namespaced {
            key.namespace = Name::default();
        } else if key.is_cluster() && !self.require_namespaces {
            key.namespace = self.namespace.clone();
        } else if key.is_cluster() {
            actions
                .unknown
                .extend(self.unplaced(object, "the manifest has no namespace"));
            // The work agent asks all the same, and so about every namespace.
            if self.deployer.method != Some(Method::Ocm) {
                return;
            }
        }
        self.add_requests(self.requests(object, resource, &key), actions);
    }

    fn requests(&self, object: &Applied, resource: &Resource, key: &Key) -> Vec<Request> {
        let mut marks = object.marks;
        let is_orphan = self.orphans.contains(&Orphan {
            group: resource.group.clone(),
            resource: resource.plural.clone(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
        });
        marks.outlasts_pruning |= is_orphan;
        marks.outlasts_teardown |= is_orphan;
        self.deployer.requests(Placed {
            resource,
            key,
            marks,
            has_version: false,
        })
    }

    fn add_requests(&self, requests: Vec<Request>, actions: &mut Actions) {
        for Request { action, purpose } in requests {
            let purpose = self.deployer.method.map(|_| Name::new_static(purpose));
            actions.add(action, purpose.unwrap_or_default());
        }
    }

    fn unplaced(&self, object: &Applied, why: &str) -> Vec<Check> {
        let (class, key) = (&object.id.class, object.id.key());
        let requests = self.requests(object, &Resource::default(), &key);
        let verbs: BTreeSet<&str> = requests.iter().map(|own| &*own.action.verb).collect();
        let kind = format!("{}/{}", class.api_version, class.kind);
        unknown(verbs.into_iter(), &kind, &key, why)
    }
}

impl Actions {
    /// The first purpose stands, since that is the one to fail first.
    fn add(&mut self, action: Action, purpose: Name) {
        self.known.entry(action).or_insert(purpose);
    }

    fn add_need(&mut self, need: &Need, catalog: &Catalog) {
        let verbs = need.verbs.iter().map(Name::as_str);
        let purpose = || need.purpose.clone().unwrap_or_default();
        if let Some(path) = &need.path {
            return verbs.for_each(|verb| self.add(Action::path(verb, path), purpose()));
        }
        let key = Key::new(or_empty(&need.namespace), or_empty(&need.name));
        let resource = match &need.kind {
            None => catalog.of_rule(or_empty(&need.group), or_empty(&need.resource)),
            Some(kind) => match catalog.resolve(kind) {
                Ok(resource) => Cow::Borrowed(resource),
                Err(why) => {
                    return self
                        .unknown
                        .extend(unknown(verbs, kind, &key, &why.to_string()));
                }
            },
        };
        for verb in verbs {
            let action = resource.action(verb, or_empty(&need.subresource), &key);
            self.add(action, purpose());
        }
    }
}

fn unknown<'v>(
    verbs: impl Iterator<Item = &'v str>,
    kind: &str,
    key: &Key,
    reason: &str,
) -> Vec<Check> {
    let checks = verbs.map(|verb| Check {
        verb: verb.into(),
        kind: kind.into(),
        namespace: key.namespace.clone(),
        name: key.name.clone(),
        ..Check::unmade(reason)
    });
    checks.collect()
}

fn or_empty(field: &Option<Name>) -> &str {
    field.as_deref().unwrap_or_default()
}
