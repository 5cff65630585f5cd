//! A type checker. It infers as cel-go's does, and also follows string literals, so that it can tell
//! a value that a field never has, or a question that no authorizer is ever asked.
//!
//! <https://github.com/google/cel-spec/blob/master/doc/langdef.md#gradual-type-checking>

mod calls;
mod check;
mod constants;
mod kind;
mod questions;
mod signatures;
#[cfg(test)]
mod tests;

use std::fmt;

pub use kind::{Fields, Text, Type};

use super::{MAX_SOURCE_BYTES, on_a_deep_stack, parse_with_places, position};
use crate::{base::Name, catalog::Catalog, finding::Rule};

#[derive(Clone, Copy, PartialEq)]
pub enum Rules {
    /// What the API server refuses to store, which includes some that would run.
    Server,
    /// Only what fails when it runs, or comes out the same whatever it is run on.
    Runtime,
}

/// The types of what an expression may read. A name that is not here may be of any type.
#[derive(Clone)]
pub struct Environment<'a> {
    pub rules: Rules,
    pub names: Vec<(&'static str, Type<'a>)>,
    /// For the resources that `authorizer` is asked about.
    pub catalog: &'a Catalog,
    variables: Vec<Variable<'a>>,
}

#[derive(Clone)]
struct Variable<'a> {
    name: Name,
    r#type: Type<'a>,
    is_flawed: bool,
}

pub struct Checked<'a> {
    pub result: Type<'a>,
    pub mistakes: Vec<Mistake>,
    /// A variable that it reads, and that has a certain mistake.
    pub flawed_variable: Option<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mistake {
    pub rule: Rule,
    /// If not, it may be meant.
    pub is_certain: bool,
    line_and_column: (usize, usize),
    message: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (line, column) = self.line_and_column;
        write!(f, "{line}:{column}: {}", self.message)
    }
}

impl Checked<'_> {
    pub fn certain_mistake(&self) -> Option<&Mistake> {
        self.mistakes.iter().find(|own| own.is_certain)
    }
}

impl<'a> Environment<'a> {
    /// With `authorizer`, whose type is always the same.
    pub fn new(
        rules: Rules,
        catalog: &'a Catalog,
        names: impl IntoIterator<Item = (&'static str, Type<'a>)>,
    ) -> Self {
        let authorizer = [("authorizer", Type::Opaque("Authorizer"))];
        Self {
            rules,
            names: names.into_iter().chain(authorizer).collect(),
            catalog,
            variables: Vec::new(),
        }
    }

    /// Of one that does not parse, or is past our limits, nothing is known.
    pub fn check(&self, source: &str) -> Checked<'a> {
        let check = || {
            let (tree, places) = parse_with_places(source).ok()?;
            Some(check::Checker::new(self, source, &places).finish(&tree))
        };
        let checked = (source.len() <= MAX_SOURCE_BYTES).then(|| on_a_deep_stack(source, check));
        checked.flatten().flatten().unwrap_or(Checked {
            result: Type::Unknown,
            mistakes: Vec::new(),
            flawed_variable: None,
        })
    }

    /// Checks a variable, and lets later expressions read it.
    pub fn declare(&mut self, name: &str, source: &str) -> Checked<'a> {
        let checked = self.check(source);
        self.variables.push(Variable {
            name: name.into(),
            r#type: match self.rules {
                Rules::Server => checked.result.as_declared_by_server(),
                Rules::Runtime => checked.result.clone(),
            },
            is_flawed: checked.certain_mistake().is_some() || checked.flawed_variable.is_some(),
        });
        checked
    }
}
