//! The rights that subjects gain and lose, and the bindings and roles that are behind that.

use std::collections::{BTreeMap, BTreeSet};

use super::{Category, Change, Report, Risk, causes::Clause};
use crate::{
    base::{Key, Name, text::some_of},
    finding::ObjectRef,
    rbac::{self, Action, Binding, Role, Rule, Subject, rights::lacking},
    snapshot::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES, Snapshot},
};

/// The single rights that are compared one by one, in each direction.
pub const BUDGET: usize = 2_000_000;
const SHOWN: usize = 3;

/// What a reviewer looks for first, each with the requests that show it.
const POWERS: [(&str, &str, &str, &str); 7] = [
    ("reads Secrets", "get list watch", "", "secrets"),
    (
        "grants rights",
        "bind create escalate patch update",
        rbac::GROUP,
        "clusterrolebindings clusterroles rolebindings roles",
    ),
    (
        "acts as others",
        "impersonate",
        "",
        "groups serviceaccounts users",
    ),
    (
        "runs commands in pods",
        "create get",
        "",
        "nodes/proxy pods/attach pods/exec",
    ),
    ("makes tokens", "create", "", "serviceaccounts/token"),
    ("runs pods", "create", "", "pods"),
    (
        "changes workloads",
        "create patch update",
        "apps",
        "daemonsets deployments statefulsets",
    ),
];

/// What the rules let their holder do, to follow "which".
pub fn powers(rules: &[Rule]) -> String {
    let allow = |verb: &str, group: &str, resource: &str| {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let action = Action::resource(verb, group, resource).subresource(subresource);
        rules.iter().any(|rule| {
            let name = rule.resource_names.first().map_or("", Name::as_str);
            rbac::allows(rule, &action.clone().name(name))
        })
    };
    if allow("*", "*", "*") {
        return "may do anything".into();
    }
    let held = POWERS.iter().filter(|(_, verbs, group, resources)| {
        verbs.split(' ').any(|verb| {
            resources
                .split(' ')
                .any(|resource| allow(verb, group, resource))
        })
    });
    match &held
        .map(|(power, ..)| *power)
        .take(SHOWN)
        .collect::<Vec<_>>()[..]
    {
        [] => format!("may {}", some_of(rules, 1, ", ")),
        [only] => (*only).into(),
        [first @ .., last] => format!("{} and {last}", first.join(", ")),
    }
}

pub fn compare(before: &Snapshot, after: &Snapshot, report: &mut Report<'_>) {
    for (holding, lacking, risk) in [
        (after, before, Risk::Weakens),
        (before, after, Risk::Tightens),
    ] {
        let mut direction = Direction {
            holding,
            lacking,
            risk,
            budget: BUDGET,
            grants: BTreeMap::new(),
        };
        direction.compare(report);
        direction.tell(report);
    }
}

/// The bindings of `snapshot` that may grant what they do not in `other`: they differ, or their
/// roles do.
pub fn differing_bindings<'a>(snapshot: &'a Snapshot, other: &'a Snapshot) -> Vec<&'a Binding> {
    let mut bindings = Vec::new();
    for table in [&ROLE_BINDINGS, &CLUSTER_ROLE_BINDINGS] {
        bindings.extend(
            snapshot
                .changes_since(other, table)
                .filter_map(|change| change.new),
        );
    }
    for table in [&ROLES, &CLUSTER_ROLES] {
        for change in snapshot.changes_since(other, table) {
            bindings.extend(snapshot.rbac.bindings_of(change.key).map(AsRef::as_ref));
        }
    }
    bindings.sort_by_key(|binding| &binding.key);
    bindings.dedup_by_key(|binding| &binding.key);
    bindings
}

/// The rights that one side has and the other lacks.
struct Direction<'a> {
    holding: &'a Snapshot,
    lacking: &'a Snapshot,
    risk: Risk,
    budget: usize,
    grants: BTreeMap<Through<'a>, Grant<'a>>,
}

/// Which of the two was changed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Through<'a> {
    Binding { binding: &'a Key, role: &'a Key },
    Role(&'a Key),
}

#[derive(Default)]
struct Grant<'a> {
    subjects: BTreeSet<&'a Subject>,
    /// None if the role is not known.
    rules: BTreeSet<Rule>,
}

impl<'a> Direction<'a> {
    fn compare(&mut self, report: &mut Report<'_>) {
        let mut by_holder: BTreeMap<(&Subject, &Name), Vec<&Binding>> = BTreeMap::new();
        for binding in differing_bindings(self.holding, self.lacking) {
            for subject in binding
                .subjects
                .iter()
                .filter(|_| !report.gone.contains(&binding.key.namespace))
            {
                by_holder
                    .entry((subject, &binding.key.namespace))
                    .or_default()
                    .push(binding);
            }
        }
        for ((subject, namespace), bindings) in by_holder {
            let rules = self.lacked(subject, &bindings);
            for rule in &rules {
                report.list(self.change(subject, namespace, rule.to_string(), self.risk));
            }
            for &binding in &bindings {
                let is_bound_on_both = self.is_bound_on_other_side(binding, subject);
                let rules = match bindings.len() {
                    1 => rules.clone(),
                    _ if rules.is_empty() => Vec::new(),
                    _ => self.lacked(subject, &[binding]),
                };
                // On a cluster a missing role grants nothing. Files may be only a part of one.
                let is_unknown = self.holding.rbac.role(&binding.role).is_none()
                    && !self.holding.catalog.is_live()
                    && !is_bound_on_both;
                if is_unknown {
                    let rights = format!("what {} grants", rbac::role_title(&binding.role));
                    report.list(self.change(
                        subject,
                        namespace,
                        rights,
                        self.risk_of_unknown_role(),
                    ));
                } else if rules.is_empty() {
                    continue;
                }
                let through = match is_bound_on_both {
                    true => Through::Role(&binding.role),
                    false => Through::Binding {
                        binding: &binding.key,
                        role: &binding.role,
                    },
                };
                let grant = self.grants.entry(through).or_default();
                grant.subjects.insert(subject);
                grant.rules.extend(rules);
            }
        }
    }

    fn risk_of_unknown_role(&self) -> Risk {
        if self.risk == Risk::Weakens {
            Risk::Unknown
        } else {
            self.risk
        }
    }

    /// The bindings are of one namespace.
    fn lacked(&mut self, subject: &Subject, bindings: &[&Binding]) -> Vec<Rule> {
        let granted = bindings
            .iter()
            .flat_map(|binding| self.holding.rbac.rules(binding));
        let namespace = bindings
            .first()
            .map_or("", |binding| &binding.key.namespace);
        lacking(
            &self.lacking.rbac,
            &subject.identity(),
            namespace,
            granted,
            &mut self.budget,
        )
    }

    fn is_bound_on_other_side(&self, binding: &Binding, subject: &Subject) -> bool {
        let who = subject.identity();
        let mut others = self.lacking.rbac.bindings_for(&who, &binding.key.namespace);
        others.any(|(other, _)| other.role == binding.role)
    }

    fn change(&self, subject: &Subject, namespace: &Name, rights: String, risk: Risk) -> Change {
        let (before, after) = match self.risk {
            Risk::Weakens => (None, Some(rights)),
            _ => (Some(rights), None),
        };
        Change {
            category: Category::Rights,
            subject: subject.to_string(),
            before,
            after,
            namespace: namespace.clone(),
            risk,
        }
    }

    fn tell(&self, report: &mut Report<'_>) {
        let is_gain = self.risk == Risk::Weakens;
        for (through, Grant { subjects, rules }) in &self.grants {
            let subjects = some_of(subjects, SHOWN, ", ");
            let rules = rbac::rights::compact(rules.iter().cloned());
            let (object, risk, text) = match *through {
                Through::Binding { binding, role } => {
                    let scope = if binding.is_cluster() {
                        " everywhere"
                    } else {
                        ""
                    };
                    let role = format!("the role {}{scope}", role.name);
                    let (risk, text) = match (is_gain, rules.is_empty()) {
                        (true, true) => (
                            Risk::Unknown,
                            format!("gives {subjects} {role}, which is not among the files"),
                        ),
                        (true, false) => (
                            self.risk,
                            format!("gives {subjects} {role}, which {}", powers(&rules)),
                        ),
                        (false, _) => (self.risk, format!("takes {role} from {subjects}")),
                    };
                    (object("RoleBinding", binding), risk, text)
                }
                Through::Role(role) => {
                    let rights = some_of(&rules, SHOWN, " and to ");
                    let part = self.changed_part(role);
                    let via = part
                        .map(|_| format!(", as a part of the role {}", role.name))
                        .unwrap_or_default();
                    let text = match powers(&rules) {
                        _ if !is_gain => {
                            format!("takes from {subjects} the right to {rights}{via}")
                        }
                        // A few plain rules speak for themselves.
                        _ if rules.len() <= SHOWN && !rights.contains('*') => {
                            format!("gives {subjects} the right to {rights}{via}")
                        }
                        powers => {
                            format!("gives {subjects} the right to {rights}{via}, which {powers}")
                        }
                    };
                    (object("Role", part.unwrap_or(role)), self.risk, text)
                }
            };
            report.causes.add(object, Clause::new(risk, text), None);
        }
    }

    /// The changed ClusterRole that an aggregated one takes its new rules from.
    fn changed_part(&self, whole: &Key) -> Option<&'a Key> {
        let role = self
            .holding
            .rbac
            .role(whole)
            .filter(|role| role.is_aggregated())?;
        let known = self
            .lacking
            .rbac
            .role(whole)
            .map_or(&[][..], |other| &other.rules);
        let gives = |part: &&Role| {
            part.rules
                .iter()
                .any(|rule| role.rules.contains(rule) && !known.contains(rule))
        };
        let changed = self
            .holding
            .changes_since(self.lacking, &CLUSTER_ROLES)
            .filter_map(|change| change.new);
        changed
            .filter(|part| !part.is_aggregated())
            .find(gives)
            .map(|part| &part.key)
    }
}

fn object(kind: &str, key: &Key) -> ObjectRef {
    let scope = if key.is_cluster() { "Cluster" } else { "" };
    ObjectRef::new(&format!("{scope}{kind}"), key)
}
