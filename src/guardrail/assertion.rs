//! One assertion, compiled, and what its text shows that it reads.

use std::collections::BTreeSet;

use super::listed::{self, Listed};
use crate::{
    base::{Gap, Name},
    cel::{CompileError, Declared, Expression, Listing, types::Checked},
    crd::guardrail,
    effective::Section,
    routes::Goal,
    snapshot::{Authority, Input, Inputs, Place, Snapshot},
};

/// What the analysis of an expression says when it cannot tell which field or namespace is meant.
const ANY: &str = "*";

#[derive(Debug)]
pub struct Assertion {
    pub name: Name,
    pub(super) message: Option<String>,
    pub(super) expression: Result<Expression, CompileError>,
    /// Why it cannot mean what it says.
    pub(super) mistake: Option<String>,
    /// Those of holders have a goal.
    pub listings: Vec<(Listing, Option<Goal>)>,
}

impl Assertion {
    pub(super) fn compile(
        spec: &guardrail::Assertion,
        declared: Declared<'_>,
        checked: &Checked<'_>,
    ) -> Self {
        let in_variable = checked
            .flawed_variable
            .as_ref()
            .map(|name| format!("the variable {name} has a mistake"));
        let expression = Expression::compile(&spec.expression, declared);
        let listings = expression.iter().flat_map(|own| &own.reads.listings);
        Self {
            listings: listings
                .map(|own| (own.clone(), listed::goal(own)))
                .collect(),
            mistake: checked
                .certain_mistake()
                .map(ToString::to_string)
                .or(in_variable),
            name: spec.name.clone(),
            message: spec.message.clone(),
            expression,
        }
    }

    pub fn compiles(&self) -> bool {
        self.expression.is_ok()
    }

    /// Whether it [tests each entry on its own](Expression::is_allow_list).
    pub fn is_allow_list(&self) -> bool {
        self.expression.as_ref().is_ok_and(|own| own.is_allow_list)
    }

    pub fn is_allow_list_of_holders(&self) -> bool {
        self.is_allow_list() && self.listings.iter().all(|(_, goal)| goal.is_some())
    }

    pub fn reads_direct(&self) -> bool {
        self.expression.as_ref().is_ok_and(|own| own.reads.direct)
    }

    pub fn lists_holders(&self) -> bool {
        self.listings.iter().any(|(_, goal)| goal.is_some())
    }

    /// Each of its listings in a namespace.
    pub fn listed<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        namespace: &Name,
    ) -> Result<Vec<Listed<'a>>, Gap> {
        let listings = self.listings.iter();
        listings
            .map(|(listing, goal)| Listed::of(snapshot, listing, goal.as_ref(), namespace))
            .collect()
    }
}

/// What some assertions read between them, their variables included.
#[derive(Default)]
pub(super) struct Reads<'a> {
    pub sections: BTreeSet<Section>,
    authorizer: bool,
    other_namespaces: BTreeSet<&'a Name>,
    listings: BTreeSet<&'a Listing>,
}

impl<'a> Reads<'a> {
    pub fn of(assertions: impl IntoIterator<Item = &'a Assertion>) -> Self {
        let mut all = Self::default();
        for Expression { reads, .. } in assertions
            .into_iter()
            .flat_map(|assertion| &assertion.expression)
        {
            let is_read = |section: &Section| {
                reads.effective.contains(ANY) || reads.effective.contains(section.field())
            };
            all.sections
                .extend(Section::ALL.into_iter().filter(is_read));
            all.authorizer |= reads.authorizer;
            all.listings.extend(&reads.listings);
            all.other_namespaces.extend(&reads.namespaces);
        }
        all
    }

    /// The inputs of their `authorizer` and their listings.
    pub fn beyond_sections(&self, authority: Authority) -> Inputs {
        let of_listings = self.listings.iter().map(|own| listed::inputs(own));
        self.access(authority).and(Inputs::union(of_listings))
    }

    fn access(&self, authority: Authority) -> Inputs {
        if !self.authorizer {
            return Inputs::default();
        }
        let others = self
            .other_namespaces
            .iter()
            .map(|&name| match name.as_str() {
                ANY => Place::Anywhere,
                _ => Place::Named(name.clone()),
            });
        others
            .chain([Place::Own])
            .map(|place| Input::access(authority, place))
            .collect()
    }
}
