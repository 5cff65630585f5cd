//! An allow-list asks only who is new and not on it. So a grant that nobody else can use need not be
//! followed, however far it goes.

use super::Side;
use crate::{
    rbac::{Binding, Subject},
    routes::asset::Asset,
};

/// Whether a subject may have the goal in any namespace.
pub type Allowed<'f> = &'f dyn Fn(&Subject) -> bool;

impl Side<'_, '_> {
    /// An allowed group does not speak for an account in it, which may have the other half of a way.
    pub(super) fn are_allowed(&self, subjects: &[Subject]) -> bool {
        self.allowed.is_some_and(|is_allowed| {
            let mut subjects = subjects.iter();
            subjects.all(|own| !own.is_implied_group() && is_allowed(&own.normalized()))
        })
    }

    /// Whether it is a RoleBinding whose subjects only they can become, and that nobody can join.
    pub(super) fn serves_only_the_allowed(&mut self, binding: &Binding) -> bool {
        let is_had_only_by_them = |side: &Self, subject| {
            let holders = side.outsiders_with(Asset::being(subject));
            holders.is_some_and(|holders| side.are_allowed(&holders))
        };
        !binding.key.is_cluster()
            && self.are_allowed(&binding.subjects)
            && self.is_of_use(binding)
            && !self.may_override(&binding.key.namespace)
            && (binding.subjects.iter()).all(|own| is_had_only_by_them(self, own))
    }
}
