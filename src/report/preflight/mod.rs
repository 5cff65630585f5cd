//! Whether an apply would go through, and the least RBAC that would make it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    base::{Key, Name, Truth, split_api_version, text::short_digest},
    catalog::Resource,
    manifest::{Manifest, applied_over},
    policy::admission::{
        defaults,
        request::Request,
        verdict::{Params, Validator, Verdict},
    },
    rbac::{
        self, Action, Identity, RbacWrite, Rule, SharedOracle,
        escalation::{self, Checker},
        rights::{compact, rule_for},
    },
    snapshot::Snapshot,
};

pub const NOT_EVALUATED: [&str; 4] =
    ["admission webhooks", "Kyverno rules", "schema validation and most server defaulting", "Pod Security and quotas"];

/// How the objects are written, which decides the verbs.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Method {
    /// kubectl apply: get, then create or patch
    Apply,
    /// kubectl apply --server-side: patch, and create for a new object
    ServerSide,
    /// kubectl create, or kubectl replace if it exists: create, or get and update
    Replace,
}

/// One object as it would be written.
pub struct Write<'a> {
    pub manifest: &'a Manifest,
    /// Its resource and its live version, or why either is not known.
    target: Result<(&'a Resource, Option<Value>), String>,
    object: Value,
    rbac_write: Option<RbacWrite>,
}

pub struct Apply<'a> {
    pub who: &'a Identity,
    pub method: Method,
    pub writes: Vec<Write<'a>>,
    /// The world with the manifests in it, for the namespaces and roles that arrive together.
    pub arriving: &'a Snapshot,
}

#[derive(Serialize)]
pub struct Outcome {
    pub kind: String,
    pub namespace: Name,
    pub name: Name,
    pub operation: Option<&'static str>,
    pub allowed: Option<bool>,
    pub access: Check,
    pub escalation: Check,
    pub admission: Verdict,
    /// What else stands in the way.
    pub errors: Vec<String>,
    /// The rules that would supply what is missing, by namespace.
    #[serde(skip)]
    fix: Vec<(Name, Rule)>,
}

#[derive(Default, Serialize)]
pub struct Check {
    /// `None` if it could not be told.
    pub allowed: Option<bool>,
    pub missing: Vec<String>,
    pub unknown: Vec<String>,
}

impl Check {
    fn conclude(self) -> Self {
        Self {
            allowed: if self.missing.is_empty() { self.unknown.is_empty().then_some(true) } else { Some(false) },
            ..self
        }
    }
}

/// No if any is no, and otherwise unknown if any is unknown.
pub fn all_of(answers: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    answers.into_iter().min_by_key(|answer| answer.map_or(1, |yes| 2 * u8::from(yes))).unwrap_or(Some(true))
}

impl<'a> Write<'a> {
    pub fn new(manifest: &'a Manifest, target: Result<(&'a Resource, Option<Value>), String>, method: Method) -> Self {
        let namespace = &manifest.key.namespace;
        let mut object = match &target {
            Ok((_, Some(live))) if method != Method::Replace => applied_over(live, &manifest.value),
            _ => manifest.value.clone(),
        };
        object["metadata"]["namespace"] = json!(Some(namespace).filter(|it| !it.is_empty()));
        crate::base::json::drop_nulls(&mut object);
        defaults::apply(manifest.group(), manifest.kind(), &mut object);
        match RbacWrite::of(&object, namespace) {
            Ok(rbac_write) => Self { manifest, target, object, rbac_write },
            Err(error) => {
                Self { manifest, target: Err(format!("{}: {error:#}", manifest.place())), object, rbac_write: None }
            }
        }
    }
}

impl Apply<'_> {
    pub fn request<'r>(&'r self, write: &'r Write<'_>) -> Option<Request<'r>> {
        let (resource, live) = write.target.as_ref().ok()?;
        Some(Request {
            who: self.who,
            resource,
            version: split_api_version(write.manifest.api_version()).1,
            key: &write.manifest.key,
            object: &write.object,
            old_object: live.as_ref(),
            namespace: self.arriving.namespace(&write.manifest.key.namespace),
        })
    }

    pub fn check(
        &self,
        snapshot: &Snapshot,
        validator: &Validator<'_>,
        params: &Params,
        oracle: &SharedOracle,
    ) -> Vec<Outcome> {
        let rbac_writes = self.writes.iter().filter_map(|write| write.rbac_write.as_ref());
        let mut checker = Checker::new(self.who, &snapshot.rbac, rbac_writes, &**oracle);
        checker.creates_by_name = self.method == Method::ServerSide;
        let check = |write: &Write<'_>| {
            let Key { namespace, name } = write.manifest.key.clone();
            let mut outcome = Outcome {
                kind: write.manifest.kind().into(),
                namespace,
                name,
                operation: None,
                allowed: None,
                access: Check {
                    unknown: write.target.as_ref().err().cloned().into_iter().collect(),
                    ..Check::default()
                },
                escalation: Check::default(),
                admission: Verdict::default(),
                errors: Vec::new(),
                fix: Vec::new(),
            };
            if let Some(request) = self.request(write) {
                outcome.operation = Some(request.operation());
                self.check_access(&request, oracle, &mut outcome);
                write
                    .rbac_write
                    .iter()
                    .for_each(|rbac_write| check_escalation(&mut checker, &snapshot.rbac, rbac_write, &mut outcome));
                outcome.escalation = std::mem::take(&mut outcome.escalation).conclude();
                outcome.admission = validator.validate(&request, params, oracle);
                // Files need not name their namespaces, but a cluster has to have them.
                let absent = request.namespace.filter(|it| {
                    it.implied
                        && snapshot.catalog.is_live()
                        && snapshot.unlisted(&[crate::snapshot::Kind::Namespace]).is_empty()
                });
                outcome.errors.extend(absent.map(|it| format!("namespace {} does not exist", it.name)));
            }
            outcome.access = std::mem::take(&mut outcome.access).conclude();
            let parts = [
                outcome.access.allowed,
                outcome.escalation.allowed,
                outcome.admission.allowed,
                Some(outcome.errors.is_empty()),
            ];
            Outcome { allowed: all_of(parts), ..outcome }
        };
        self.writes.iter().map(check).collect()
    }

    fn check_access(&self, request: &Request<'_>, oracle: &SharedOracle, outcome: &mut Outcome) {
        let verbs: &[&str] = match (self.method, request.old_object.is_some()) {
            _ if request.key.name.is_empty() => &["create"],
            (Method::Apply, false) => &["get", "create"],
            (Method::Apply, true) => &["get", "patch"],
            (Method::ServerSide, false) => &["patch", "create"],
            (Method::ServerSide, true) => &["patch"],
            (Method::Replace, false) => &["create"],
            (Method::Replace, true) => &["get", "update"],
        };
        for &verb in verbs {
            // Server-side apply creates through the object's own URL.
            let url_of = if self.method == Method::ServerSide && !request.key.name.is_empty() { "patch" } else { verb };
            let action = Action { verb: verb.into(), ..request.resource.action(url_of, "", request.key) };
            match oracle.allows(self.who, action.clone()) {
                Truth::Yes => {}
                Truth::No => {
                    outcome.access.missing.push(action.to_string());
                    outcome.fix.push((request.key.namespace.clone(), rule_for(&action)));
                }
                Truth::Unknown(why) => outcome.access.unknown.push(format!("{action}: {why}")),
            }
        }
    }

    /// Manifests that supply the missing rights. Each is named for its content, so it never replaces an earlier fix.
    pub fn fix(&self, snapshot: &Snapshot, outcomes: &[Outcome]) -> Vec<Value> {
        let mut rules: BTreeMap<Name, BTreeSet<Rule>> = BTreeMap::new();
        outcomes
            .iter()
            .flat_map(|it| it.fix.clone())
            .for_each(|(namespace, rule)| _ = rules.entry(namespace).or_default().insert(rule));
        let mut manifests = Vec::new();
        // A Role needs its namespace first. The apply then finds that namespace there, and updates it.
        let created = outcomes.iter().filter(|it| it.kind == "Namespace" && snapshot.namespace(&it.name).is_none());
        for name in created.map(|it| &it.name).filter(|name| rules.contains_key(*name)).collect::<Vec<_>>() {
            manifests.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
            let verbs = ["get", if self.method == Method::Replace { "update" } else { "patch" }];
            rules
                .entry(Name::default())
                .or_default()
                .extend(verbs.map(|verb| rule_for(&Action::resource(verb, "", "namespaces").name(name))));
            if outcomes.iter().filter(|it| it.kind == "Namespace").count() == 1 {
                rules.entry(Name::default()).or_default().remove(&rule_for(&Action::resource(
                    "create",
                    "",
                    "namespaces",
                )));
            }
        }
        let subject = self.who.subject();
        for (namespace, rules) in rules {
            let rules = compact(rules);
            let name = format!("preflight-{}", short_digest(&json!([subject, rules]).to_string()));
            let (kind, metadata) = match namespace.as_str() {
                "" => ("ClusterRole", json!({"name": name})),
                _ => ("Role", json!({"name": name, "namespace": namespace})),
            };
            let api_version = format!("{}/v1", rbac::GROUP);
            manifests.push(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules}));
            manifests.push(json!({
                "apiVersion": api_version, "kind": format!("{kind}Binding"), "metadata": metadata,
                "roleRef": {"apiGroup": rbac::GROUP, "kind": kind, "name": name}, "subjects": [subject],
            }));
        }
        manifests
    }
}

fn check_escalation(checker: &mut Checker<'_>, rbac: &rbac::Rbac, rbac_write: &RbacWrite, outcome: &mut Outcome) {
    if let RbacWrite::Binding(new) = rbac_write
        && rbac.binding(&new.key).is_some_and(|old| old.role != new.role)
    {
        outcome.errors.push("roleRef cannot be changed; delete the binding first".into());
    }
    checker.renew_budget();
    let Err(escalation) = checker.check(rbac_write) else { return };
    let escalation::Escalation { override_right, cause: verdict } = *escalation;
    let reason = verdict.to_string();
    let namespace = &override_right.namespace;
    match verdict {
        escalation::Cause::Unknown(_) => return outcome.escalation.unknown.push(reason),
        // Holding the rules is the narrower grant, unless it is every right there is, or no Role can hold them.
        escalation::Cause::Missing(rules)
            if !matches!(rbac_write, RbacWrite::Role(role) if !role.aggregates.is_empty())
                && (namespace.is_empty() || rules.iter().all(|rule| rule.non_resource_urls.is_empty())) =>
        {
            outcome.fix.extend(rules.into_iter().map(|rule| (namespace.clone(), rule)));
        }
        _ => outcome.fix.push((namespace.clone(), rule_for(&override_right))),
    }
    outcome.escalation.missing.push(reason);
}
