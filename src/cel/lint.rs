//! Compiles the CEL in a manifest, and checks its types as its engine would.

use super::{
    CompileError, Declared, Expression,
    types::{Checked, Environment, Type},
};
use crate::{
    base::Name,
    finding::{Findings, Node, Rule, Severity},
};

/// Who will run the expressions.
#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Kubernetes,
    /// It adds names, functions and overloads of its own, so an unknown one is no mistake.
    Kyverno,
    /// What we cannot evaluate is then of no use.
    Inforce,
}

pub struct Compiler<'a> {
    engine: Engine,
    names: &'a [&'a str],
    variables: Vec<(Name, Result<Expression, CompileError>)>,
    types: Environment<'a>,
}

impl<'a> Compiler<'a> {
    /// With no variables.
    pub fn new(engine: Engine, names: &'a [&'a str], types: Environment<'a>) -> Self {
        Self {
            engine,
            names,
            variables: Vec::new(),
            types,
        }
    }

    /// Checks a list of variables, and lets later expressions read them.
    pub fn with_variables(mut self, findings: &mut Findings, list: &Node<'_>) -> Self {
        for variable in list.items() {
            let (name, node) = (variable.text_of("name"), variable.get("expression"));
            let compiled = self.compile(node.text());
            let checked = self.types.declare(name, node.text());
            match &compiled {
                Ok(_) => self.flag_mistakes(findings, Rule::CelInvalid, &node, &checked),
                Err(error) if node.value.is_string() => {
                    self.flag(findings, Rule::CelInvalid, &node, error)
                }
                Err(_) => {}
            }
            self.variables.push((name.into(), compiled));
        }
        self
    }

    fn compile(&self, source: &str) -> Result<Expression, CompileError> {
        let declared = Declared {
            names: self.names,
            variables: &self.variables,
        };
        Expression::compile(source, declared)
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
        let compiled = self.compile(node.value.as_str()?);
        let expression = compiled
            .map_err(|error| self.flag(findings, rule, node, &error))
            .ok()?;
        let checked = self.types.check(node.text());
        self.flag_mistakes(findings, rule, node, &checked);
        let found = &checked.result;
        let is_unsure = match found {
            Type::Unknown => true,
            // Kyverno keeps more of a variable's type than the server does.
            Type::Dyn | Type::Free => {
                self.engine == Engine::Inforce
                    || (self.engine == Engine::Kyverno && node.text().contains("variables"))
            }
            _ => false,
        };
        if !is_unsure && !types.is_empty() && !types.contains(&found.name()) {
            let cure = match (found.name(), types[0]) {
                ("dyn", "bool") => "; compare it, as in `== true`",
                ("dyn", _) => "; wrap it in string()",
                _ => "",
            };
            findings.flag(
                rule,
                node,
                format!(
                    "it must give {}, but gives {found}{cure}",
                    types.join(" or ")
                ),
            );
        }
        Some(expression)
    }

    fn flag_mistakes(
        &self,
        findings: &mut Findings,
        rule: Rule,
        node: &Node<'_>,
        checked: &Checked<'_>,
    ) {
        for mistake in &checked.mistakes {
            let (severity, rule) = match self.engine {
                Engine::Kubernetes => (rule.severity(), rule),
                Engine::Kyverno => return,
                Engine::Inforce if mistake.is_certain => (Severity::Error, mistake.rule),
                Engine::Inforce => (Severity::Warning, mistake.rule),
            };
            findings.flag_as(severity, rule, node, mistake.to_string());
        }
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
