//! One assertion, compiled, and what its text shows that it reads.

use std::collections::BTreeSet;

use crate::{
    base::Name,
    cel::{CompileError, Declared, Expression, types::Checked},
    crd::guardrail,
    effective::Section,
    snapshot::{Authority, Input, Inputs, Place},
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
        Self {
            mistake: checked
                .certain_mistake()
                .map(ToString::to_string)
                .or(in_variable),
            name: spec.name.clone(),
            message: spec.message.clone(),
            expression: Expression::compile(&spec.expression, declared),
        }
    }

    pub fn compiles(&self) -> bool {
        self.expression.is_ok()
    }
}

/// What some assertions read between them, their variables included.
#[derive(Default)]
pub(super) struct Reads<'a> {
    pub sections: BTreeSet<Section>,
    authorizer: bool,
    other_namespaces: BTreeSet<&'a Name>,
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
            all.other_namespaces.extend(&reads.namespaces);
        }
        all
    }

    /// The inputs of their `authorizer`.
    pub fn access(&self, authority: Authority) -> Inputs {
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
