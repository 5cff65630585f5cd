//! What it means for an object that a policy selects it.

use crate::report::diff::{
    Risk,
    causes::title,
    objects::{Family, Id},
    remarks::Remark,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Checked,
    Exempt,
    /// Its traffic is subject to the policy, which may also be what lets it through.
    Governed,
    /// It is the other end of connections that are allowed.
    Peer,
}

impl Role {
    /// That of a selector at this path of the policy.
    pub fn at(policy: &Id, path: &[&str]) -> Self {
        let is_override = path.iter().any(|field| field.ends_with("Overrides"));
        match policy.family() {
            Family::Admission if is_override || policy.kind.contains("Mutating") => Self::Governed,
            Family::Admission if path.iter().any(|field| field.starts_with("exclude")) => {
                Self::Exempt
            }
            Family::Admission => Self::Checked,
            Family::Exception => Self::Exempt,
            _ if path.contains(&"from") || path.contains(&"to") => Self::Peer,
            _ => Self::Governed,
        }
    }

    pub fn remark(self, policy: &Id, is_selected: bool) -> Remark {
        let policy = title(&policy.object());
        let (risk, text) = match (self, is_selected) {
            (Role::Checked, true) => (Risk::Tightens, format!("comes under {policy}")),
            (Role::Governed, true) => (Risk::Unknown, format!("comes under {policy}")),
            (Role::Checked | Role::Governed, false) => (Risk::Weakens, format!("escapes {policy}")),
            (Role::Exempt, true) => (Risk::Weakens, format!("becomes exempt, by {policy}")),
            (Role::Exempt, false) => (Risk::Tightens, format!("is no longer exempt, by {policy}")),
            (Role::Peer, true) => (
                Risk::Weakens,
                format!("gains the connections that {policy} allows"),
            ),
            (Role::Peer, false) => (
                Risk::Breaks,
                format!("loses the connections that {policy} allows"),
            ),
        };
        Remark::new(risk, text)
    }
}
