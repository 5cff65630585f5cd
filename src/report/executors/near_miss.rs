//! RBAC that was probably meant to allow what an account is denied.

use std::collections::BTreeSet;

use crate::{
    base::{
        Key,
        text::{did_you_mean, nearest},
    },
    crd::executor::Check,
    rbac::{
        Action, Binding, Identity, Rbac, Rule, Subject, SubjectKind, allows, qualified, role_title,
    },
};

/// Each is looked up among all the bindings of its namespace.
const MOST_DENIALS: usize = 50;

pub fn all(rbac: &Rbac, account: &Key, denials: &[Check]) -> BTreeSet<String> {
    let who = Identity::service_account(&account.namespace, &account.name);
    let mut found = BTreeSet::new();
    let requests = denials.iter().filter(|own| !own.is_escalation());
    for action in requests.take(MOST_DENIALS).map(Check::action) {
        for grant in rbac.who_can(&action) {
            if is_slip_for(grant.subject, account) {
                let (binding, subject) = (grant.binding, grant.subject);
                found.insert(format!(
                    "{binding} names {subject}, and not ServiceAccount {account}"
                ));
            }
        }
        // Those that name every account were not written for this one.
        let own = rbac.all_bindings_for(&who);
        let own = own.filter(|(_, subject)| {
            subject.name.contains(&*account.namespace) || subject.kind != SubjectKind::Group
        });
        found.extend(own.filter_map(|(binding, _)| of_own_binding(rbac, binding, &action)));
    }
    found
}

fn is_slip_for(subject: &Subject, account: &Key) -> bool {
    // Any two short names are near each other.
    let is_near = |written: &str, meant: &str| {
        written == meant || (meant.len() > 3 && nearest(written, [meant]).is_some())
    };
    let user = format!(
        "system:serviceaccount:{}:{}",
        account.namespace, account.name
    );
    let group = format!("system:serviceaccounts:{}", account.namespace);
    match subject.kind {
        SubjectKind::ServiceAccount if subject.namespace == account.namespace => {
            is_near(&subject.name, &account.name)
        }
        SubjectKind::ServiceAccount => subject.name == account.name,
        SubjectKind::User | SubjectKind::Group => {
            let as_key = subject.name.replace(':', "/") == account.to_string();
            as_key
                || subject.name == account.name
                || is_near(&subject.name, &user)
                || is_near(&subject.name, &group)
        }
    }
}

fn of_own_binding(rbac: &Rbac, binding: &Binding, action: &Action) -> Option<String> {
    let role = role_title(&binding.role);
    let namespace = &binding.key.namespace;
    let rules = rbac.rules(binding);
    if !binding.key.is_cluster() && *namespace != action.namespace {
        let is_allowed_there = rules.iter().any(|rule| allows(rule, action));
        return is_allowed_there
            .then(|| format!("{binding} would allow it, but holds only in {namespace}"));
    }
    if rbac.role(&binding.role).is_none() {
        return Some(format!(
            "{binding} names {role}, which does not exist{}",
            meant_role(rbac, binding)
        ));
    }
    let slip = rules.iter().find_map(|rule| slip_in(rule, action))?;
    Some(format!("{role} {slip}"))
}

fn meant_role(rbac: &Rbac, binding: &Binding) -> String {
    let Key { namespace, name } = &binding.role;
    let other_scope = if namespace.is_empty() {
        &*binding.key.namespace
    } else {
        ""
    };
    if let Some(twin) = rbac.role(&Key::new(other_scope, name.clone())) {
        return format!("; did you mean {}?", role_title(&twin.key));
    }
    let beside = rbac.roles().filter(|role| role.key.namespace == *namespace);
    did_you_mean(name, beside.map(|role| &*role.key.name))
}

/// What alone keeps the rule from allowing the action.
fn slip_in(rule: &Rule, action: &Action) -> Option<String> {
    let would_allow = |change: &dyn Fn(&mut Action)| {
        let mut other = action.clone();
        change(&mut other);
        allows(rule, &other)
    };
    let needed = qualified(&action.resource, &action.group);
    let resources = rule.resources.iter().map(|own| &**own);
    let written = nearest(&action.resource, resources)?;
    if written != action.resource {
        // Pods and nodes are near too, so only the singular or another case counts.
        let is_slip = action.resource.starts_with(&written.to_lowercase())
            && would_allow(&|own| own.resource = written.into());
        return is_slip
            .then(|| format!("names the resource {written}, and not {}", action.resource));
    }
    if let Some(group) = rule
        .api_groups
        .iter()
        .find(|&group| *group != action.group && would_allow(&|own| own.group = group.clone()))
    {
        return Some(format!(
            "has {written} in the API group {group:?}, and not in {:?}",
            action.group
        ));
    }
    let name = rule.resource_names.first()?;
    would_allow(&|own| own.name = name.clone()).then(|| match &*action.verb {
        "create" | "list" if action.name.is_empty() => format!(
            "allows {} on {needed} only by name, and this request has none",
            action.verb
        ),
        _ => format!("allows {needed} only by other names"),
    })
}
