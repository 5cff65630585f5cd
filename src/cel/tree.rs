//! Building and walking the `cel` crate's syntax tree.

use std::mem::take;

use ::cel::{
    IdedExpr,
    common::ast::{
        CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, LiteralValue, SelectExpr,
    },
};

pub fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

pub fn call(name: &str, args: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::Call(CallExpr {
        func_name: name.into(),
        target: None,
        args,
    }))
}

pub fn int(value: i64) -> IdedExpr {
    node(Expr::Literal(LiteralValue::Int(value.into())))
}

pub fn boolean(value: bool) -> IdedExpr {
    node(Expr::Literal(LiteralValue::Boolean(value.into())))
}

pub fn text(value: &str) -> IdedExpr {
    node(Expr::Literal(LiteralValue::String(value.to_owned().into())))
}

pub fn select(operand: IdedExpr, field: &str) -> IdedExpr {
    node(Expr::Select(SelectExpr {
        operand: Box::new(operand),
        field: field.into(),
        test: false,
    }))
}

pub fn ident(name: &str) -> IdedExpr {
    node(Expr::Ident(name.into()))
}

/// `body`, with `name` standing for the value: a loop over nothing, whose accumulator is the name.
pub fn bind(name: &str, value: IdedExpr, body: IdedExpr) -> IdedExpr {
    node(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: node(Expr::List(ListExpr::new(Vec::new()))),
        iter_var: "@unused".into(),
        iter_var2: None,
        accu_var: name.into(),
        accu_init: value,
        loop_cond: boolean(false),
        loop_step: boolean(false),
        result: body,
    })))
}

pub fn literal_text(expr: &IdedExpr) -> Option<&str> {
    match &expr.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

pub fn is_null(expr: &IdedExpr) -> bool {
    expr.expr == Expr::Literal(LiteralValue::Null)
}

pub fn is_ident(expr: &IdedExpr, wanted: &str) -> bool {
    matches!(&expr.expr, Expr::Ident(name) if name == wanted)
}

/// Turns `expr` into `function(expr)`.
pub fn wrap(function: &str, expr: &mut IdedExpr) {
    *expr = call(function, vec![take(expr)]);
}

pub fn children(expr: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut expr.expr {
        Expr::Call(call) => call
            .target
            .as_deref_mut()
            .into_iter()
            .chain(&mut call.args)
            .collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => {
            let entries = map
                .entries
                .iter_mut()
                .filter_map(|entry| match &mut entry.expr {
                    EntryExpr::MapEntry(entry) => Some([&mut entry.key, &mut entry.value]),
                    EntryExpr::StructField(_) => None,
                });
            entries.flatten().collect()
        }
        Expr::Comprehension(fold) => {
            vec![
                &mut fold.iter_range,
                &mut fold.accu_init,
                &mut fold.loop_cond,
                &mut fold.loop_step,
                &mut fold.result,
            ]
        }
        _ => Vec::new(),
    }
}

/// `a.b.c` for a chain of at most `max_fields` selections on a name.
pub fn dotted(expr: &IdedExpr, max_fields: usize) -> Option<String> {
    match &expr.expr {
        Expr::Ident(name) => Some(name.clone()),
        Expr::Select(select) if !select.test && max_fields > 0 => {
            let operand = dotted(&select.operand, max_fields - 1)?;
            Some(format!("{operand}.{}", select.field))
        }
        _ => None,
    }
}
