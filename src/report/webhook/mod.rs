//! The webhook's decision on a write: lint, and what the write would do to findings and guardrails.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    base::{Key, Name, text::some_of},
    crd::guardrail::{Enforcement, Stored},
    finding::{Finding, Rule, Severity},
    guardrail::proposal::{Breach, breaches},
    policy::{admission, mesh},
    report::lint,
    snapshot::{Kind, Snapshot},
};

/// The fields of an AdmissionRequest that we read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Write {
    pub uid: Name,
    operation: Name,
    kind: GroupKind,
    namespace: Name,
    pub object: Value,
    old_object: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupKind {
    group: Name,
    kind: Name,
}

#[derive(Default)]
pub struct Decision {
    pub refusals: Vec<String>,
    pub warnings: Vec<String>,
}

fn enforcements(snapshot: &Snapshot) -> impl Iterator<Item = Enforcement> {
    snapshot.all::<Stored>(Kind::Guardrail).map(|(_, it)| it.compiled.spec.action)
}

pub fn has_enforcing_guardrails(snapshot: &Snapshot) -> bool {
    enforcements(snapshot).any(|action| action != Enforcement::Audit)
}

impl Write {
    pub fn key(&self) -> Key {
        let name = Key::of(if self.is_delete() { &self.old_object } else { &self.object }).name;
        Key::new(if self.kind.kind == "Namespace" { "" } else { &self.namespace }, name)
    }

    /// Whether the snapshot has the namespace that is written to.
    pub fn is_placed(&self, snapshot: &Snapshot) -> bool {
        self.key().is_cluster() || snapshot.namespace(&self.namespace).is_some()
    }

    fn is_delete(&self) -> bool {
        self.operation == "DELETE"
    }

    /// A delete is never blocked, and neither is an update that leaves the spec alone: a finalizer must come off.
    fn may_block(&self, kind: Option<Kind>) -> bool {
        let same = |part: &dyn Fn(&Value) -> &Value| {
            self.operation == "UPDATE" && part(&self.object) == part(&self.old_object)
        };
        match kind {
            _ if self.is_delete() => false,
            Some(Kind::Namespace) => !same(&|it| &it["metadata"]["labels"]),
            Some(kind) if Kind::RBAC.contains(&kind) => true,
            _ => !same(&|it| &it["spec"]),
        }
    }

    /// An error if a guardrail might refuse the write, but the snapshot is not fit to tell.
    pub fn decide(&self, snapshot: &Snapshot, current: bool) -> Result<Decision, String> {
        let key = self.key();
        let kind = Kind::of(&self.kind.group, &self.kind.kind, &key, &snapshot.settings);
        let mut decision = Decision::default();
        if self.may_block(kind) {
            self.lint(snapshot, current, &mut decision);
        }
        let Some(kind) = kind.filter(|kind| decision.refusals.is_empty() && Kind::INPUTS.contains(kind)) else {
            return Ok(decision);
        };
        let guarded = Kind::RBAC.contains(&kind) || matches!(kind, Kind::Namespace | Kind::PeerAuthentication);
        if !current
            || !self.is_placed(snapshot)
            || !snapshot.is_live(Kind::RBAC)
            || !snapshot.unlisted(&[Kind::Namespace, Kind::Guardrail]).is_empty()
        {
            let unseen = !snapshot.unlisted(&[Kind::Guardrail]).is_empty();
            let may_deny = unseen || enforcements(snapshot).any(|action| action == Enforcement::Deny);
            return if guarded && may_deny && self.may_block(Some(kind)) {
                Err("inforce's view of the cluster is not current".into())
            } else {
                Ok(decision)
            };
        }
        if Kind::OURS.contains(&kind) || (Kind::RBAC.contains(&kind) && !has_enforcing_guardrails(snapshot)) {
            return Ok(decision);
        }

        let (before, after) = self.worlds(snapshot, kind, &key);
        if !Kind::RBAC.contains(&kind) {
            let old = findings(&before, kind, &key);
            let new = findings(&after, kind, &key)
                .into_iter()
                .filter(|it| it.severity != Severity::Info && old.binary_search(it).is_err());
            // A policy has to be written before its binding can be.
            let news = new.filter(|it| !(kind == Kind::Vap && it.rule == Rule::PolicyWithoutBinding));
            decision.warnings.extend(news.map(|it| format!("{}: {} {}", it.rule.id(), it.object, it.message)));
        }
        if guarded {
            self.guard(breaches(&before, &after, kind, &key), kind, &mut decision);
        }
        Ok(decision)
    }

    fn lint(&self, snapshot: &Snapshot, current: bool, decision: &mut Decision) {
        let cluster = current.then_some(lint::Cluster { snapshot, oracle: &snapshot.rbac, schemas: None });
        for issue in lint::check(&self.object, &self.key(), &snapshot.catalog, cluster).unwrap_or_default() {
            let text = format!("{}: {}: {}", issue.rule.id(), issue.path, issue.message);
            match issue.severity {
                // The right may be granted by the next object of the same apply.
                Severity::Error if issue.rule != Rule::PermissionMissing => decision.refusals.push(text),
                Severity::Error | Severity::Warning => decision.warnings.push(text),
                Severity::Info => {}
            }
        }
    }

    /// The world before and after the write. The old object is the server's, since ours may lag.
    fn worlds(&self, snapshot: &Snapshot, kind: Kind, key: &Key) -> (Snapshot, Snapshot) {
        let with = |base: &Snapshot, object: &Value| {
            let mut world = base.clone();
            world.edit(|edit| {
                match object.is_object().then(|| kind.read(key, &mut object.clone())) {
                    Some(object) if self.operation == "CREATE" => edit.propose(base, kind, key, object),
                    object => edit.put(kind, key, object),
                }
                // A binding can arrive before the controller has filled its role in.
                if Kind::RBAC.contains(&kind) {
                    edit.aggregate();
                }
            });
            world
        };
        let before = with(snapshot, &self.old_object);
        let after = with(&before, &self.object);
        (before, after)
    }

    fn guard(&self, breaches: Vec<Breach>, kind: Kind, decision: &mut Decision) {
        let mut by_assertion: BTreeMap<(Name, Name), Vec<Breach>> = BTreeMap::new();
        for breach in breaches {
            by_assertion.entry((breach.result.name.clone(), breach.result.assertion.clone())).or_default().push(breach);
        }
        for ((guardrail, assertion), breaches) in by_assertion {
            let Some(first) = breaches.first() else { continue };
            let places = some_of(breaches.iter().map(|breach| &breach.namespace), 3, ", ");
            let why = first.result.message.as_deref().unwrap_or_default();
            let text = format!("guardrail {guardrail}: assertion {assertion} would fail in {places}: {why}");
            let refuses = first.action == Enforcement::Deny && self.may_block(Some(kind));
            if refuses { decision.refusals.push(text) } else { decision.warnings.push(text) }
        }
    }
}

/// The findings, sorted, that depend on what else exists beside the object.
fn findings(snapshot: &Snapshot, kind: Kind, key: &Key) -> Vec<Finding> {
    let mut found = match snapshot.namespace(&key.namespace) {
        Some(namespace) if Kind::MESH.contains(&kind) => mesh::findings(snapshot, namespace),
        _ if Kind::ADMISSION.contains(&kind) => admission::findings(snapshot, &key.namespace, Timestamp::now()),
        _ => Vec::new(),
    };
    found.sort();
    found
}
