//! Follows one manifest as kubectl and the server would, up to admission.

use serde_json::Value;

use super::{Outcome, outcome::Cause, reads::lookup_of, world::World};
use crate::{
    base::{Gap, Key, split_api_version},
    catalog::Resource,
    finding::{Finding, Findings, Rule, Severity},
    manifest::Manifest,
    model::limits::Amounts,
    policy::executor::{
        deployer::Found,
        marks::{Marks, Treatment},
    },
    rbac::RbacWrite,
    report::lint,
    snapshot::{NAMESPACES, Scope},
    storage::{self, Method, Typing, is_from_server, merge},
};

/// Every cluster has them.
const STANDARD_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

pub struct Write<'a> {
    pub manifest: &'a Manifest,
    pub outcome: Outcome,
    /// As the server would store it. `None` if that cannot be told.
    pub stored: Option<Value>,
    pub charge: Amounts,
}

impl Write<'_> {
    /// False for an object that its deployer passes over.
    pub(super) fn is_sent(&self) -> bool {
        self.stored.is_some() || !self.outcome.unchanged
    }
}

/// An object on its way to admission, and the one that it replaces.
pub struct Versions<'a> {
    pub resource: &'a Resource,
    pub typing: Typing<'a>,
    pub new: Value,
    pub old: Option<Value>,
}

impl<'a> World<'a> {
    pub(super) fn judge(&self, manifest: &'a Manifest) -> Write<'a> {
        let mut write = Write {
            manifest,
            outcome: Outcome::new(manifest.kind(), &manifest.key),
            stored: None,
            charge: Amounts::new(),
        };
        let outcome = &mut write.outcome;
        let Some(resource) = self.resource_of(manifest, outcome) else {
            return write;
        };
        let marks = Marks::of(self.apply.deployer.method, &manifest.value);
        if matches!(marks.treatment, Treatment::OnlyRead | Treatment::Skipped) {
            self.check_access(manifest, resource, Found::Same, outcome);
            outcome.unchanged = true;
            return write;
        }
        let found = match self.stored_version(manifest) {
            Ok(found) => found,
            Err(gap) => {
                self.check_access(manifest, resource, Found::Unknown, outcome);
                outcome.give_up(gap);
                return write;
            }
        };
        outcome.operation = Some(if found.is_some() { "UPDATE" } else { "CREATE" });
        let typing = Typing::of(
            &manifest.value,
            self.definitions.of(manifest, &self.snapshot.catalog),
        );
        let is_applied = self.apply.method == Method::Apply;
        let old = found
            .as_ref()
            .map(|own| storage::as_stored(own, typing, is_applied));
        let Some(merged) = self.merge(manifest, found.as_ref().zip(old.as_ref())) else {
            self.check_access(manifest, resource, Found::Same, outcome);
            outcome.unchanged = true;
            write.stored = old;
            return write;
        };
        let found = if old.is_some() {
            Found::Other
        } else {
            Found::Nothing
        };
        self.check_access(manifest, resource, found, outcome);
        self.check_namespace(&manifest.key.namespace, outcome);

        let mut versions = Versions {
            resource,
            typing,
            new: storage::decode(merged, typing),
            old,
        };
        self.check_method(manifest, &versions, outcome);
        self.check_node_ports(&manifest.key, &versions, outcome);
        let is_sound = self.validate(&manifest.key, &mut versions, outcome);
        if is_sound
            && let Ok(Some(rbac_write)) = RbacWrite::of(&versions.new, &manifest.key.namespace)
        {
            self.check_escalation(&rbac_write, outcome);
        }
        write.charge = self.admit(manifest, &versions, outcome);
        write.stored = Some(versions.new);
        write
    }

    fn resource_of(&self, manifest: &Manifest, outcome: &mut Outcome) -> Option<&Resource> {
        let (api_version, kind) = (manifest.api_version(), manifest.kind());
        let catalog = &self.snapshot.catalog;
        let resource = catalog.of_manifest(api_version, kind);
        let is_served = self
            .apply
            .snapshot
            .catalog
            .of_manifest(api_version, kind)
            .is_ok();
        if !is_served
            && self.apply.is_kubectl()
            && self
                .defined
                .contains(&(manifest.group().into(), kind.into()))
        {
            let why = "kubectl looks up every kind before it writes anything, so apply the CRD on its own first";
            outcome.refuse(Cause::State, format!("{kind} is not served yet: {why}"));
        } else if let Err(unresolved) = &resource
            && catalog.knows_all_of(split_api_version(api_version).0)
        {
            outcome.refuse(Cause::State, unresolved.to_string());
        }
        resource
            .map_err(|unresolved| outcome.give_up(unresolved.into()))
            .ok()
    }

    fn stored_version(&self, manifest: &Manifest) -> Result<Option<Value>, Gap> {
        if manifest.key.name.is_empty() {
            return Ok(None);
        }
        Ok(self.find(&lookup_of(manifest))?.pop())
    }

    /// What kubectl's request amounts to, over an object as it was found and as it is stored. `None`
    /// if it makes none.
    fn merge(&self, manifest: &Manifest, existing: Option<(&Value, &Value)>) -> Option<Value> {
        let sent = manifest.placed();
        match (self.apply.method, existing) {
            (Method::Apply, None) => Some(merge::annotated(&sent)),
            (Method::Replace, _) | (Method::ServerSide { .. }, None) => Some(sent),
            (Method::Apply, Some((found, old))) if is_from_server(found) => {
                merge::client_side(old, &sent)
            }
            // Whoever has one manifest on both sides asks whether it could be written.
            (Method::Apply, Some((_, old))) => {
                merge::client_side(old, &sent).or_else(|| Some(old.clone()))
            }
            (Method::ServerSide { .. }, Some((found, old))) => {
                let last = if is_from_server(found) {
                    &Value::Null
                } else {
                    found
                };
                Some(merge::server_side(old, last, &sent))
            }
        }
    }

    fn check_namespace(&self, name: &str, outcome: &mut Outcome) {
        let snapshot = &self.snapshot;
        let is_read = snapshot
            .gaps(&[NAMESPACES.kind()], &Scope::of(name))
            .is_empty();
        if name.is_empty() || !is_read || !outcome.is_new() {
            return;
        }
        let object = NAMESPACES.kind().object(&Key::cluster(name));
        if self.refused.contains_key(&object) {
            return outcome.refuse(
                Cause::Earlier,
                format!("it needs the namespace {name}, which is refused"),
            );
        }
        match snapshot.namespace(name) {
            Some(namespace) if namespace.terminating => {
                outcome.refuse(
                    Cause::State,
                    format!("namespace {name} is being deleted, and takes no new object"),
                );
            }
            Some(_) => {}
            None if STANDARD_NAMESPACES.contains(&name) => {}
            None if !self.is_dry_run && self.listed.contains(&object) => {
                outcome.refuse(
                    Cause::State,
                    format!("namespace {name} does not exist yet; put it first"),
                );
            }
            None if snapshot.catalog.is_live() => {
                outcome.refuse(Cause::State, format!("namespace {name} does not exist"))
            }
            None if !self.knows_namespaces => {}
            None => outcome.unknown.push(Gap::new(format_args!(
                "namespace {name} is not among the files, and may not exist"
            ))),
        }
    }

    fn check_method(
        &self,
        manifest: &Manifest,
        Versions { new, old, .. }: &Versions<'_>,
        outcome: &mut Outcome,
    ) {
        let method = self.apply.method;
        // Argo CD makes up the name of a hook.
        let is_hook =
            Marks::of(self.apply.deployer.method, &manifest.value).treatment == Treatment::Hook;
        if manifest.key.name.is_empty() && method != Method::Replace && !is_hook {
            let why = "an apply needs metadata.name; with generateName, use --method replace, which stands for kubectl create";
            outcome.refuse(Cause::State, why.into());
        }
        let Some(old) = old else {
            return;
        };
        let [written, stored] =
            [&manifest.value, old].map(|own| own["metadata"]["resourceVersion"].as_str());
        if written
            .zip(stored)
            .is_some_and(|(written, stored)| written != stored)
        {
            outcome.refuse(
                Cause::State,
                "metadata.resourceVersion: the object has changed since; leave this field out"
                    .into(),
            );
        }
        let Method::ServerSide { force } = method else {
            return;
        };
        match storage::conflicts(old, new) {
            Some(_) if force => {}
            Some(conflicts) => {
                for (path, manager) in conflicts {
                    outcome.refuse(Cause::State, format!("{path}: {manager} manages it; leave it out, or use --force-conflicts"));
                }
            }
            None if is_from_server(old) => outcome.unknown.push(Gap::new(
                "who manages its fields is not among the files; dump it with --show-managed-fields",
            )),
            None if force || !storage::overwrites(old, new) => {}
            None => outcome.unknown.push(Gap::new(
                "it changes fields that another may manage; give --force-conflicts if the apply does",
            )),
        }
    }

    /// Takes a decoded object as far as admission sees it. Returns whether its fields are sound.
    pub(super) fn validate(
        &self,
        key: &Key,
        versions: &mut Versions<'_>,
        outcome: &mut Outcome,
    ) -> bool {
        let Versions {
            typing, new, old, ..
        } = versions;
        let mut findings = Findings::default();
        storage::check_fields(&mut findings, new, *typing);
        let mut found = findings.finish();
        let is_sound = found.iter().all(|own| own.severity != Severity::Error);
        if old.is_none() {
            self.run_plugins(key, new);
        }
        storage::prepare(new, old.as_ref(), *typing);
        if is_sound {
            let mut findings = Findings::default();
            storage::validate(&mut findings, new, old.as_ref());
            found.extend(findings.finish());
            found.extend(lint::errors(new, key, &self.snapshot.catalog));
        }
        for Finding {
            rule,
            path,
            message,
            ..
        } in found
        {
            let text = if path.0.is_empty() {
                message
            } else {
                format!("{path}: {message}")
            };
            match rule {
                Rule::CheckFailed => outcome.unknown.push(Gap::new(text)),
                _ if outcome.errors.iter().any(|own| own.message == text) => {}
                _ => outcome.refuse(Cause::Invalid, text),
            }
        }
        is_sound
    }
}
