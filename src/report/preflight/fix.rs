//! The manifests that supply the rights that an apply lacks.

use std::collections::BTreeMap;

use super::{Apply, Outcome, reads::lookup};
use crate::{
    base::{Gap, Gaps, Key, Name},
    crd::Object,
    rbac::{Action, RbacWrite, Rule, rights::rule_for},
    report::grants::{
        Body, ESCALATION_ANNOTATION, RBAC_VERSION, Supplied, Wanted, grant, is_earlier, kinds_for,
        name_for,
    },
    storage::Method,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Grants {
    /// The rights to make the requests.
    Access,
    /// Those, and the rights that the roles and bindings hand out.
    All,
}

#[derive(Default)]
pub struct Fix {
    pub manifests: Vec<Supplied>,
    /// Every rule that comes from an escalation, whether it is granted or not.
    pub escalations: Vec<Escalated>,
    pub gaps: Gaps,
}

pub struct Escalated {
    pub namespace: Name,
    pub rule: Rule,
    pub source: String,
}

impl Apply<'_> {
    pub fn fix(&self, outcomes: &[Outcome], grants: Grants) -> Fix {
        let mut wanted: BTreeMap<Name, Wanted> = BTreeMap::new();
        for outcome in outcomes {
            for (namespace, rule) in &outcome.access.fix {
                wanted
                    .entry(namespace.clone())
                    .or_default()
                    .access
                    .insert(rule.clone());
            }
            for (namespace, rule) in &outcome.escalation.fix {
                let source = format!(
                    "{} {}",
                    outcome.kind,
                    Key::new(outcome.namespace.clone(), outcome.name.clone())
                );
                wanted
                    .entry(namespace.clone())
                    .or_default()
                    .escalations
                    .entry(rule.clone())
                    .or_insert(source);
            }
        }
        let mut fix = Fix {
            manifests: self.create_namespaces(outcomes, &mut wanted),
            ..Fix::default()
        };
        let subject = self.who.subject();
        for (namespace, mut wanted) in wanted {
            let key = Key::new(namespace, name_for("preflight", &subject));
            let is_needed = grants == Grants::All || !wanted.access.is_empty();
            fix.gaps.extend(self.keep_earlier(&key, &mut wanted).err());
            let escalations = wanted.escalations.iter().map(|(rule, source)| Escalated {
                namespace: key.namespace.clone(),
                rule: rule.clone(),
                source: source.clone(),
            });
            fix.escalations.extend(escalations);
            if grants == Grants::Access {
                wanted.escalations.clear();
            }
            if is_needed {
                fix.manifests.extend(grant(subject.clone(), &key, wanted));
            }
        }
        fix
    }

    /// A fix replaces the one before it, whose rights are therefore not among those that are lacking.
    fn keep_earlier(&self, key: &Key, wanted: &mut Wanted) -> Result<(), Gap> {
        let [role, binding] =
            kinds_for(key).map(|kind| self.reads.get(&lookup(RBAC_VERSION, kind, key.clone())));
        let (Some(role), Some(binding)) = (role?.pop(), binding?.pop()) else {
            return Ok(());
        };
        let read = [&role, &binding].map(|own| RbacWrite::of(own, &key.namespace).ok().flatten());
        let [
            Some(RbacWrite::Role(granted)),
            Some(RbacWrite::Binding(binding)),
        ] = read
        else {
            return Ok(());
        };
        if !is_earlier(&binding, &self.who.subject()) {
            return Ok(());
        }
        let marked = role["metadata"]["annotations"][ESCALATION_ANNOTATION]
            .as_str()
            .unwrap_or_default();
        for rule in granted.rules.iter().cloned() {
            if marked.lines().any(|line| line == rule.to_string()) {
                wanted
                    .escalations
                    .entry(rule)
                    .or_insert_with(|| "an object of an earlier fix".into());
            } else {
                wanted.access.insert(rule);
            }
        }
        Ok(())
    }

    /// A Role needs its namespace first. The apply then finds that namespace there, and updates it.
    fn create_namespaces(
        &self,
        outcomes: &[Outcome],
        wanted: &mut BTreeMap<Name, Wanted>,
    ) -> Vec<Supplied> {
        let written: Vec<_> = outcomes
            .iter()
            .filter(|outcome| outcome.kind == "Namespace")
            .collect();
        let mut manifests = Vec::new();
        for Outcome { name, .. } in &written {
            if self.snapshot.namespace(name).is_some() || !wanted.contains_key(name) {
                continue;
            }
            manifests.push(
                Object::new(
                    "v1",
                    "Namespace",
                    &Key::cluster(name.clone()),
                    Body::Namespace {},
                )
                .into(),
            );
            let cluster_wide = &mut wanted.entry(Name::default()).or_default().access;
            for verb in [
                "get",
                if self.method == Method::Replace {
                    "update"
                } else {
                    "patch"
                },
            ] {
                cluster_wide.insert(rule_for(
                    &Action::resource(verb, "", "namespaces").name(name),
                ));
            }
            if written.len() == 1 {
                cluster_wide.remove(&rule_for(&Action::resource("create", "", "namespaces")));
            }
        }
        manifests
    }
}
