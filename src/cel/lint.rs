//! Compiles the CEL in a manifest. There is no type checker, so an ill-typed expression is found
//! only where its result is evidently of the wrong type.

use super::{CompileError, Declared, Expression, compile_variables};
use crate::{
    base::Name,
    finding::{Findings, Node, Rule},
};

/// Who will run the expressions.
#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Kubernetes,
    /// It adds names and functions of its own, so an unknown one is no mistake.
    Kyverno,
    /// What we cannot evaluate is then of no use.
    Inforce,
}

pub struct Compiler<'a> {
    engine: Engine,
    names: &'a [&'a str],
    variables: Vec<(Name, Result<Expression, CompileError>)>,
}

impl<'a> Compiler<'a> {
    /// With no variables.
    pub fn new(engine: Engine, names: &'a [&'a str]) -> Self {
        Self {
            engine,
            names,
            variables: Vec::new(),
        }
    }

    /// Checks a list of variables, and lets later expressions read them.
    pub fn with_variables(mut self, findings: &mut Findings, list: &Node<'_>) -> Self {
        let sources: Vec<_> = list
            .items()
            .map(|variable| (variable.text_of("name").into(), variable.get("expression")))
            .collect();
        self.variables = compile_variables(
            sources.iter().map(|(name, node)| (name, node.text())),
            self.names,
        );
        for ((_, node), (_, compiled)) in sources.iter().zip(&self.variables) {
            if let Err(error) = compiled
                && node.value.is_string()
            {
                self.flag(findings, Rule::CelInvalid, node, error);
            }
        }
        self
    }

    /// `types` are those that the result may have. With none, it may have any.
    pub fn check(
        &self,
        findings: &mut Findings,
        node: &Node<'_>,
        types: &[&str],
    ) -> Option<Expression> {
        self.check_as(findings, Rule::CelInvalid, node, types)
    }

    pub fn check_as(
        &self,
        findings: &mut Findings,
        rule: Rule,
        node: &Node<'_>,
        types: &[&str],
    ) -> Option<Expression> {
        let declared = Declared {
            names: self.names,
            variables: &self.variables,
        };
        let compiled = Expression::compile(node.value.as_str()?, declared);
        let expression = compiled
            .map_err(|error| self.flag(findings, rule, node, &error))
            .ok()?;
        if let Some(found) = expression.result
            && !types.is_empty()
            && !types.contains(&found)
        {
            let cure = match (found, types[0]) {
                ("dyn", "bool") => "; compare it, as in `== true`",
                ("dyn", _) => "; wrap it in string()",
                _ => "",
            };
            let message = format!(
                "it must give {}, but gives {found}{cure}",
                types.join(" or ")
            );
            findings.flag(rule, node, message);
        }
        Some(expression)
    }

    fn flag(&self, findings: &mut Findings, rule: Rule, node: &Node<'_>, error: &CompileError) {
        let rule = match (error, self.engine) {
            (CompileError::Invalid(_), _) | (_, Engine::Inforce) => rule,
            (_, Engine::Kyverno) => return,
            (CompileError::Undeclared(_), Engine::Kubernetes) => rule,
            (CompileError::Unsupported(_), Engine::Kubernetes) => Rule::CelUnsupported,
        };
        findings.flag(rule, node, error.to_string());
    }
}
