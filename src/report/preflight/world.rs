//! The cluster as the writes so far leave it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Apply, is_namespace, judge::Write, kinds, node_ports, rights::InOrder};
use crate::{
    base::{Gap, Key, Name, Truth, split_api_version},
    finding::ObjectRef,
    manifest::Manifest,
    model::limits::Amounts,
    policy::admission::{
        self, quota,
        vap::{self, Lookup},
    },
    rbac::{RbacWrite, SharedOracle},
    report::lint::Definitions,
    snapshot::{CLUSTER_ROLES, Inputs, Kind, RBAC, Scope, Snapshot},
};

pub struct World<'a> {
    pub apply: &'a Apply<'a>,
    pub snapshot: Snapshot,
    pub definitions: Definitions<'a>,
    pub oracle: SharedOracle,
    pub inputs: Inputs,
    pub is_dry_run: bool,
    /// What the server makes of a policy lags a moment behind the write of it.
    pub has_fresh_policies: bool,
    /// The objects of the snapshot that the writes have changed.
    pub changed: BTreeSet<ObjectRef>,
    /// The new namespaces and roles that were refused. What needs one is judged as if it were there.
    pub refused: BTreeMap<ObjectRef, Option<RbacWrite>>,
    /// What the writes have added to the usage of each namespace.
    pub charged: BTreeMap<Name, Amounts>,
    /// The Service that each was given to by a write.
    pub node_ports: BTreeMap<i64, Key>,
    /// Every object of the apply, written or not.
    pub listed: BTreeSet<ObjectRef>,
    /// The kinds, each with its group, that its CRDs define.
    pub defined: BTreeSet<(Name, Name)>,
    /// Files that hold no Namespace at all are plainly not meant to say which there are.
    pub knows_namespaces: bool,
    /// By group and kind.
    written: BTreeMap<(Name, Name), BTreeMap<Key, Value>>,
    kinds: Vec<Kind>,
    rights: InOrder,
}

impl<'a> World<'a> {
    pub fn new(apply: &'a Apply<'a>, oracle: &SharedOracle) -> Self {
        Self {
            apply,
            snapshot: apply.snapshot.clone(),
            definitions: apply.definitions.clone(),
            oracle: oracle.clone(),
            inputs: admission::request_inputs(),
            is_dry_run: false,
            has_fresh_policies: false,
            changed: BTreeSet::new(),
            refused: BTreeMap::new(),
            charged: BTreeMap::new(),
            node_ports: BTreeMap::new(),
            listed: apply.manifests.iter().map(Manifest::object).collect(),
            defined: apply
                .manifests
                .iter()
                .filter_map(Manifest::defines)
                .map(|own| (own.group, own.kind))
                .collect(),
            knows_namespaces: apply.snapshot.namespaces().any(|own| !own.implied),
            written: BTreeMap::new(),
            kinds: kinds(),
            rights: InOrder::new(oracle, &apply.snapshot.rbac),
        }
    }

    pub fn for_dry_run(apply: &'a Apply<'a>, oracle: &SharedOracle) -> Self {
        Self {
            is_dry_run: true,
            ..Self::new(apply, oracle)
        }
    }

    /// As they are among the files or on the cluster, unless a write has replaced them.
    pub fn find(&self, lookup: &Lookup) -> Result<Vec<Value>, Gap> {
        let (group, _) = split_api_version(&lookup.api_version);
        let written = self.written.get(&(group.into(), lookup.kind.clone()));
        if let Some(object) = written.and_then(|own| own.get(&lookup.key)) {
            return Ok(vec![object.clone()]);
        }
        let is_served = self
            .apply
            .snapshot
            .catalog
            .of_manifest(&lookup.api_version, &lookup.kind)
            .is_ok();
        let mut found = if is_served {
            self.apply.reads.get(lookup)?
        } else {
            Vec::new()
        };
        if let Some(written) = written.filter(|_| lookup.key.name.is_empty()) {
            found.retain(|own| !written.contains_key(&Key::of(own)));
            let beside = written
                .range(lookup.key.clone()..)
                .take_while(|(key, _)| key.namespace == lookup.key.namespace);
            found.extend(beside.map(|(_, object)| object.clone()));
        }
        Ok(found)
    }

    pub fn tables_of(&self, manifest: &Manifest) -> Vec<Kind> {
        self.snapshot.tables_of(manifest, &self.kinds)
    }

    pub fn snapshot_with(&self, manifest: &Manifest, object: &Value) -> Snapshot {
        let mut after = self.snapshot.clone();
        for kind in self.tables_of(manifest) {
            after.put(self.snapshot.read_write(kind, &manifest.key, object));
            if kind == CLUSTER_ROLES.kind() {
                after.aggregate();
            }
        }
        after
    }

    /// kubectl goes on after an object that is refused.
    pub fn enter(&mut self, write: &Write<'a>) {
        let Write {
            manifest, outcome, ..
        } = write;
        let Some(object) = write.stored.as_ref().filter(|_| !outcome.unchanged) else {
            return;
        };
        let rbac_write = RbacWrite::of(object, &manifest.key.namespace)
            .ok()
            .flatten();
        if outcome.is_stored() == Truth::No {
            let is_needed =
                is_namespace(manifest) || matches!(rbac_write, Some(RbacWrite::Role(_)));
            if is_needed && outcome.is_new() {
                self.refused.insert(manifest.object(), rbac_write);
            }
            if is_namespace(manifest) && outcome.is_new() {
                self.snapshot = self.snapshot_with(manifest, object);
            }
            return;
        }

        let after = self.snapshot_with(manifest, object);
        if after.differs_from(&self.snapshot) {
            self.changed.insert(manifest.object());
            self.has_fresh_policies |= self
                .tables_of(manifest)
                .iter()
                .any(|kind| vap::VALIDATING.kinds().contains(kind));
            self.snapshot = after;
            if let Some(rbac_write) = rbac_write {
                let unread = self
                    .snapshot
                    .gaps(&RBAC, &Scope::of(&manifest.key.namespace));
                self.oracle =
                    self.rights
                        .after(self.apply.who, &rbac_write, &self.snapshot.rbac, unread);
            }
        }
        if let Some(resource) = manifest.defines() {
            self.snapshot.catalog = self.snapshot.catalog.with([resource]);
            self.definitions.add_crds([&manifest.value]);
        }
        quota::add(
            self.charged
                .entry(manifest.key.namespace.clone())
                .or_default(),
            write.charge.clone(),
        );
        let ports = node_ports::of(&manifest.value).into_iter();
        self.node_ports
            .extend(ports.map(|port| (port, manifest.key.clone())));
        let of_kind = self
            .written
            .entry((manifest.group().into(), manifest.kind().into()));
        of_kind
            .or_default()
            .insert(manifest.key.clone(), object.clone());
    }

    /// Once the apply is over, and the server has caught up with it.
    pub fn settle_down(&mut self) {
        self.has_fresh_policies = false;
    }
}
