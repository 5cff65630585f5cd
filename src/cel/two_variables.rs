//! Two-variable comprehensions, such as `all(key, value, ...)`, as one-variable ones over pairs.

use std::mem::take;

use ::cel::{
    IdedExpr,
    common::ast::{Expr, operators as op},
};

use super::{
    CompileError, parse,
    tree::{bind, boolean, call, children, ident, int, is_ident},
};

const PAIR: &str = "__pair";

/// Leaves any other expression as it is.
pub fn expand(expr: &mut IdedExpr) -> Result<(), CompileError> {
    let Expr::Call(macro_call) = &mut expr.expr else {
        return Ok(());
    };
    let (template, finish) = match (macro_call.func_name.as_str(), macro_call.args.len()) {
        ("all", 3) => ("range.all(__pair, body)", None),
        ("exists", 3) => ("range.exists(__pair, body)", None),
        ("existsOne" | "exists_one", 3) => ("range.exists_one(__pair, body)", None),
        ("transformList", 3 | 4) => ("range.map(__pair, filter, body)", None),
        ("transformMap", 3 | 4) => (
            "range.map(__pair, filter, {__pair[0]: body})",
            Some("@merge"),
        ),
        ("transformMapEntry", 3 | 4) => ("range.map(__pair, filter, body)", Some("@merge")),
        _ => return Ok(()),
    };
    let (Some(range), [first, second, rest @ ..]) = (
        macro_call.target.as_deref_mut(),
        macro_call.args.as_mut_slice(),
    ) else {
        return Ok(());
    };
    let (Expr::Ident(first), Expr::Ident(second)) = (&first.expr, &second.expr) else {
        return Err(CompileError::Invalid(format!(
            "the first two arguments of {} must be names",
            macro_call.func_name
        )));
    };
    let half = |index| call(op::INDEX, vec![ident(PAIR), int(index)]);
    let with_names =
        |inner: &mut IdedExpr| bind(first, half(0), bind(second, half(1), take(inner)));
    let (filter, body) = match rest {
        [body] => (boolean(true), with_names(body)),
        [filter, body] => (with_names(filter), with_names(body)),
        _ => return Ok(()),
    };
    let pairs = call("@pairs", vec![call("@measure", vec![take(range)])]);
    let mut expanded = parse(template)?;
    fill(
        &mut expanded,
        &mut [("range", pairs), ("filter", filter), ("body", body)],
    );
    *expr = match finish {
        Some(function) => call(function, vec![expanded]),
        None => expanded,
    };
    Ok(())
}

/// Puts each filling in the place of the name that stands for it.
fn fill(expr: &mut IdedExpr, holes: &mut [(&str, IdedExpr)]) {
    if let Some((_, filling)) = holes.iter_mut().find(|(hole, _)| is_ident(expr, hole)) {
        *expr = take(filling);
        return;
    }
    for child in children(expr) {
        fill(child, holes);
    }
}
