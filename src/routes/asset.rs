//! What one can get hold of, and the ways to it.

use std::sync::Arc;

use crate::{
    base::{Key, Name},
    rbac::{Objects, Power, Rule, Subject},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Asset {
    pub what: What,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// In this namespace, or with no name in all at once.
    In(Name),
    /// In some namespace, no matter which.
    Anywhere,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum What {
    Goal,
    /// By a rule. `None` is the goal's own right.
    Right(Option<Power>, Names),
    /// Having the role, by a binding of this place.
    Role(Key, Login),
    Subject(Arc<Subject>, Login),
    /// A service account, no matter which.
    SomeAccount(Login),
    /// The user whom `can-i` asks about.
    Asker,
    /// Every right.
    Admin,
    /// Every service account.
    Accounts,
    /// The same, by a token Secret of this name, which must be free.
    TokenSecret(Name),
    /// The data of Secrets, from the API server's replies.
    Replies(Names),
    /// Making an object of that name.
    Creating(Objects, Names),
    /// Deleting the object of that name.
    Deleting(Objects, Names),
    /// Making an object, or editing one that there is.
    Writing(Objects),
    /// Putting any rules in the role, or with no name in any of its kind.
    Rewriting(Key),
    /// Making a role of this kind with any rules.
    Forging(Objects),
    /// Changing the subjects of a binding of the role.
    Joining(Key),
    /// Starting a pod of one's own design.
    Pod,
    /// Running code in the pods of this workload, or with `None` in some pod.
    Entering(Option<Name>),
    /// Getting from a pod onto its node.
    Breakout,
    /// Root on a node.
    Node,
    /// Every pod on some node.
    Kubelet,
    /// Approving requests to this signer.
    Approving(&'static str),
    /// A client certificate for any user or group.
    Certificate,
    /// Impersonating somebody, no matter whom.
    Impersonating,
    /// Writing an Application of this project.
    Application(Key),
}

/// Which objects a right must cover.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Names {
    All,
    One(Name),
    /// At least one.
    Some,
}

/// How a subject must be logged in as. Impersonation does not nest, so its own rights to impersonate
/// are of use only with its credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Login {
    AnyHow,
    WithCredentials,
}

pub struct Way {
    pub needs: Needs,
    /// What one then does. `{}` stands for the role or subject that it leads to.
    pub deed: &'static str,
    /// Added to the length of the route.
    pub detour: u32,
}

pub enum Needs {
    One(Asset),
    /// Each by whatever identity, since they are used in different requests. The rarer comes first.
    Both([Asset; 2]),
    /// Both by one identity.
    Together([Asset; 2]),
}

impl What {
    pub fn at(self, namespace: &str) -> Asset {
        Asset {
            what: self,
            place: Place::In(namespace.into()),
        }
    }

    pub fn cluster_wide(self) -> Asset {
        self.at("")
    }

    pub fn anywhere(self) -> Asset {
        Asset {
            what: self,
            place: Place::Anywhere,
        }
    }
}

impl Asset {
    pub fn right(power: Power, names: Names, namespace: &str) -> Self {
        What::Right(Some(power), names).at(namespace)
    }

    pub fn subject(subject: Subject, login: Login) -> Self {
        What::Subject(Arc::new(subject), login).cluster_wide()
    }

    /// Being the subject of a binding, no matter how.
    pub fn being(subject: &Subject) -> Self {
        Self::subject(subject.normalized(), Login::AnyHow)
    }

    /// Whether many assets are had by way of it, and there can be very many ways to it.
    pub fn is_hub(&self) -> bool {
        match self.what {
            What::Admin | What::Accounts => true,
            What::Right(..) => self.namespace().is_empty(),
            _ => self.place == Place::Anywhere,
        }
    }

    /// Empty if it is cluster-wide, or in no particular namespace.
    pub fn namespace(&self) -> &str {
        match &self.place {
            Place::In(namespace) => namespace,
            Place::Anywhere => "",
        }
    }
}

impl Names {
    /// With no name, all of them.
    pub fn of(name: &Name) -> Self {
        if name.is_empty() {
            Self::All
        } else {
            Self::One(name.clone())
        }
    }

    pub fn are_in(&self, rule: &Rule) -> bool {
        rule.resource_names.is_empty()
            || match self {
                Self::All => false,
                Self::One(name) => rule.resource_names.contains(name),
                Self::Some => true,
            }
    }
}
