//! The type of an expression, where its outermost part leaves no doubt.

use ::cel::{
    IdedExpr,
    common::ast::{Expr, LiteralValue, operators as op},
};

const GIVE_BOOL: &[&str] = &[
    op::LOGICAL_AND,
    op::LOGICAL_OR,
    op::LOGICAL_NOT,
    op::EQUALS,
    op::NOT_EQUALS,
    op::LESS,
    op::LESS_EQUALS,
    op::GREATER,
    op::GREATER_EQUALS,
    op::IN,
    "allowed",
    "contains",
    "endsWith",
    "errored",
    "hasValue",
    "matches",
    "startsWith",
];

/// In CEL's words. Admission declares no type for the objects, so whatever is read of one is `dyn`.
pub fn evident(expr: &IdedExpr) -> Option<&'static str> {
    let if_dyn = |operand: &IdedExpr| evident(operand).filter(|&own| own == "dyn");
    match &expr.expr {
        Expr::Literal(LiteralValue::Boolean(_)) => Some("bool"),
        Expr::Literal(LiteralValue::String(_)) => Some("string"),
        Expr::Literal(LiteralValue::Int(_)) => Some("int"),
        Expr::Literal(LiteralValue::Double(_)) => Some("double"),
        Expr::Literal(LiteralValue::Null) => Some("null"),
        Expr::List(_) => Some("list"),
        Expr::Map(_) => Some("map"),
        Expr::Ident(name) => ["object", "oldObject", "params"]
            .contains(&&**name)
            .then_some("dyn"),
        Expr::Select(select) if select.test => Some("bool"),
        Expr::Select(select) => if_dyn(&select.operand),
        // That is where `all`, `exists`, `map` and `filter` start from.
        Expr::Comprehension(fold) => {
            evident(&fold.accu_init).filter(|&own| own == "bool" || own == "list")
        }
        Expr::Call(call) => match call.func_name.as_str() {
            name if GIVE_BOOL.contains(&name) => Some("bool"),
            "size" | "int" => Some("int"),
            "string" => Some("string"),
            _ => None,
        },
        _ => None,
    }
}
