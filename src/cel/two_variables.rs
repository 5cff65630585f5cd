//! Two-variable comprehensions, such as `all(key, value, ...)`, as one-variable ones over pairs.

use std::mem::take;

use ::cel::{
    IdedExpr,
    common::ast::{ComprehensionExpr, Expr, ListExpr, LiteralValue, operators as op},
};

use super::{
    CompileError, parse,
    rewrite::{call, children, int, node},
};

const PAIR: &str = "__pair";

/// Leaves any other expression as it is.
pub fn expand(expr: &mut IdedExpr) -> Result<(), CompileError> {
    let Expr::Call(macro_call) = &mut expr.expr else { return Ok(()) };
    let (template, finish) = match (macro_call.func_name.as_str(), macro_call.args.len()) {
        ("all", 3) => ("range.all(__pair, body)", None),
        ("exists", 3) => ("range.exists(__pair, body)", None),
        ("existsOne" | "exists_one", 3) => ("range.exists_one(__pair, body)", None),
        ("transformList", 3 | 4) => ("range.map(__pair, filter, body)", None),
        ("transformMap", 3 | 4) => ("range.map(__pair, filter, {__pair[0]: body})", Some("@merge")),
        ("transformMapEntry", 3 | 4) => ("range.map(__pair, filter, body)", Some("@merge")),
        _ => return Ok(()),
    };
    let (Some(range), [first, second, rest @ ..]) = (macro_call.target.as_deref_mut(), macro_call.args.as_mut_slice())
    else {
        return Ok(());
    };
    let (Expr::Ident(first), Expr::Ident(second)) = (&first.expr, &second.expr) else {
        return Err(CompileError::Invalid(format!(
            "the first two arguments of {} must be names",
            macro_call.func_name
        )));
    };
    let mut bound = rest.iter_mut().rev().map(|body| bind(first, 0, bind(second, 1, take(body))));
    let always = || node(Expr::Literal(LiteralValue::Boolean(true.into())));
    let (body, filter) = (bound.next().unwrap_or_else(always), bound.next().unwrap_or_else(always));
    let mut expanded = parse(template)?;
    fill(&mut expanded, &mut [("range", call("@pairs", vec![take(range)])), ("filter", filter), ("body", body)]);
    *expr = match finish {
        Some(function) => call(function, vec![expanded]),
        None => expanded,
    };
    Ok(())
}

fn fill(expr: &mut IdedExpr, holes: &mut [(&str, IdedExpr)]) {
    match holes.iter_mut().find(|(hole, _)| matches!(&expr.expr, Expr::Ident(name) if name == hole)) {
        Some((_, filling)) => *expr = take(filling),
        None => children(expr).into_iter().for_each(|child| fill(child, holes)),
    }
}

/// `body`, with `name` standing for one half of the pair: a loop over nothing, whose accumulator is the name.
fn bind(name: &str, half: i64, body: IdedExpr) -> IdedExpr {
    let never = || node(Expr::Literal(LiteralValue::Boolean(false.into())));
    node(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: node(Expr::List(ListExpr::new(Vec::new()))),
        iter_var: "@unused".into(),
        iter_var2: None,
        accu_var: name.into(),
        accu_init: call(op::INDEX, vec![node(Expr::Ident(PAIR.into())), int(half)]),
        loop_cond: never(),
        loop_step: never(),
        result: body,
    })))
}
