//! Turns an Executor's spec into the questions that its real requests would raise, and their answers into a status.

pub mod lint;
pub mod ocm;

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::{
    base::{
        Key, Name, Truth, field,
        names::is_dns_subdomain,
        split_api_version,
        text::{clip, counted},
    },
    catalog::{Catalog, Resource},
    crd::{
        executor::{AUTHORIZED, Check, ExecutorSpec, ExecutorStatus, Need, Orphan},
        status::{READY, cap, condition, ready},
    },
    rbac::{
        self, Action, Identity, Oracle, Question, RbacWrite,
        escalation::{Cause, Checker},
    },
    snapshot::Snapshot,
};

/// What a service account must be able to do.
#[derive(Debug, PartialEq)]
pub struct Requirements {
    pub who: Identity,
    namespace: Name,
    needs: Box<[Need]>,
    objects: Box<[Applied]>,
    /// The kinds that CRDs among the manifests bring along.
    defines: Vec<Resource>,
    prune: bool,
    orphans: BTreeSet<Orphan>,
    require_namespaces: bool,
}

#[derive(Debug, PartialEq)]
struct Applied {
    api_version: Name,
    kind: Name,
    key: Key,
    rbac_write: Option<Box<RbacWrite>>,
}

/// The part of a manifest that an Executor reads. No other object's body, a Secret's above all, is kept.
pub fn identity_of(manifest: &Value) -> Result<Value> {
    let Key { namespace, name } = Key::of(manifest);
    let (api_version, kind): (Name, Name) = (field(manifest, "apiVersion")?, field(manifest, "kind")?);
    ensure!(!api_version.is_empty() && !kind.is_empty() && !name.is_empty(), "give apiVersion, kind and metadata.name");
    let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
    let mut kept = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}});
    if split_api_version(&api_version).0 == rbac::GROUP {
        for body in ["rules", "aggregationRule", "roleRef", "subjects"] {
            kept[body] = manifest[body].clone();
        }
    } else if crate::catalog::is_definition(manifest) {
        let spec = &manifest["spec"];
        let names = json!({"kind": spec["names"]["kind"], "plural": spec["names"]["plural"]});
        kept["spec"] = json!({"group": spec["group"], "scope": spec["scope"], "names": names});
    }
    crate::base::json::drop_nulls(&mut kept);
    Ok(kept)
}

impl Requirements {
    pub fn new(namespace: &Name, spec: ExecutorSpec) -> Result<Self> {
        ensure!(
            is_dns_subdomain(&spec.service_account_name),
            "spec.serviceAccountName: give the name of a service account"
        );
        for (index, need) in spec.needs.iter().enumerate() {
            if [&need.kind, &need.resource, &need.path].into_iter().flatten().count() != 1 || need.verbs.is_empty() {
                bail!("spec.needs[{index}]: give verbs, and exactly one of kind, resource and path");
            }
        }
        let applied = |manifest: &Value| {
            let key = Key::of(&identity_of(manifest)?);
            let rbac_write =
                RbacWrite::of(manifest, if key.is_cluster() { namespace } else { &key.namespace })?.map(Box::new);
            anyhow::Ok(Applied {
                api_version: field(manifest, "apiVersion")?,
                kind: field(manifest, "kind")?,
                key,
                rbac_write,
            })
        };
        let objects = spec
            .manifests
            .iter()
            .enumerate()
            .map(|(index, it)| applied(it).with_context(|| format!("spec.manifests[{index}]")));

        Ok(Self {
            who: Identity::service_account(namespace, &spec.service_account_name),
            namespace: namespace.clone(),
            objects: objects.collect::<Result<_>>()?,
            defines: spec.manifests.iter().filter_map(Resource::defined_by).collect(),
            needs: spec.needs.into(),
            prune: spec.prune,
            orphans: spec.orphans.into_iter().collect(),
            require_namespaces: spec.require_namespaces,
        })
    }

    fn rbac_writes(&self) -> impl Iterator<Item = &RbacWrite> {
        self.objects.iter().filter_map(|object| object.rbac_write.as_deref())
    }

    /// Whether the result also rests on roles that are not bound to the account.
    pub fn hands_out_rights(&self) -> bool {
        self.rbac_writes().next().is_some()
    }

    /// Every action that the job takes, and the checks that cannot be put as an action.
    pub fn actions(&self, catalog: &Arc<Catalog>) -> (BTreeSet<Action>, Vec<Check>) {
        let catalog = catalog.with(self.defines.iter().cloned());
        let (mut actions, mut unknowns) = (BTreeSet::new(), Vec::new());
        let mut add = |verb: &str, kind: &str, key: &Key, action: Result<Action, String>| match action {
            Ok(action) => _ = actions.insert(action),
            Err(reason) => {
                let Key { namespace, name } = key.clone();
                unknowns.push(Check {
                    verb: verb.into(),
                    kind: kind.into(),
                    namespace,
                    name,
                    reason,
                    ..Check::default()
                });
            }
        };
        for need in &self.needs {
            let text = |field: &Option<Name>| field.clone().unwrap_or_default();
            let (key, group, plural) =
                (Key::new(text(&need.namespace), text(&need.name)), text(&need.group), text(&need.resource));
            let resource = match &need.kind {
                Some(kind) => catalog.resolve(kind).map(std::borrow::Cow::Borrowed).map_err(|error| error.to_string()),
                None => Ok(catalog.of_rule(&group, &plural)),
            };
            for verb in &need.verbs {
                let action = match &need.path {
                    Some(path) => Ok(Action::path(verb, path)),
                    None => resource.clone().map(|it| it.action(verb, &text(&need.subresource), &key)),
                };
                add(verb, &text(&need.kind), &key, action);
            }
        }
        for Applied { api_version, kind, key, .. } in &self.objects {
            let placed =
                catalog.of_manifest(api_version, kind).map_err(|error| error.to_string()).and_then(|resource| {
                    let namespace = match (resource.namespaced, key.is_cluster()) {
                        (true, true) if self.require_namespaces => return Err("the manifest has no namespace".into()),
                        (true, true) => self.namespace.clone(),
                        (true, false) => key.namespace.clone(),
                        (false, _) => Name::default(),
                    };
                    Ok((resource, Key::new(namespace, key.name.clone())))
                });
            let orphaned = placed.as_ref().is_ok_and(|(it, Key { namespace, name })| {
                self.orphans.contains(&Orphan {
                    group: it.group.clone(),
                    resource: it.plural.clone(),
                    namespace: namespace.clone(),
                    name: name.clone(),
                })
            });
            for verb in
                ["get", "create", "update", "patch"].into_iter().chain((self.prune && !orphaned).then_some("delete"))
            {
                let action =
                    placed.as_ref().map(|(resource, key)| resource.action(verb, "", key)).map_err(String::clone);
                add(verb, &format!("{api_version}/{kind}"), key, action);
            }
        }
        (actions, unknowns)
    }

    /// The status, with its lists whole.
    pub fn evaluate(&self, snapshot: &Snapshot, oracle: &dyn Oracle) -> ExecutorStatus {
        let (actions, unknowns) = self.actions(&snapshot.catalog);
        let mut status = ExecutorStatus { unknowns, ..ExecutorStatus::default() };
        for action in actions {
            let question = Question::new(&self.who, action);
            match oracle.ask(&question).map(|decision| (decision.truth(), decision)) {
                Ok((Truth::Yes, _)) => status.allowed += 1,
                Ok((Truth::No, decision)) => {
                    let reason = Some(decision.reason()).filter(|it| !it.is_empty()).unwrap_or("no binding allows it");
                    status.deny(&question.action, reason);
                }
                Ok((Truth::Unknown(gap), _)) | Err(gap) => {
                    status.unknowns.push(check(&question.action, &gap.to_string()))
                }
            }
        }
        if self.hands_out_rights() {
            let mut checker = Checker::new(&self.who, &snapshot.rbac, self.rbac_writes(), oracle);
            for write in self.rbac_writes() {
                let Err(escalation) = checker.check(write) else {
                    status.allowed += 1;
                    continue;
                };
                let why = format!("escalation by {write}: {}", escalation.cause);
                match escalation.cause {
                    Cause::Unknown(_) => status.unknowns.push(check(&escalation.override_right, &why)),
                    _ => status.deny(&escalation.override_right, &why),
                }
            }
        }
        status.conclude()
    }
}

fn check(action: &Action, reason: &str) -> Check {
    let Action { namespace, group, resource, subresource, name, verb, path, .. } = action.clone();
    let path = path.map(Name::from).unwrap_or_default();
    Check {
        namespace,
        group,
        resource,
        subresource,
        kind: Name::default(),
        name,
        path,
        verb,
        reason: clip(reason, 1000),
    }
}

impl ExecutorStatus {
    /// The status of an Executor that could not be checked at all.
    pub fn unchecked(reason: &str, message: &str) -> Self {
        let conditions =
            vec![condition(AUTHORIZED, None, reason, message), condition(READY, Some(false), reason, message)];
        Self { conditions, ..Self::default() }
    }

    fn deny(&mut self, action: &Action, reason: &str) {
        self.missing.get_or_insert_with(|| clip(&action.to_string(), 120));
        self.denials.push(check(action, reason));
    }

    fn conclude(mut self) -> Self {
        self.denials.sort();
        self.unknowns.sort();
        self.unknowns.dedup();
        (self.denied, self.unknown) = (self.denials.len(), self.unknowns.len());
        if let Some(missing) = self.missing.as_mut().filter(|_| self.denied > 1) {
            *missing = format!("{missing} (+{} more)", self.denied - 1);
        }
        let authorized = match (&self.missing, self.unknowns.first()) {
            (Some(missing), _) => {
                condition(AUTHORIZED, Some(false), "MissingPermissions", &format!("may not {missing}"))
            }
            (None, Some(first)) => condition(
                AUTHORIZED,
                None,
                "CheckFailed",
                &format!("{} could not be made: {}", counted(self.unknown, "check"), first.reason),
            ),
            (None, None) => {
                condition(AUTHORIZED, Some(true), "AllAllowed", &format!("{} passed", counted(self.allowed, "check")))
            }
        };
        self.conditions = vec![authorized, ready(&[])];
        self
    }

    /// Cuts the lists to what a status may hold.
    pub fn cap(&mut self) {
        self.truncated = cap(&mut self.denials) | cap(&mut self.unknowns);
    }
}

impl std::fmt::Display for Check {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let resource = if self.resource.is_empty() { &self.kind } else { &self.resource };
        let on_resource = Action::resource(&self.verb, &self.group, resource).subresource(&self.subresource);
        match self.path.as_str() {
            "" => on_resource.namespace(&self.namespace).name(&self.name).fmt(f),
            path => Action::path(&self.verb, path).fmt(f),
        }
    }
}
