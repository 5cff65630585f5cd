//! Section 5.1 of the CIS Kubernetes Benchmark, version 1.10.

use std::collections::BTreeSet;

use crate::{
    finding::{Finding, Rule},
    policy::grants,
    rbac::{Objects, Power, Subject, SubjectKind},
    routes::Step,
    snapshot::Snapshot,
};

/// Those that a finding can go against, each with what it is about.
pub const CONTROLS: [(&str, &str); 11] = [
    ("5.1.1", "cluster-admin"),
    ("5.1.2", "reading Secrets"),
    ("5.1.4", "starting pods"),
    ("5.1.5", "rights of default service accounts"),
    ("5.1.7", "the group system:masters"),
    ("5.1.8", "bind, escalate and impersonate"),
    ("5.1.9", "creating PersistentVolumes"),
    ("5.1.10", "nodes/proxy"),
    ("5.1.11", "approving certificates"),
    ("5.1.12", "webhook configurations"),
    ("5.1.13", "creating tokens"),
];

fn of_power(power: Power) -> Option<&'static str> {
    use {Objects::*, Power::*};
    Some(match power {
        Everything => "5.1.1",
        ReadSecrets | PatchSecrets | Delete(Secrets) | DeleteAll(Secrets) => "5.1.2",
        Create(Pods | Workloads) | Edit(Workloads) => "5.1.4",
        Bind(_) | Escalate(_) | ImpersonateAccounts | ImpersonateGroups | ImpersonateUsers => {
            "5.1.8"
        }
        Create(Volumes) => "5.1.9",
        ProxyNodes => "5.1.10",
        Approve | UpdateApprovals => "5.1.11",
        Create(MutatingWebhooks | ValidatingWebhooks)
        | Edit(MutatingWebhooks | ValidatingWebhooks) => "5.1.12",
        CreateTokens => "5.1.13",
        _ => return None,
    })
}

fn of_subject(subject: &Subject) -> Option<&'static str> {
    match (subject.kind, subject.name.as_str()) {
        (SubjectKind::ServiceAccount, "default") => Some("5.1.5"),
        (SubjectKind::Group, "system:masters") => Some("5.1.7"),
        _ => None,
    }
}

/// Every route ends at cluster-admin, so each goes against the first control.
pub fn of_route(route: &[Step]) -> BTreeSet<&'static str> {
    let powers = route.iter().filter_map(|step| step.right.as_ref()?.power);
    let of_subjects = route.iter().filter_map(|step| of_subject(&step.subject));
    powers
        .chain([Power::Everything])
        .filter_map(of_power)
        .chain(of_subjects)
        .collect()
}

pub fn of_grant(snapshot: &Snapshot, finding: &Finding) -> BTreeSet<&'static str> {
    let key = &finding.object.key;
    let binding = snapshot
        .get(grants::table_of(key), key)
        .filter(|_| finding.rule == Rule::GrantedToEveryone);
    let Some(role) = binding.and_then(|own| snapshot.rbac.role(&own.role)) else {
        return BTreeSet::new();
    };
    let powers = role.powers();
    // Naming every other control too would say no more.
    let count = if powers.first() == Some(&Power::Everything) {
        1
    } else {
        powers.len()
    };
    powers[..count]
        .iter()
        .copied()
        .filter_map(of_power)
        .collect()
}
