//! Literals that the server tries out when it compiles an expression: patterns, conversions, indexes
//! and the templates of `format`.

use ::cel::{
    IdedExpr,
    common::ast::{CallExpr, EntryExpr, Expr, operators as op},
};

use super::{Type, check::Checker};
use crate::{
    base::text::counted,
    cel::{
        Declared, Fault, Scope, rewrite,
        tree::{is_null, literal_text, node, text},
    },
};

const CONVERSIONS: [&str; 9] = [
    "bool",
    "bytes",
    "double",
    "duration",
    "dyn",
    "int",
    "string",
    "timestamp",
    "uint",
];

impl<'e, 'a> Checker<'e, 'a> {
    pub(super) fn check_constants(&mut self, name: &str, call: &CallExpr) {
        let (literal, why) = match (name, &call.args[..]) {
            (".matches" | ".find" | ".findAll", [pattern, ..]) | ("matches", [_, pattern])
                if literal_text(pattern).is_some() =>
            {
                let trial = CallExpr {
                    func_name: "matches".into(),
                    target: Some(Box::new(text(""))),
                    args: vec![pattern.clone()],
                };
                (pattern, failure_of(trial))
            }
            (_, [argument])
                if CONVERSIONS.contains(&name) && name != "dyn" && is_constant(argument, 0) =>
            {
                (argument, failure_of(call.clone()))
            }
            (op::INDEX | op::OPT_INDEX, [_, key])
                if is_null(key)
                    || (matches!(key.expr, Expr::List(_) | Expr::Map(_))
                        && is_constant(key, 0)) =>
            {
                (
                    key,
                    Some("an index must be a number, a bool or a string".into()),
                )
            }
            _ => return,
        };
        if let Some(why) = why {
            self.ill_typed(self.offset(literal), why);
        }
    }

    /// `None` unless it is a `format` whose template and list are both written out.
    pub(super) fn format(&mut self, call: &'e CallExpr) -> Option<Type<'a>> {
        let (
            "format",
            Some(template),
            [
                IdedExpr {
                    expr: Expr::List(list),
                    ..
                },
            ],
        ) = (&*call.func_name, call.target.as_deref(), &call.args[..])
        else {
            return None;
        };
        let clauses = literal_text(template)?.replace("%%", "");
        let verbs = clauses
            .split('%')
            .skip(1)
            .map(|clause| clause.chars().find(|c| *c != '.' && !c.is_ascii_digit()));
        let verbs: Vec<char> = verbs.map(Option::unwrap_or_default).collect();
        if verbs.len() != list.elements.len() {
            let message = format!(
                "the template takes {}, but is given {}",
                counted(verbs.len(), "value"),
                list.elements.len()
            );
            self.ill_typed(self.offset(template), message);
        }
        let was_in_format = std::mem::replace(&mut self.is_in_format, true);
        for (index, value) in list.elements.iter().enumerate() {
            let found = self.visit(value);
            if let Some(verb) = verbs
                .get(index)
                .filter(|verb| !can_print(**verb, &found, self.is_strict()))
            {
                self.ill_typed(self.offset(value), format!("%{verb} cannot print {found}"));
            }
        }
        self.is_in_format = was_in_format;
        Some(Type::STRING)
    }
}

fn can_print(verb: char, value: &Type<'_>, is_strict: bool) -> bool {
    let takes = match verb {
        's' => "string bool bytes int uint double map list type duration timestamp null",
        'd' | 'o' => "int uint",
        'f' | 'e' => "double string",
        'b' => "int uint bool",
        'x' | 'X' => "int uint string bytes",
        _ => return false,
    };
    let is_a_map_when_run = !is_strict && verb == 's' && matches!(value, Type::Object(_));
    value.is_open() || is_a_map_when_run || takes.split(' ').any(|own| own == value.name())
}

/// Only a few levels deep, since each level is tried out for itself.
fn is_constant(expr: &IdedExpr, depth: usize) -> bool {
    let inner = |own: &IdedExpr| depth < 3 && is_constant(own, depth + 1);
    match &expr.expr {
        Expr::Literal(_) => true,
        Expr::List(list) => list.elements.iter().all(inner),
        Expr::Map(map) => map.entries.iter().all(|entry| matches!(&entry.expr, EntryExpr::MapEntry(own) if inner(&own.key) && inner(&own.value))),
        Expr::Call(call) => CONVERSIONS.contains(&&*call.func_name) && call.args.iter().all(inner),
        _ => false,
    }
}

fn failure_of(call: CallExpr) -> Option<String> {
    let declared = Declared {
        names: &[],
        variables: &[],
    };
    let compiled = rewrite::prepare(node(Expr::Call(call)), "", declared);
    match Scope::new(&[], Scope::BUDGET).evaluate(&compiled) {
        Err(Fault::Error(why)) => Some(why),
        _ => None,
    }
}
