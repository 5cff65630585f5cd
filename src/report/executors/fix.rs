//! The least RBAC that supplies what Executors are denied.

use std::collections::{BTreeMap, BTreeSet};

use super::Checked;
use crate::{
    base::{Key, Name},
    crd::executor::Check,
    rbac::{
        Identity, Rbac, RbacWrite, Rule, Subject,
        rights::{granted_in, rule_for},
    },
    report::grants::{self, Supplied, Wanted},
};

#[derive(Default)]
pub struct Fix {
    pub manifests: Vec<Supplied>,
    /// What to know before applying them.
    pub warnings: BTreeSet<String>,
}

pub fn fix(executors: &[Checked], rbac: &Rbac) -> Fix {
    let mut fix = Fix::default();
    let mut wanted: BTreeMap<(Subject, Name), Wanted> = BTreeMap::new();
    for executor in executors {
        let source = &executor.source;
        let subject =
            Identity::service_account(&executor.namespace, &executor.service_account_name)
                .subject();
        for denial in &executor.denials {
            if is_escalation(denial) {
                fix.warnings.insert(format!(
                    "left out as an escalation, so {source} stays denied: {denial} ({}); have somebody who holds those rights apply it",
                    denial.reason
                ));
                continue;
            }
            let namespace = granted_in(&denial.action());
            if namespace != executor.namespace {
                let place = if namespace.is_empty() {
                    "cluster-wide".into()
                } else {
                    format!("in {namespace}")
                };
                fix.warnings.insert(format!(
                    "this gives {subject} rights {place}, outside its own namespace, because {source} asks for them"
                ));
            }
            let access = &mut wanted
                .entry((subject.clone(), namespace))
                .or_default()
                .access;
            access.extend(denial.actions().iter().map(rule_for));
        }
    }
    for ((subject, namespace), mut wanted) in wanted {
        let key = Key::new(namespace, grants::name_for("executor", &subject));
        wanted
            .access
            .extend(granted_earlier(rbac, &key, &subject).iter().cloned());
        fix.manifests.extend(grants::grant(subject, &key, wanted));
    }
    fix
}

/// An Executor's own needs can ask for one too.
fn is_escalation(denial: &Check) -> bool {
    let is_wildcard = [&denial.verb, &denial.group, &denial.resource].contains(&&"*".into());
    denial.is_escalation() || denial.verb == "impersonate" || is_wildcard
}

/// A fix replaces the one before it, whose rights are therefore not among those that are denied.
fn granted_earlier<'a>(rbac: &'a Rbac, key: &Key, subject: &Subject) -> &'a [Rule] {
    match rbac.stored("RoleBinding", key) {
        Some(RbacWrite::Binding(binding)) if grants::is_earlier(&binding, subject) => {
            rbac.rules(&binding)
        }
        _ => &[],
    }
}
