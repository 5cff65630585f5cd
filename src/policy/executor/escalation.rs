//! The escalation check of an Executor's roles and bindings. It can be slow, so its outcome is kept
//! for as long as the roles that it compared stay the same.

use super::{
    Requirements,
    applied::{Applied, HandsOut},
    status::MAX_REASON_BYTES,
};
use crate::{
    base::{Key, Name, Truth, text::clip},
    rbac::{
        Action, GROUP, Oracle, Rbac, RbacWrite, Topic,
        escalation::{Cause, Checker, Comparison, Naming},
    },
};

pub(super) struct Compared {
    comparison: Comparison,
    /// For each write, unless the account holds all that it hands out.
    shortfalls: Vec<Option<Shortfall>>,
}

/// Only the words are kept, since the missing rules can be far larger than the Executor.
struct Shortfall {
    is_certain: bool,
    why: String,
}

/// The check of one write.
pub(super) enum Escalation {
    Passes,
    /// With the right that would override it, and why.
    Refused(Action, String),
    Unknown(Action, String),
}

impl Requirements {
    /// What the check reads of RBAC, if there is anything to check.
    pub fn comparison(&self, rbac: &Rbac) -> Option<Comparison> {
        self.hands_out_rights().then(|| {
            let (_, writes) = self.writes(rbac);
            self.checker(rbac, &writes).comparison(&writes)
        })
    }

    /// The parts of RBAC that this is gathered from.
    pub fn escalation_topics(&self) -> Vec<Topic> {
        let mut topics = Vec::new();
        for object in &self.objects {
            match object.hands_out.as_deref() {
                Some(HandsOut::AsWritten(write)) => topics.extend(write.topics(&self.who)),
                Some(HandsOut::AsStored) => {
                    let key = self.stored_key(object);
                    topics.extend(Topic::rights(&self.who, &key.namespace));
                    topics.extend([Topic::roles(""), Topic::binding(&key)]);
                }
                None => {}
            }
        }
        topics
    }

    fn stored_key(&self, object: &Applied) -> Key {
        let namespace = match &object.id.class.namespace {
            _ if object.id.class.kind.starts_with("Cluster") => "",
            namespace if namespace.is_empty() => &self.namespace,
            namespace => namespace,
        };
        Key::new(namespace, &*object.id.name)
    }

    fn write_of(&self, object: &Applied, rbac: &Rbac) -> Option<RbacWrite> {
        match object.hands_out.as_deref()? {
            HandsOut::AsWritten(write) => Some(write.clone()),
            HandsOut::AsStored => rbac.stored(&object.id.class.kind, &self.stored_key(object)),
        }
    }

    /// The roles and bindings of which it is known what they grant.
    fn writes(&self, rbac: &Rbac) -> (Vec<&Applied>, Vec<RbacWrite>) {
        let objects = self.objects.iter();
        objects
            .filter_map(|object| Some((object, self.write_of(object, rbac)?)))
            .unzip()
    }

    fn checker<'a>(&'a self, rbac: &'a Rbac, writes: &[RbacWrite]) -> Checker<'a> {
        let mut checker = Checker::new(&self.who, rbac, writes);
        let mut written = self.objects.iter().filter(|own| own.hands_out.is_some());
        checker.naming = match self.deployer.method {
            None => Naming::IfStored,
            _ if written.all(|own| self.deployer.is_server_side(own.marks)) => Naming::Always,
            // A role that exists may have to be made again.
            _ => Naming::Never,
        };
        checker
    }

    pub(super) fn escalations(&self, rbac: &Rbac, oracle: &dyn Oracle) -> Vec<Escalation> {
        if !self.hands_out_rights() {
            return Vec::new();
        }
        let (objects, writes) = self.writes(rbac);
        let checker = self.checker(rbac, &writes);
        let comparison = checker.comparison(&writes);
        let compared = self.compared.get(
            |kept| kept.comparison == comparison,
            || Compared::new(&checker, comparison.clone()),
        );

        let mut escalations = Vec::new();
        let written = objects.into_iter().zip(&writes);
        for ((object, write), shortfall) in written.zip(&compared.shortfalls) {
            let Some(Shortfall { is_certain, why }) = shortfall else {
                escalations.push(Escalation::Passes);
                continue;
            };
            let mut right = checker.override_right(write);
            let answer = oracle.allows(&self.who, right.clone());
            let mut why = why.as_str();
            if answer != Truth::Yes && !self.may_learn_of(object, oracle) {
                right.name = Name::default();
                why = "it may grant rights that the writer lacks";
            }
            let because = |why: &dyn std::fmt::Display| format!("escalation by {write}: {why}");
            escalations.push(match answer {
                Truth::Yes => Escalation::Passes,
                Truth::No if *is_certain => Escalation::Refused(right, because(&why)),
                Truth::No => Escalation::Unknown(right, because(&why)),
                Truth::Unknown(gap) => Escalation::Unknown(right, because(&gap)),
            });
        }
        let is_unseen =
            |own: &&Applied| own.hands_out.is_some() && self.write_of(own, rbac).is_none();
        let unseen = self.objects.iter().filter(is_unseen);
        escalations.extend(unseen.map(|object| self.of_unseen(object, oracle)));
        escalations
    }

    /// An inventory can be forged to name any role. Its rules are told only to an account that
    /// could have the API server tell them, by trying the write.
    fn may_learn_of(&self, object: &Applied, oracle: &dyn Oracle) -> bool {
        let key = self.stored_key(object);
        let resource = format!("{}s", object.id.class.kind.to_lowercase());
        let verb = if self.deployer.replaces(object.marks) {
            "update"
        } else {
            "patch"
        };
        let action = Action::resource(verb, GROUP, &resource);
        let action = action.namespace(&key.namespace).name(&key.name);
        object.hands_out.as_deref() != Some(&HandsOut::AsStored)
            || oracle.allows(&self.who, action) == Truth::Yes
    }

    /// One that is only named, and is not stored, could grant anything.
    fn of_unseen(&self, object: &Applied, oracle: &dyn Oracle) -> Escalation {
        let key = self.stored_key(object);
        let (verb, resources): (_, &[&str]) = match &*object.id.class.kind {
            "Role" => ("escalate", &["roles"]),
            "ClusterRole" => ("escalate", &["clusterroles"]),
            "RoleBinding" => ("bind", &["roles", "clusterroles"]),
            _ => ("bind", &["clusterroles"]),
        };
        let mut rights = resources
            .iter()
            .map(|resource| Action::resource(verb, GROUP, resource).namespace(&key.namespace));
        match rights.find(|right| oracle.allows(&self.who, right.clone()) != Truth::Yes) {
            None => Escalation::Passes,
            Some(right) => {
                let kind = &object.id.class.kind;
                let why = format!("{kind} {key} does not exist, so what it grants is not known");
                Escalation::Unknown(right, why)
            }
        }
    }
}

impl Compared {
    fn new(checker: &Checker<'_>, comparison: Comparison) -> Self {
        let in_words = |cause: Cause| Shortfall {
            is_certain: !matches!(cause, Cause::Unknown(_)),
            why: clip(&cause.to_string(), MAX_REASON_BYTES),
        };
        let shortfalls = checker
            .run(&comparison)
            .map(|held| held.err().map(in_words));
        Self {
            shortfalls: shortfalls.collect(),
            comparison,
        }
    }
}
