//! The entries that `whoCan`, `clusterAdmins` and `whoCanReach` give, and what they are read from.

mod callers;

use serde_json::{Value, json};

pub use callers::Caller;

use crate::{
    base::{Gap, Name},
    catalog::Catalog,
    cel::Listing,
    rbac::{Subject, qualified},
    reach,
    routes::{self, Change, Goal, Holder, Holders, Question},
    snapshot::{Input, Inputs, Place, Snapshot},
};

/// One listing in one namespace.
pub enum Listed<'a> {
    Holders(Holders<'a>),
    Callers(Vec<Caller>),
}

#[derive(Clone, Copy)]
pub enum Entry<'a> {
    Holder(Holder<'a>),
    Caller(&'a Caller),
    /// One who is tried on an allow-list before any route is looked for.
    Candidate(&'a Subject),
}

/// What a listing of holders asks. `None` for one of callers.
pub fn goal(listing: &Listing) -> Option<Goal> {
    match listing {
        Listing::Holders(actions) => Some(Goal::Any(actions.clone())),
        Listing::ClusterAdmins => Some(Goal::ClusterAdmin),
        Listing::Callers(_) => None,
    }
}

/// The namespace in which the goal is asked for: this one, or none for what belongs to none.
pub fn place<'n>(snapshot: &Snapshot, goal: &Goal, namespace: &'n str) -> Result<&'n str, Gap> {
    let Goal::Any(actions) = goal else {
        return Ok("");
    };
    let Some(action) = actions.first() else {
        return Ok("");
    };
    let built_in = Catalog::built_in();
    let catalog = if built_in.knows_all_of(&action.group) {
        &built_in
    } else {
        &snapshot.catalog
    };
    let resource = catalog.of_rule(&action.group, &action.resource);
    // Nobody but the holders of wildcards would ever be listed.
    if resource.namespaced
        && resource.kind.is_empty()
        && catalog.is_live()
        && action.resource != "*"
    {
        let name = qualified(&action.resource, &action.group);
        return Err(Gap::new(format_args!("the cluster has no resource {name}")));
    }
    Ok(if resource.namespaced || resource.is_namespaces() {
        namespace
    } else {
        ""
    })
}

pub fn inputs(listing: &Listing) -> Inputs {
    let Some(goal) = goal(listing) else {
        return reach::inputs().and([Input::new(Place::Anywhere, reach::inputs().kinds())]);
    };
    let input = Input::new(Place::Anywhere, routes::kinds().iter().copied());
    Inputs::from([input.felt_in(move |old, new| {
        let change = Change::between(old, new, &goal);
        change.carry_over();
        match change.confined_to() {
            Some(names) => {
                let known = names.iter().filter_map(|name| new.namespace(name));
                known.map(|own| &own.name).collect()
            }
            None => new.namespaces().map(|own| &own.name).collect(),
        }
    })])
}

impl<'a> Listed<'a> {
    pub fn of(
        snapshot: &'a Snapshot,
        listing: &Listing,
        goal: Option<&'a Goal>,
        namespace: &Name,
    ) -> Result<Self, Gap> {
        match (goal, listing) {
            (Some(goal), _) => {
                let place = place(snapshot, goal, namespace)?;
                Ok(Self::Holders(
                    Question { snapshot, goal }.holders_among_many(place),
                ))
            }
            (None, Listing::Callers(Some(object))) => {
                callers::of(snapshot, namespace, Some(object)).map(Self::Callers)
            }
            (None, _) => callers::of(snapshot, namespace, None).map(Self::Callers),
        }
    }

    /// Kubernetes' own components are left out.
    pub fn entries(&self) -> Box<dyn Iterator<Item = Entry<'_>> + '_> {
        match self {
            Self::Holders(holders) => Box::new(
                holders
                    .iter()
                    .filter(|own| !own.is_built_in)
                    .map(Entry::Holder),
            ),
            Self::Callers(callers) => Box::new(callers.iter().map(Entry::Caller)),
        }
    }

    pub fn contains(&self, entry: Entry<'_>) -> bool {
        match (self, entry) {
            (Self::Holders(holders), Entry::Holder(holder)) => holders.lists(holder.subject),
            (Self::Callers(callers), Entry::Caller(caller)) => caller.is_among(callers),
            _ => false,
        }
    }
}

impl<'a> Entry<'a> {
    /// As the commands print it.
    pub fn id(self) -> String {
        match self {
            Self::Holder(holder) => holder.subject.to_string(),
            Self::Caller(caller) => caller.source.to_string(),
            Self::Candidate(subject) => subject.to_string(),
        }
    }

    pub fn to_json(self, snapshot: &Snapshot, namespace: &str) -> Value {
        match self {
            Self::Holder(Holder { subject, .. }) | Self::Candidate(subject) => {
                json!({
                    "id": self.id(),
                    "kind": subject.kind,
                    "name": subject.name,
                    "namespace": subject.namespace,
                    "direct": self.is_direct(snapshot, namespace),
                })
            }
            Self::Caller(caller) => caller.to_json(),
        }
    }

    /// Whether it is a subject that holds the right itself in this snapshot.
    pub fn is_direct(self, snapshot: &Snapshot, namespace: &str) -> bool {
        let Self::Holder(holder) = self else {
            return false;
        };
        let place = place(snapshot, holder.goal(), namespace).unwrap_or_default();
        holder.is_direct(&snapshot.rbac, place)
    }

    /// Why it may not belong in the listing.
    pub fn doubt(self) -> Option<&'a Gap> {
        match self {
            Self::Holder(_) | Self::Candidate(_) => None,
            Self::Caller(caller) => caller.doubt.as_ref(),
        }
    }

    /// Why it is listed, in a sentence.
    pub fn reason(self) -> String {
        match self {
            Self::Holder(holder) => routes::sentence(holder.subject, &holder.route()),
            Self::Caller(caller) => {
                let Caller {
                    source,
                    destination,
                    ..
                } = caller;
                format!("{source} can reach {destination} on {}", caller.ports())
            }
            Self::Candidate(subject) => format!("{subject} may have a route"),
        }
    }
}
