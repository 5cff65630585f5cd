//! How one caller's access to one destination differs between the two sides.

use super::blame::is_policy;
use crate::{
    base::Truth,
    finding::ObjectRef,
    model::port::Port,
    policy::mesh::authorization::Why,
    reach::{Access, Link, Outcome, Span},
    report::diff::Risk,
};

/// The ports that open, or those that close.
pub struct Shift {
    pub access: Access,
    pub is_opening: bool,
    /// False if either side is unknown.
    is_certain: bool,
    /// A rule asked for what closes, as opposed to no policy standing in its way.
    was_wanted: bool,
}

impl Shift {
    /// Where both sides have conditions, the edit of the policy says more than the ports can.
    pub fn between([old, new]: [Access; 2]) -> Vec<Self> {
        let rank = |span: &Span| (span.allowed == Truth::Yes, span.conditions.is_empty());
        let covers = |other: &Span, own: &Span| rank(other) >= rank(own);
        let mut shifts = Vec::new();
        for (is_opening, more, less) in [(true, &new, &old), (false, &old, &new)] {
            let access = more.without(less, covers);
            if !access.is_empty() {
                let on_the_other_side = less.within(&access);
                let mut spans = access.0.iter().chain(&on_the_other_side.0);
                shifts.push(Self {
                    is_certain: spans.all(|span| span.allowed == Truth::Yes),
                    was_wanted: true,
                    is_opening,
                    access,
                });
            }
        }
        shifts
    }

    /// Looks into the layers, and returns what each side makes of the first port.
    pub fn examine<'a>(&mut self, links: &[Link<'a>; 2]) -> [Outcome<'a>; 2] {
        let span = &self.access.0[0];
        let [old, new] = links
            .each_ref()
            .map(|link| link.at(Port::new(*span.ports.start(), span.protocol)));
        self.was_wanted = (old.egress.rule.is_some() && new.egress.allowed != Truth::Yes)
            || (old.ingress.rule.is_some() && new.ingress.allowed != Truth::Yes)
            || (old.mtls.why_plain.is_none() && new.mtls.allowed != Truth::Yes)
            || (matches!(old.authorization.why, Why::Matches(_))
                && new.authorization.allowed != Truth::Yes);
        [old, new]
    }

    /// To close a connection is what a policy is for, and so is coming under one. Anything else that
    /// closes it breaks it.
    pub fn risk(&self, cause: &ObjectRef) -> Risk {
        match (self.is_opening, is_policy(cause)) {
            (false, true) => Risk::Tightens,
            _ if !self.is_certain => Risk::Unknown,
            (true, _) => Risk::Weakens,
            (false, false) if self.was_wanted => Risk::Breaks,
            (false, false) => Risk::Tightens,
        }
    }

    /// What its cause does, and what the connection is on the side where it exists.
    pub fn words(&self) -> (&'static str, &'static str) {
        match (self.is_opening, self.is_certain) {
            (true, true) => ("opens", "allowed"),
            (true, false) => ("may open", "may be allowed"),
            (false, true) => ("closes", "allowed"),
            (false, false) => ("may close", "may be allowed"),
        }
    }
}
