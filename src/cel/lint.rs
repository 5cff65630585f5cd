//! Compiles the CEL in a manifest. There is no type checker, so an ill-typed expression is not
//! found here.

use super::{CompileError, Declared, Expression, compile_variables};
use crate::finding::{Findings, Node, Rule};

/// Compiles the variables and then the expressions. `unsupported` is the rule for functions that we
/// do not know. With `None`, the engine has names and functions of its own, so neither kind of
/// unknown is flagged.
pub fn compile_all<'a>(
    findings: &mut Findings,
    names: &[&str],
    variables: &Node<'a>,
    expressions: impl Iterator<Item = Node<'a>>,
    unsupported: Option<Rule>,
) {
    let sources: Vec<_> = variables
        .items()
        .map(|variable| (variable.text_of("name").into(), variable.get("expression")))
        .collect();
    let variables = compile_variables(
        sources.iter().map(|(name, node)| (name, node.text())),
        names,
    );
    for ((_, node), (_, compiled)) in sources.iter().zip(&variables) {
        if let Err(error) = compiled {
            flag(findings, node, error, unsupported);
        }
    }
    let declared = Declared {
        names,
        variables: &variables,
    };
    for node in expressions.filter(|node| node.value.is_string()) {
        if let Err(error) = Expression::compile(node.text(), declared) {
            flag(findings, &node, &error, unsupported);
        }
    }
}

fn flag(findings: &mut Findings, node: &Node<'_>, error: &CompileError, unsupported: Option<Rule>) {
    match (error, unsupported) {
        (CompileError::Invalid(why), _) if node.value.is_string() => {
            findings.flag(Rule::CelInvalid, node, why)
        }
        (CompileError::Undeclared(why), Some(_)) => findings.flag(Rule::CelInvalid, node, why),
        (CompileError::Unsupported(why), Some(rule)) => findings.flag(rule, node, why),
        _ => {}
    }
}
