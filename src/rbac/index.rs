//! Roles and bindings, indexed by subject so that a question never scans other people's bindings.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use imbl::OrdMap;

use super::{Action, Identity, Question, rules::allows};
use crate::{
    base::{Key, Name},
    rbac::{Binding, Role, Rule, Subject, role_title},
};

/// Subjects share stamps by hash. A collision costs a local re-evaluation, never a wrong answer.
const STAMPS: usize = 4096;

/// A view of RBAC. Cloning shares everything.
#[derive(Clone)]
pub struct Rbac {
    pub(super) roles: OrdMap<Key, Arc<Role>>,
    pub(super) bindings: OrdMap<Key, Arc<Binding>>,
    by_subject: OrdMap<(u64, Key), Arc<Binding>>,
    by_role: OrdMap<(Key, Key), Arc<Binding>>,
    /// By each namespace, other than the binding's own, whose service accounts it names.
    by_home: OrdMap<(Name, Key), Arc<Binding>>,
    /// Counts the changes to roles and bindings. It starts at 1.
    generation: u64,
    /// The generation at which each subject's grants last changed.
    stamps: Arc<[u64; STAMPS]>,
    /// What [`aggregate`](Self::aggregate) would change. It is kept until a ClusterRole does.
    unaggregated: Arc<OnceLock<Vec<Arc<Role>>>>,
}

/// Stands for all the ClusterRoles of a view. Two are equal only if those are.
#[derive(Clone)]
pub(super) struct ClusterRolesVersion(Arc<OnceLock<Vec<Arc<Role>>>>);

impl PartialEq for ClusterRolesVersion {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Why an action is allowed.
#[derive(Clone, Copy, Debug)]
pub struct Grant<'a> {
    pub binding: &'a Arc<Binding>,
    pub subject: &'a Subject,
    pub rule: &'a Rule,
}

impl Default for Rbac {
    fn default() -> Self {
        Self {
            roles: OrdMap::new(),
            bindings: OrdMap::new(),
            by_subject: OrdMap::new(),
            by_role: OrdMap::new(),
            by_home: OrdMap::new(),
            generation: 1,
            stamps: Arc::new([0; STAMPS]),
            unaggregated: Arc::default(),
        }
    }
}

fn slot(fingerprint: u64) -> usize {
    fingerprint as usize % STAMPS
}

impl Rbac {
    pub fn set_role(&mut self, key: &Key, role: Option<Arc<Role>>) {
        let old = match role.clone() {
            Some(role) => self.roles.insert(key.clone(), role),
            None => self.roles.remove(key),
        };
        if old == role {
            return;
        }
        if key.is_cluster() {
            self.unaggregated = Arc::default();
        }
        // Labels and aggregation rules grant nothing, so they stamp nobody. The escalation check
        // reads them, though.
        let same_rules = old.as_ref().map(|old| &old.rules) == role.as_ref().map(|new| &new.rules);
        let bound: Vec<_> = if same_rules {
            Vec::new()
        } else {
            self.bindings_of(key).cloned().collect()
        };
        self.stamp(&bound);
    }

    pub fn set_binding(&mut self, key: &Key, binding: Option<Arc<Binding>>) {
        if self.bindings.get(key) == binding.as_ref() {
            return;
        }
        let old = self.bindings.remove(key);
        if let Some(old) = &old {
            self.by_role.remove(&(old.role.clone(), key.clone()));
            for home in other_homes(old) {
                self.by_home.remove(&(home, key.clone()));
            }
            for fingerprint in old.fingerprints() {
                self.by_subject.remove(&(fingerprint, key.clone()));
            }
        }
        if let Some(new) = &binding {
            self.bindings.insert(key.clone(), new.clone());
            self.by_role
                .insert((new.role.clone(), key.clone()), new.clone());
            for home in other_homes(new) {
                self.by_home.insert((home, key.clone()), new.clone());
            }
            for fingerprint in new.fingerprints() {
                self.by_subject
                    .insert((fingerprint, key.clone()), new.clone());
            }
        }
        self.stamp(old.iter().chain(&binding));
    }

    fn stamp<'a>(&mut self, bindings: impl IntoIterator<Item = &'a Arc<Binding>>) {
        self.generation += 1;
        let stamps = Arc::make_mut(&mut self.stamps);
        let mut fingerprints = bindings
            .into_iter()
            .flat_map(|binding| binding.fingerprints());
        for fingerprint in fingerprints.by_ref().take(STAMPS) {
            stamps[slot(fingerprint)] = self.generation;
        }
        // So that a small edit to a role is quick, however many subjects it is bound to.
        if fingerprints.next().is_some() {
            stamps.fill(self.generation);
        }
    }

    /// Gives each aggregated ClusterRole the rules that its selectors gather. Returns those that
    /// changed.
    pub fn aggregate(&mut self) -> Vec<Arc<Role>> {
        self.aggregate_within(usize::MAX).unwrap_or_default()
    }

    /// The same, unless it takes more [steps](Self::outdated_aggregates).
    pub(super) fn aggregate_within(&mut self, steps: usize) -> Option<Vec<Arc<Role>>> {
        if self.unaggregated.get().is_none() {
            let outdated = self.outdated_aggregates(steps)?;
            self.unaggregated.get_or_init(|| outdated);
        }
        let filled = self.unaggregated.get()?.clone();
        for role in &filled {
            self.set_role(&role.key, Some(role.clone()));
        }
        self.unaggregated.get_or_init(Vec::new);
        Some(filled)
    }

    pub(super) fn cluster_roles_version(&self) -> ClusterRolesVersion {
        ClusterRolesVersion(self.unaggregated.clone())
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// False if nothing that is granted to `who` has changed after that generation, which must be
    /// one of this value's own past.
    pub fn changed_since(&self, generation: u64, who: &Identity) -> bool {
        who.fingerprints()
            .iter()
            .any(|&fingerprint| self.stamps[slot(fingerprint)] > generation)
    }

    pub fn role(&self, key: &Key) -> Option<&Arc<Role>> {
        self.roles.get(key)
    }

    pub fn roles(&self) -> impl Iterator<Item = &Arc<Role>> {
        self.roles.values()
    }

    pub fn bindings(&self) -> impl Iterator<Item = &Arc<Binding>> {
        self.bindings.values()
    }

    pub fn cluster_roles(&self) -> impl Iterator<Item = &Arc<Role>> {
        self.roles_in("")
    }

    /// The Roles of a namespace, or with none the ClusterRoles.
    pub fn roles_in(&self, namespace: &str) -> impl Iterator<Item = &Arc<Role>> + use<'_> {
        within(&self.roles, namespace)
    }

    /// The RoleBindings of a namespace, or with none the ClusterRoleBindings.
    pub fn bindings_in(&self, namespace: &str) -> impl Iterator<Item = &Arc<Binding>> + use<'_> {
        within(&self.bindings, namespace)
    }

    /// The bindings that name service accounts of the namespace, and are not in it.
    pub fn bindings_abroad<'a>(&'a self, home: &'a Name) -> impl Iterator<Item = &'a Arc<Binding>> {
        let from_first = self.by_home.range((home.clone(), Key::default())..);
        from_first
            .take_while(move |((own, _), _)| own == home)
            .map(|(_, binding)| binding)
    }

    /// The rules that a binding hands out: none if its role is missing.
    pub fn rules(&self, binding: &Binding) -> &[Rule] {
        self.role(&binding.role).map_or(&[], |role| &role.rules)
    }

    pub fn bindings_of<'a>(&'a self, role: &'a Key) -> impl Iterator<Item = &'a Arc<Binding>> {
        let from_first = self.by_role.range((role.clone(), Key::default())..);
        from_first
            .take_while(move |((bound, _), _)| bound == role)
            .map(|(_, binding)| binding)
    }

    /// Every binding that names `who`, in any namespace. One that names it twice comes twice.
    pub fn all_bindings_for<'a>(
        &'a self,
        who: &'a Identity,
    ) -> impl Iterator<Item = (&'a Arc<Binding>, &'a Subject)> {
        self.naming(who, None)
    }

    /// The bindings that name `who` and hold in the namespace, the cluster-wide ones first.
    pub fn bindings_for<'a>(
        &'a self,
        who: &'a Identity,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a Arc<Binding>, &'a Subject)> {
        scopes(namespace).flat_map(move |scope| self.naming(who, Some(scope)))
    }

    fn naming<'a>(
        &'a self,
        who: &'a Identity,
        scope: Option<Key>,
    ) -> impl Iterator<Item = (&'a Arc<Binding>, &'a Subject)> {
        who.fingerprints().iter().flat_map(move |&wanted| {
            let scope = scope.clone();
            self.by_subject
                .range((wanted, scope.clone().unwrap_or_default())..)
                .take_while(move |((found, key), _)| {
                    *found == wanted
                        && (scope.as_ref()).is_none_or(|scope| scope.namespace == key.namespace)
                })
                .filter_map(|(_, binding)| Some((binding, binding.subject_for(who)?)))
        })
    }

    pub fn grants<'a>(&'a self, question: &'a Question) -> impl Iterator<Item = Grant<'a>> {
        self.bindings_for(&question.who, &question.action.namespace)
            .filter_map(|(binding, subject)| {
                let rule = self
                    .rules(binding)
                    .iter()
                    .find(|rule| allows(rule, &question.action))?;
                Some(Grant {
                    binding,
                    subject,
                    rule,
                })
            })
    }

    /// A grant for every subject of every binding that allows the action.
    pub fn who_can<'a>(&'a self, action: &'a Action) -> impl Iterator<Item = Grant<'a>> {
        scopes(&action.namespace)
            .flat_map(|scope| self.bindings_in(&scope.namespace))
            .flat_map(|binding| {
                let rule = self.rules(binding).iter().find(|rule| allows(rule, action));
                rule.into_iter().flat_map(move |rule| {
                    binding.subjects.iter().map(move |subject| Grant {
                        binding,
                        subject,
                        rule,
                    })
                })
            })
    }
}

fn within<'a, T>(
    map: &'a OrdMap<Key, T>,
    namespace: &str,
) -> impl Iterator<Item = &'a T> + use<'a, T> {
    let first = Key::new(namespace, "");
    map.range(first.clone()..)
        .take_while(move |(key, _)| key.namespace == first.namespace)
        .map(|(_, object)| object)
}

fn other_homes(binding: &Binding) -> impl Iterator<Item = Name> {
    let homes = binding.subjects.iter().filter_map(Subject::home);
    homes.filter(|home| *home != binding.key.namespace)
}

/// Where the bindings live that hold in the namespace, each as the first key that it could have.
fn scopes(namespace: &str) -> impl Iterator<Item = Key> {
    let own = (!namespace.is_empty()).then(|| Key::new(namespace, Name::default()));
    std::iter::once(Key::default()).chain(own)
}

impl fmt::Display for Grant<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} gives {} to {}",
            self.binding,
            role_title(&self.binding.role),
            self.subject
        )
    }
}
