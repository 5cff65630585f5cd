//! What a namespace's findings read of the other namespaces that its policies name. Whoever may not
//! list those gets no such finding.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

use crate::{
    base::{Key, LabelIndex, Labels, Name, Requirement, Selector, names::is_dns_label},
    model::{
        core::{NAME_LABEL, Namespace},
        istio::AuthorizationPolicy,
        network::{Direction, NetworkPolicy, Peer},
    },
    policy::{
        mesh::{AUTHORIZATION_POLICIES, Member, Roll, authorization::patterns::Named},
        network::{NETWORK_POLICIES, RuleOf},
        workloads::{self, SERVICES, Services},
    },
    snapshot::{Input, Inputs, Kind, NAMESPACES, Place, Scope, Snapshot},
};

/// Many namespaces may name one, and each would go through all of its workloads.
const MAX_WORKLOADS_ELSEWHERE: usize = 500;

/// People often expect it on every namespace.
pub const FALSE_NAME_LABEL: &str = "name";

fn kinds() -> impl Iterator<Item = Kind> {
    workloads::kinds().into_iter().chain([SERVICES.kind()])
}

pub fn inputs() -> Inputs {
    let looks_out = |snapshot: &Snapshot, name: &str| {
        let mut policies = snapshot.within(&NETWORK_POLICIES, name);
        policies.any(|(_, own)| selectors(own).next().is_some())
            || !named(snapshot, name).is_empty()
    };
    let namespaces = Input::new(Place::Anywhere, [NAMESPACES.kind()])
        .when(looks_out)
        .felt_in(readers_of_namespaces);
    let contents = Input::new(Place::Each(named), kinds())
        .when(|snapshot, _| snapshot.refusals([NAMESPACES.kind()]).is_empty())
        .felt_in(|old, new| {
            let changed = kinds().flat_map(|kind| new.changed_keys(old, kind));
            naming(new, changed.map(|key| &key.namespace).collect())
        });
    Inputs::from([namespaces, contents])
}

fn selectors(policy: &NetworkPolicy) -> impl Iterator<Item = &Selector> {
    let rules = Direction::BOTH
        .into_iter()
        .flat_map(|own| RuleOf::all(policy, own));
    rules
        .flat_map(|own| &own.rule.peers)
        .filter_map(|peer| match peer {
            Peer::Pods { namespaces, .. } => namespaces.as_ref().filter(|own| !own.selects_all()),
            Peer::Block(_) => None,
        })
}

/// The values that a selector asks for under this key.
pub fn values<'a>(selector: &'a Selector, key: &str) -> Vec<&'a str> {
    let mut requirements = selector.requirements().into_iter();
    requirements
        .find(|own| own.0 == key)
        .map(|(_, values)| values)
        .unwrap_or_default()
}

/// Whether a finding about this peer of the rule looks at workloads.
pub fn looks_at_pods(of: RuleOf<'_>, pods: &Selector) -> bool {
    !pods.selects_all() || (of.direction == Direction::Egress && !of.rule.ports.is_empty())
}

fn named_by_network(policy: &NetworkPolicy) -> impl Iterator<Item = &str> {
    let mut names = Vec::new();
    for of in Direction::BOTH
        .into_iter()
        .flat_map(|own| RuleOf::all(policy, own))
    {
        for peer in &of.rule.peers {
            if let Peer::Pods {
                namespaces: Some(selector),
                pods,
            } = peer
            {
                names.extend(values(selector, FALSE_NAME_LABEL));
                names.extend(
                    values(selector, NAME_LABEL)
                        .into_iter()
                        .filter(|_| looks_at_pods(of, pods)),
                );
            }
        }
    }
    names.into_iter()
}

fn named_by_mesh(policy: &AuthorizationPolicy) -> impl Iterator<Item = &str> {
    let home = &policy.attachment.key.namespace;
    policy.tests().flat_map(move |test| {
        let values = test.values.iter();
        values.filter_map(move |value| Named::by(&test.attribute, value, home).namespace())
    })
}

fn named(snapshot: &Snapshot, namespace: &str) -> BTreeSet<Name> {
    let of_network = snapshot
        .within(&NETWORK_POLICIES, namespace)
        .flat_map(|(_, own)| named_by_network(own));
    let of_mesh = snapshot
        .within(&AUTHORIZATION_POLICIES, namespace)
        .flat_map(|(_, own)| named_by_mesh(own));
    let others = of_network
        .chain(of_mesh)
        .filter(|name| *name != namespace && is_dns_label(name));
    others.map(Name::new).collect()
}

/// For each namespace, those whose policies name it.
struct Naming(HashMap<Name, BTreeSet<Name>>);

impl Naming {
    fn new<'a, T, I: Iterator<Item = &'a str>>(
        policies: Vec<(&Key, &'a T)>,
        named: fn(&'a T) -> I,
    ) -> Self {
        let mut readers: HashMap<Name, BTreeSet<Name>> = HashMap::new();
        for (key, policy) in policies {
            for name in named(policy) {
                readers
                    .entry(name.into())
                    .or_default()
                    .insert(key.namespace.clone());
            }
        }
        Self(readers)
    }
}

/// One whose policies have changed is affected by that anyway.
fn naming<'a>(snapshot: &'a Snapshot, changed: BTreeSet<&Name>) -> Vec<&'a Name> {
    let indexes = [
        snapshot.index(&NETWORK_POLICIES, |all| Naming::new(all, named_by_network)),
        snapshot.index(&AUTHORIZATION_POLICIES, |all| {
            Naming::new(all, named_by_mesh)
        }),
    ];
    let readers = changed
        .into_iter()
        .flat_map(|name| indexes.iter().filter_map(move |own| own.0.get(name)));
    readers
        .flatten()
        .filter_map(|name| Some(&snapshot.namespace(name)?.name))
        .collect()
}

fn readers_of_namespaces<'a>(old: &'a Snapshot, new: &'a Snapshot) -> Vec<&'a Name> {
    let changed = new.changed_keys(old, NAMESPACES.kind());
    let mut readers = naming(new, changed.map(|key| &key.name).collect());
    for (key, policy) in new.all(&NETWORK_POLICIES) {
        if selectors(policy).any(|own| selects_any(old, own) != selects_any(new, own)) {
            readers.push(&key.namespace);
        }
    }
    readers
}

struct ByLabels(LabelIndex, Vec<Name>);

pub fn selects_any(snapshot: &Snapshot, selector: &Selector) -> bool {
    let index = snapshot.index(&NAMESPACES, |all| {
        let labels = LabelIndex::new(all.iter().map(|(_, own)| &own.labels));
        ByLabels(
            labels,
            all.iter().map(|(key, _)| key.name.clone()).collect(),
        )
    });
    let candidates = index.0.candidates(&selector.requirements());
    let mut namespaces = candidates.filter_map(|position| snapshot.namespace(&index.1[position]));
    namespaces.any(|namespace| selector.matches(&namespace.labels))
}

/// All the workloads of one namespace.
pub struct Residents<'a> {
    members: Vec<Member<'a>>,
    by_labels: LabelIndex,
    by_account: HashMap<&'a str, Vec<usize>>,
    pub services: Option<Services<'a>>,
}

impl<'a> Residents<'a> {
    fn of(snapshot: &'a Snapshot, name: &str) -> Self {
        let mut members = Vec::new();
        if let Some(namespace) = snapshot.namespace(name) {
            let roll = Roll::new(snapshot, namespace);
            members.extend(workloads::pods(snapshot, namespace).map(|pod| roll.member(pod)));
        }
        let mut by_account: HashMap<&str, Vec<usize>> = HashMap::new();
        for (position, member) in members.iter().enumerate() {
            by_account
                .entry(&member.pod.spec.account)
                .or_default()
                .push(position);
        }
        let has_services = snapshot
            .gaps(&[SERVICES.kind()], &Scope::of(name))
            .is_empty();
        Self {
            by_labels: LabelIndex::new(members.iter().map(|own| &own.pod.labels)),
            services: has_services.then(|| Services::of(snapshot, name)),
            by_account,
            members,
        }
    }

    pub fn selected<'r>(
        &'r self,
        requirements: &[Requirement<'_>],
        selects: impl Fn(&Labels) -> bool + 'r,
    ) -> impl Iterator<Item = &'r Member<'a>> + 'r {
        let candidates = self.by_labels.candidates(requirements);
        candidates
            .map(|own| &self.members[own])
            .filter(move |own| selects(&own.pod.labels))
    }

    pub fn accounts(&self) -> impl Iterator<Item = &str> {
        self.by_account.keys().copied()
    }

    /// With no name, all of them.
    pub fn running_as(&self, account: Option<&str>) -> Box<dyn Iterator<Item = &Member<'a>> + '_> {
        match account.map(|name| self.by_account.get(name)) {
            Some(found) => Box::new(found.into_iter().flatten().map(|&own| &self.members[own])),
            None => Box::new(self.members.iter()),
        }
    }
}

pub struct Elsewhere<'a> {
    snapshot: &'a Snapshot,
    home: &'a Namespace,
    read: RefCell<HashMap<Name, Option<Rc<Residents<'a>>>>>,
}

impl<'a> Elsewhere<'a> {
    pub fn new(snapshot: &'a Snapshot, home: &'a Namespace) -> Self {
        Self {
            snapshot,
            home,
            read: RefCell::default(),
        }
    }

    pub fn knows_namespaces(&self) -> bool {
        self.snapshot
            .gaps(&[NAMESPACES.kind()], &Scope::All)
            .is_empty()
    }

    /// `None` if they are not all known. It may be asked of the namespace itself too.
    pub fn residents(&self, name: &str) -> Option<Rc<Residents<'a>>> {
        let mut read = self.read.borrow_mut();
        let read = read.entry(name.into()).or_insert_with(|| {
            let kinds_of_workloads = workloads::kinds().into_iter();
            let mut keys =
                kinds_of_workloads.flat_map(|kind| self.snapshot.keys_within(kind, name));
            let is_readable = self.home.name == name
                || (self.knows_namespaces()
                    && is_dns_label(name)
                    && self.snapshot.refusals(kinds()).is_empty()
                    && keys.nth(MAX_WORKLOADS_ELSEWHERE).is_none());
            let is_known = is_readable && workloads::are_known(self.snapshot, name);
            is_known.then(|| Rc::new(Residents::of(self.snapshot, name)))
        });
        read.clone()
    }
}
