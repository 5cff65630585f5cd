//! What an answer about a namespace is computed from, said once.
//!
//! Four things follow from one [`Inputs`]:
//!
//! - [`gaps`](Inputs::gaps): why the answer may be wrong.
//! - [`selections`](Inputs::selections): what the CLI must fetch.
//! - [`kinds`](Inputs::kinds): what the operator watches, and waits for.
//! - [`affected`](Inputs::affected): the namespaces whose answer a change can alter.
//!
//! The catalog is always there, so it is declared only as the [objects](Inputs::resources_named_by)
//! whose names are looked up in it.

use std::{collections::BTreeSet, sync::Arc};

use super::{Kind, NamesResources, RBAC, Reach, Scope, Snapshot, Table};
use crate::base::{Gap, Gaps, Key, Name, SyncState};

/// Cluster-scoped objects have no EffectivePolicy, so findings about them appear in this
/// namespace's alone.
pub const CLUSTER_FINDINGS_NAMESPACE: &str = "kube-system";

/// The namespace whose findings are about this object.
pub fn home_of(key: &Key) -> &str {
    if key.is_cluster() {
        CLUSTER_FINDINGS_NAMESPACE
    } else {
        &key.namespace
    }
}

/// Where objects are read. A cluster-scoped or pinned kind is read whole from any place.
#[derive(Clone)]
pub enum Place {
    /// In the namespace that the answer is about.
    Own,
    /// In one namespace, whose name the snapshot holds. What it is read from must be an input too.
    Root(fn(&Snapshot) -> &str),
    Named(Name),
    /// In those that the namespace's own objects name, which must be an input too.
    Each(fn(&Snapshot, &str) -> BTreeSet<Name>),
    Anywhere,
}

/// Who answers access questions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Authority {
    /// The snapshot's own RBAC: for files, and for a change that has not happened.
    LocalRbac,
    /// The API server, asked once.
    ApiServer,
    /// The API server, through the operator's cache.
    Cache,
}

impl Authority {
    pub const ALL: [Self; 3] = [Self::LocalRbac, Self::ApiServer, Self::Cache];
}

type Condition = Arc<dyn Fn(&Snapshot, &str) -> bool + Send + Sync>;

/// From the old snapshot and the new, the namespaces in which a change has an effect.
type Reached = Arc<dyn for<'a> Fn(&'a Snapshot, &'a Snapshot) -> Vec<&'a Name> + Send + Sync>;

/// Some kinds, and where they are read.
#[derive(Clone)]
pub struct Input {
    kinds: Vec<Kind>,
    place: Place,
    reads: Reads,
    conditions: Vec<Condition>,
    reached: Option<Reached>,
}

#[derive(Clone, Copy, PartialEq)]
enum Reads {
    Objects,
    /// A refusal to list them is no gap.
    ObjectsIfAllowed,
    /// Only that their watch is sound.
    SyncState,
}

impl Input {
    pub fn new(place: Place, kinds: impl IntoIterator<Item = Kind>) -> Self {
        Self {
            kinds: kinds.into_iter().collect(),
            place,
            reads: Reads::Objects,
            conditions: Vec::new(),
            reached: None,
        }
    }

    /// Of the table's objects in that place, those that [reach](Snapshot::reaching) the namespace.
    /// The namespace itself must be an input too.
    pub fn reaching<T: Reach>(place: Place, table: &'static Table<T>) -> Self {
        Self::new(place, [table.kind()]).felt_in(|old, new| {
            let reached = new.reach_of_changes(old, table);
            new.namespaces()
                .filter(|namespace| !reached.candidates(&namespace.labels).is_empty())
                .map(|namespace| &namespace.name)
                .collect()
        })
    }

    /// Narrows the namespaces that a change to its objects affects, from the old snapshot and the
    /// new.
    pub fn felt_in(
        self,
        reached: impl for<'a> Fn(&'a Snapshot, &'a Snapshot) -> Vec<&'a Name> + Send + Sync + 'static,
    ) -> Self {
        Self {
            reached: Some(Arc::new(reached)),
            ..self
        }
    }

    /// For what only sharpens an answer: with no right to list it, the answer does without.
    pub fn unless_forbidden(self) -> Self {
        Self {
            reads: Reads::ObjectsIfAllowed,
            ..self
        }
    }

    /// Access questions about that place.
    pub fn access(authority: Authority, place: Place) -> Self {
        match authority {
            Authority::LocalRbac => Self::new(place, RBAC),
            Authority::ApiServer => Self::new(place, []),
            // An evaluation's read set says exactly which RBAC events matter to it, as long as they
            // arrive.
            Authority::Cache => Self {
                reads: Reads::SyncState,
                ..Self::new(place, RBAC)
            },
        }
    }

    /// Is an input only for the namespaces where this holds. What the condition reads must be an
    /// input too.
    pub fn when(
        mut self,
        condition: impl Fn(&Snapshot, &str) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.conditions.push(Arc::new(condition));
        self
    }

    fn applies(&self, snapshot: &Snapshot, namespace: &str) -> bool {
        self.conditions
            .iter()
            .all(|holds| holds(snapshot, namespace))
    }

    fn scopes(&self, snapshot: &Snapshot, namespace: &str) -> Vec<Scope> {
        match &self.place {
            Place::Own => vec![Scope::of(namespace)],
            Place::Root(root) => vec![Scope::of(root(snapshot))],
            Place::Named(name) => vec![Scope::of(name)],
            Place::Each(named) => {
                let names = named(snapshot, namespace).into_iter();
                names.map(Scope::Namespace).collect()
            }
            Place::Anywhere => vec![Scope::All],
        }
    }

    /// Whether the change is to something that every namespace reads alike.
    fn changes_for_all(&self, old: &Snapshot, new: &Snapshot, kind: Kind) -> bool {
        if !new.has_same_state(old, kind) {
            return true;
        }
        if self.reads == Reads::SyncState || self.is_own(kind) {
            return false;
        }
        let scopes = match self.place {
            Place::Each(_) => vec![Scope::All],
            // What is left is the same scope for every namespace, so none need be named.
            _ => [self.scopes(old, ""), self.scopes(new, "")].concat(),
        };
        new.changed_keys(old, kind)
            .any(|key| scopes.iter().any(|scope| kind.is_in(scope, key)))
    }

    fn is_own(&self, kind: Kind) -> bool {
        matches!(self.place, Place::Own) && kind.is_per_namespace()
    }

    fn add_affected(&self, old: &Snapshot, new: &Snapshot, affected: &mut Affected) {
        let applies =
            |namespace: &&Name| self.applies(old, namespace) || self.applies(new, namespace);
        let mut for_all = false;
        for &kind in self
            .kinds
            .iter()
            .filter(|&&kind| !new.shares_table(old, kind))
        {
            for_all |= self.changes_for_all(old, new, kind);
            if self.reads != Reads::SyncState && self.is_own(kind) {
                let namespaces = new
                    .changed_keys(old, kind)
                    .map(|key| kind.namespace_of(key));
                affected
                    .directly
                    .extend(namespaces.filter(applies).cloned());
            }
        }
        if for_all {
            let names = self.readers(old, new).into_iter();
            affected.indirectly.extend(names.filter(applies).cloned());
        }
    }

    /// The namespaces that see a change to what all of them read. A gap is seen everywhere.
    fn readers<'a>(&self, old: &'a Snapshot, new: &'a Snapshot) -> Vec<&'a Name> {
        let has_same_gaps =
            |&kind: &Kind| new.has_same_state(old, kind) && new.has_same_unreadable(old, kind);
        match &self.reached {
            Some(reached) if self.kinds.iter().all(has_same_gaps) => reached(old, new),
            _ => names_in_either(old, new).collect(),
        }
    }
}

/// From the old snapshot and the new, the objects that the catalog has redefined.
type Lookup = Arc<dyn for<'a> Fn(&Snapshot, &'a Snapshot) -> Vec<&'a Key> + Send + Sync>;

#[derive(Clone, Default)]
pub struct Inputs {
    inputs: Vec<Input>,
    lookups: Vec<Lookup>,
    checks: Vec<fn(&Snapshot) -> Option<Gap>>,
    reports_unreadable: bool,
}

/// The namespaces whose answer may differ. It errs on the side of too many.
#[derive(Debug, Default)]
pub struct Affected {
    /// An object of their own changed.
    pub directly: BTreeSet<Name>,
    /// Something changed that many of them read.
    pub indirectly: BTreeSet<Name>,
}

impl Affected {
    pub fn all(self) -> BTreeSet<Name> {
        let Self {
            mut directly,
            mut indirectly,
        } = self;
        indirectly.append(&mut directly);
        indirectly
    }
}

impl FromIterator<Input> for Inputs {
    fn from_iter<I: IntoIterator<Item = Input>>(inputs: I) -> Self {
        Self {
            inputs: inputs.into_iter().collect(),
            ..Self::default()
        }
    }
}

impl<const N: usize> From<[Input; N]> for Inputs {
    fn from(inputs: [Input; N]) -> Self {
        Self::from_iter(inputs)
    }
}

impl Inputs {
    /// Whatever unreadable objects, of any kind, are [at home](home_of) in the namespace. Nothing
    /// is fetched for this.
    pub fn unreadable_objects() -> Self {
        Self {
            reports_unreadable: true,
            ..Self::default()
        }
    }

    /// The resources that the table's objects name: the namespace's own objects, or all if they are
    /// cluster-scoped.
    pub fn resources_named_by<T: NamesResources>(table: &'static Table<T>) -> Self {
        Self {
            lookups: vec![Arc::new(|old, new| new.redefined_since(old, table))],
            ..Self::default()
        }
    }

    /// A gap that shows only in what the objects say. What the check reads must be an input too.
    pub fn checked_by(check: fn(&Snapshot) -> Option<Gap>) -> Self {
        Self {
            checks: vec![check],
            ..Self::default()
        }
    }

    pub fn and(mut self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.inputs.extend(other.inputs);
        self.lookups.extend(other.lookups);
        self.checks.extend(other.checks);
        self.reports_unreadable |= other.reports_unreadable;
        self
    }

    pub fn union(all: impl IntoIterator<Item = Self>) -> Self {
        all.into_iter().fold(Self::default(), Self::and)
    }

    /// Puts a condition on each input, as [`Input::when`] does.
    pub fn when(
        mut self,
        condition: impl Fn(&Snapshot, &str) -> bool + Send + Sync + 'static,
    ) -> Self {
        let condition: Condition = Arc::new(condition);
        for input in &mut self.inputs {
            input.conditions.push(condition.clone());
        }
        self
    }

    /// Does [`Input::unless_forbidden`] to each input.
    pub fn unless_forbidden(mut self) -> Self {
        self.inputs = self
            .inputs
            .into_iter()
            .map(Input::unless_forbidden)
            .collect();
        self
    }

    /// With no conditions, no limit to an object's reach, and the root anywhere: for when what
    /// decides those cannot be trusted.
    pub fn widened(mut self) -> Self {
        for input in &mut self.inputs {
            input.conditions.clear();
            input.reached = None;
            if let Place::Root(_) | Place::Each(_) = input.place {
                input.place = Place::Anywhere;
            }
        }
        self
    }

    fn applying<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a Input, Scope)> {
        let applying = self
            .inputs
            .iter()
            .filter(|input| input.applies(snapshot, namespace));
        applying.flat_map(|input| {
            let scopes = input.scopes(snapshot, namespace).into_iter();
            scopes.map(move |scope| (input, scope))
        })
    }

    pub fn gaps(&self, snapshot: &Snapshot, namespace: &str) -> Gaps {
        let mut gaps: Gaps = self
            .checks
            .iter()
            .filter_map(|check| check(snapshot))
            .collect();
        for (input, scope) in self.applying(snapshot, namespace) {
            gaps.extend(match input.reads {
                Reads::Objects => snapshot.gaps(&input.kinds, &scope),
                Reads::ObjectsIfAllowed => {
                    let is_refused =
                        |kind| matches!(snapshot.state_in(kind, &scope), SyncState::Forbidden(_));
                    let allowed = input
                        .kinds
                        .iter()
                        .copied()
                        .filter(|&kind| !is_refused(kind));
                    snapshot.gaps(&Vec::from_iter(allowed), &scope)
                }
                Reads::SyncState => snapshot.unlisted(&input.kinds),
            });
        }
        gaps
    }

    /// What is read for one namespace, as far as the snapshot shows: once that is fetched, there
    /// may be more.
    pub fn selections(&self, snapshot: &Snapshot, namespace: &str) -> Vec<(Kind, Scope)> {
        let mut selections = Vec::new();
        for (input, scope) in self.applying(snapshot, namespace) {
            selections.extend(input.kinds.iter().map(|&kind| (kind, kind.narrow(&scope))));
        }
        selections
    }

    /// Every kind that may be read, each once, in the order of their declaration.
    pub fn kinds(&self) -> Vec<Kind> {
        distinct_kinds(self.inputs.iter())
    }

    /// Those that are read for any of these namespaces, as far as the snapshot shows.
    pub fn kinds_for(&self, snapshot: &Snapshot, namespaces: &[&str]) -> Vec<Kind> {
        let applies = |input: &&Input| {
            namespaces
                .iter()
                .any(|namespace| input.applies(snapshot, namespace))
        };
        distinct_kinds(self.inputs.iter().filter(applies))
    }

    pub fn affected(&self, old: &Snapshot, new: &Snapshot) -> Affected {
        let mut affected = Affected::default();
        let redefined = self.lookups.iter().flat_map(|lookup| lookup(old, new));
        let redefined: Vec<&Key> = redefined.collect();
        affected.indirectly = if redefined.iter().any(|key| key.is_cluster()) {
            names_in_either(old, new).cloned().collect()
        } else {
            redefined.iter().map(|key| key.namespace.clone()).collect()
        };
        for input in &self.inputs {
            input.add_affected(old, new, &mut affected);
        }
        if self.reports_unreadable {
            affected
                .directly
                .extend(new.changed_unreadable(old).map(|key| home_of(key).into()));
        }
        affected
    }
}

fn distinct_kinds<'a>(inputs: impl Iterator<Item = &'a Input>) -> Vec<Kind> {
    let mut kinds = Vec::new();
    for kind in inputs.flat_map(|input| &input.kinds) {
        if !kinds.contains(kind) {
            kinds.push(*kind);
        }
    }
    kinds
}

fn names_in_either<'a>(old: &'a Snapshot, new: &'a Snapshot) -> impl Iterator<Item = &'a Name> {
    let gone = new
        .changes_since(old, &super::NAMESPACES)
        .filter(|change| change.new.is_none());
    new.namespaces()
        .map(|namespace| &namespace.name)
        .chain(gone.map(|change| &change.key.name))
}
