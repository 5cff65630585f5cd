//! Compiles the CEL in a manifest. There is no type checker, so an ill-typed expression is not found here.

use super::{CompileError, Declared, Expression, compile_variables};
use crate::finding::{Findings, Node, Rule};

/// Compiles the variables and then the expressions. `unsupported` is the rule for names that we do not know.
pub fn compile_all<'a>(
    findings: &mut Findings,
    names: &[&str],
    variables: &Node<'a>,
    expressions: impl Iterator<Item = Node<'a>>,
    unsupported: Option<Rule>,
) {
    let mut flag = |node: &Node<'_>, compiled: &Result<Expression, CompileError>| match (compiled, unsupported) {
        (Err(CompileError::Invalid(why)), _) if node.value.is_string() => findings.flag(Rule::CelInvalid, node, why),
        (Err(CompileError::Undeclared(why)), Some(_)) => findings.flag(Rule::CelInvalid, node, why),
        (Err(CompileError::Unsupported(why)), Some(rule)) => findings.flag(rule, node, why),
        _ => {}
    };
    let sources: Vec<_> =
        variables.items().map(|variable| (variable.text_of("name").into(), variable.get("expression"))).collect();
    let variables = compile_variables(sources.iter().map(|(name, node)| (name, node.text())), names);
    sources.iter().zip(&variables).for_each(|((_, node), (_, compiled))| flag(node, compiled));
    for node in expressions.filter(|node| node.value.is_string()) {
        flag(&node, &Expression::compile(node.text(), Declared { names, variables: &variables }));
    }
}
