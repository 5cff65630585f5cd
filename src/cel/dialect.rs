//! Where the `cel` crate and cel-go differ, an expression is put in terms on which they agree.

use std::mem::take;

use ::cel::{
    IdedExpr,
    common::ast::{CallExpr, Expr, LiteralValue, operators as op},
};

use super::tree::{bind, call, children, dotted, ident, text, wrap};

const HELD: &str = "@held";

/// The types that the crate has no name for, each with a way to make a value of it.
const TYPES: [(&str, &str, &str); 4] = [
    ("google.protobuf.Duration", "duration", "0s"),
    (
        "google.protobuf.Timestamp",
        "timestamp",
        "1970-01-01T00:00:00Z",
    ),
    ("net.CIDR", "cidr", "::/0"),
    ("net.IP", "ip", "::"),
];

const PARTS_OF_TIME: &str =
    "getDate getDayOfMonth getDayOfWeek getDayOfYear getFullYear getHours getMinutes getMonth";

pub fn named_type(expr: &IdedExpr) -> Option<IdedExpr> {
    let name = dotted(expr, 2)?;
    let (_, maker, sample) = TYPES.iter().find(|(known, ..)| *known == name)?;
    Some(call("type", vec![call(maker, vec![text(sample)])]))
}

/// `a.or(b)` and `a.orValue(b)` do not evaluate `b` unless they need it.
pub fn make_lazy(expr: &mut IdedExpr) {
    let Expr::Call(CallExpr {
        func_name,
        target: Some(target),
        args,
    }) = &mut expr.expr
    else {
        return;
    };
    let (held, fallback) = match (func_name.as_str(), &mut args[..]) {
        ("or", [fallback]) => (ident(HELD), fallback),
        ("orValue", [fallback]) => (call("@unwrapped", vec![ident(HELD)]), fallback),
        _ => return,
    };
    let choice = vec![call("@isNone", vec![ident(HELD)]), take(fallback), held];
    *expr = bind(HELD, take(target), call(op::CONDITIONAL, choice));
}

/// Has our own function stand in for the crate's, or prepare its argument.
pub fn redirect(own: &mut CallExpr) {
    let stand_in = match (own.func_name.as_str(), own.args.len()) {
        (op::INDEX, _) => "@get".into(),
        (op::OPT_INDEX | op::OPT_SELECT, _) => "@find".into(),
        (op::IN, _) => "@isIn".into(),
        (name @ ("format" | "join" | "matches" | "replace"), _)
        | (name @ ("indexOf" | "lastIndexOf"), 2) => format!("@{name}"),
        ("sum", 0)
            if own
                .target
                .as_deref_mut()
                .is_some_and(may_hold_other_than_ints) =>
        {
            "@sumOfSome".into()
        }
        (name @ ("bool" | "double" | "duration" | "int" | "string" | "timestamp" | "uint"), 1) => {
            return wrap(&format!("@for.{name}"), &mut own.args[0]);
        }
        (name, 0) if PARTS_OF_TIME.split(' ').any(|part| part == name) => {
            return own.target.iter_mut().for_each(|time| wrap("@inUtc", time));
        }
        _ => return,
    };
    own.func_name = stand_in;
}

/// The server takes the type of an empty list's sum from the list's declared type.
fn may_hold_other_than_ints(expr: &mut IdedExpr) -> bool {
    let is_other = match &expr.expr {
        Expr::Literal(literal) => {
            matches!(literal, LiteralValue::Double(_) | LiteralValue::UInt(_))
        }
        Expr::Call(own) => {
            ["asApproximateFloat", "double", "duration", "uint"].contains(&&*own.func_name)
        }
        _ => false,
    };
    is_other || children(expr).into_iter().any(may_hold_other_than_ints)
}
