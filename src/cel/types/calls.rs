//! The types of calls and operators.

use ::cel::{
    IdedExpr,
    common::ast::{CallExpr, Expr, operators as op},
};

use super::{Text, Type, check::Checker, signatures::overloads};
use crate::{
    base::text::{did_you_mean, join, some_of},
    cel::{listing, tree::literal_text},
    finding::Rule,
};

impl<'e, 'a> Checker<'e, 'a> {
    pub(super) fn call(&mut self, call: &'e CallExpr, at: &'e IdedExpr) -> Type<'a> {
        if let Some(result) = self.two_variables(call).or_else(|| self.format(call)) {
            return result;
        }
        if let (op::OPT_SELECT, [operand, field]) = (&*call.func_name, &call.args[..]) {
            return match self.select(operand, literal_text(field).unwrap_or_default(), at) {
                found @ Type::Optional(_) => found,
                found => Type::optional(found),
            };
        }
        // The compiler checks the arguments of a listing.
        let mut declared = self.environment.names.iter();
        if let Some((name, listed)) = declared.find(|(name, _)| *name == call.func_name)
            && listing::FUNCTIONS.contains(name)
        {
            return listed.clone();
        }
        let (name, operands) = self.resolve(call);
        let was_in_format = self.is_in_format;
        self.is_in_format |= name == ".format";
        let types: Vec<Type<'a>> = operands.iter().map(|own| self.visit(own)).collect();
        self.is_in_format = was_in_format;

        if !self.is_strict() {
            self.check_choices(&name, &types, at);
            if let Some(result) = self.at_runtime(&name, &types, at) {
                return result;
            }
        }
        let Some(result) = self.result_of(&name, &types) else {
            return self.no_overload(&name, &types, at);
        };
        self.check_constants(&name, call);
        self.follow_question(&name, &types, at).unwrap_or(result)
    }

    /// The name under which it is declared, and its operands. The parser reads `sets.contains(a, b)`
    /// as a method of `sets`.
    fn resolve(&self, call: &'e CallExpr) -> (String, Vec<&'e IdedExpr>) {
        let arguments = call.args.iter();
        let Some(target) = call.target.as_deref() else {
            return (
                call.func_name.trim_start_matches('.').into(),
                arguments.collect(),
            );
        };
        let qualified = self
            .global(target)
            .map(|prefix| format!("{prefix}.{}", call.func_name));
        match qualified.filter(|name| !overloads(name).is_empty()) {
            Some(name) => (name, arguments.collect()),
            None => (
                format!(".{}", call.func_name),
                [target].into_iter().chain(arguments).collect(),
            ),
        }
    }

    fn result_of(&self, name: &str, types: &[Type<'a>]) -> Option<Type<'a>> {
        // When it runs, an object is a map.
        let as_run = |own: &Type<'a>| match own {
            Type::Object(_) if !self.is_strict() && ["size", ".size", op::IN].contains(&name) => {
                Type::Unknown
            }
            other => other.clone(),
        };
        let types: Vec<_> = types.iter().map(as_run).collect();
        let is_unknown = types.iter().any(|own| matches!(own, Type::Unknown));
        let is_free = types.iter().any(|own| matches!(own, Type::Free));
        let any = if is_unknown || is_free {
            Type::Unknown
        } else {
            Type::Dyn
        };
        let results = overloads(name)
            .iter()
            .filter_map(|signature| signature.apply(&types));
        let result = results.reduce(|one, other| {
            if one.is_same(&other) && !one.has_free_part() && !other.has_free_part() {
                one
            } else {
                any.clone()
            }
        })?;
        Some(if is_unknown && matches!(result, Type::Free) {
            any
        } else {
            result
        })
    }

    /// What the server's checker refuses, but that runs.
    fn at_runtime(&mut self, name: &str, types: &[Type<'a>], at: &IdedExpr) -> Option<Type<'a>> {
        let may_be_equal = |one: &Type<'a>, other: &Type<'a>| {
            let is_loose = |own: &Type<'a>| {
                matches!(
                    own,
                    Type::Null
                        | Type::List(_)
                        | Type::Map(..)
                        | Type::Object(_)
                        | Type::Optional(_)
                )
            };
            (one.is_number() && other.is_number())
                || [one, other].iter().any(|own| matches!(own, Type::Null))
                || (is_loose(one) && is_loose(other))
        };
        match (name, types) {
            (op::EQUALS | op::NOT_EQUALS, [one, other]) if may_be_equal(one, other) => {
                Some(Type::Bool)
            }
            (op::IN, [one, Type::List(other)]) if may_be_equal(one, other) => Some(Type::Bool),
            (op::CONDITIONAL, [Type::Bool | Type::Dyn | Type::Unknown, one, other]) => {
                Some(one.or(other))
            }
            (op::ADD, [Type::List(one), Type::List(other)]) => Some(Type::list(one.or(other))),
            // A default need not be of the field's type: `{}` stands for any object.
            (".orValue", [Type::Optional(inner), default]) => Some(match (&**inner, default) {
                (Type::Object(_), Type::Map(..) | Type::Null) => Type::clone(inner),
                _ => inner.or(default),
            }),
            // They hand on what is not an optional.
            (".or" | ".orValue", [plain, _]) if !matches!(plain, Type::Optional(_)) => {
                Some(plain.clone())
            }
            (op::INDEX | op::OPT_INDEX, [container, key]) => {
                let (Type::Object(_), is_optional) = (match container {
                    Type::Optional(inner) => (&**inner, true),
                    plain => (plain, false),
                }) else {
                    return None;
                };
                let found = match key.literals() {
                    [field] => self.field(container, field, at),
                    _ => return Some(Type::Unknown),
                };
                Some(if name == op::OPT_INDEX && !is_optional {
                    Type::optional(found)
                } else {
                    found
                })
            }
            _ => None,
        }
    }

    /// Flags a literal that is compared with a field which never has that value.
    fn check_choices(&mut self, name: &str, types: &[Type<'a>], at: &IdedExpr) {
        let compared = match (name, types) {
            (op::EQUALS | op::NOT_EQUALS, [one, other]) => [one, other],
            (op::IN, [one, Type::List(other)]) => [one, &**other],
            _ => return,
        };
        let ([Type::String(Text::OneOf(choices)), written]
        | [written, Type::String(Text::OneOf(choices))]) = compared
        else {
            return;
        };
        for literal in written
            .literals()
            .iter()
            .filter(|own| !own.is_empty() && !choices.contains(own))
        {
            let choices = choices
                .iter()
                .map(|own| own.as_str())
                .filter(|own| !own.is_empty());
            let cure = match did_you_mean(literal, choices.clone()) {
                none if none.is_empty() => format!("; it is one of {}", some_of(choices, 8, ", ")),
                guess => guess,
            };
            let offset = self.offset_of_literal(literal, at);
            self.flag(
                Rule::CelType,
                true,
                offset,
                format!("this field is never {literal:?}{cure}"),
            );
        }
    }

    fn no_overload(&mut self, name: &str, types: &[Type<'a>], at: &IdedExpr) -> Type<'a> {
        let word = name.trim_start_matches('.');
        let other_style = if name.starts_with('.') {
            word.into()
        } else {
            format!(".{word}")
        };
        let message = match (name, types) {
            // Compiling finds a function that does not exist, unless it is an engine's own.
            _ if overloads(name).is_empty() && overloads(&other_style).is_empty() => {
                return Type::Unknown;
            }
            (op::EQUALS | op::NOT_EQUALS, [one, other]) => {
                format!("{one} cannot be compared with {other}")
            }
            (op::IN, [one, other]) => format!("{one} cannot be in {other}"),
            (op::INDEX | op::OPT_INDEX, [one, other]) => {
                format!("{one} cannot be indexed by {other}")
            }
            (op::CONDITIONAL, [Type::Bool | Type::Dyn, one, other]) => {
                format!("one branch is {one}, and the other {other}")
            }
            (op::CONDITIONAL, [condition, ..]) => {
                format!("a condition must be a bool, not {condition}")
            }
            (op::LOGICAL_AND | op::LOGICAL_OR | op::LOGICAL_NOT, _) => {
                let wrong = types.iter().find(|own| Type::Bool.unify(own).is_none());
                format!("expected a bool, found {}", wrong.unwrap_or(&Type::Dyn))
            }
            (_, [receiver, arguments @ ..]) if name.starts_with('.') => {
                format!("{receiver} has no method {word}({})", join(arguments, ", "))
            }
            _ if name.contains('_') && !name.contains(char::is_alphabetic) => format!(
                "{} does not take {}",
                name.trim_matches('_'),
                join(types, " and ")
            ),
            _ => format!("there is no function {word}({})", join(types, ", ")),
        };
        let is_named = word.starts_with(char::is_alphabetic);
        self.ill_typed(
            if is_named {
                self.offset_of(word, at)
            } else {
                self.offset(at)
            },
            message,
        )
    }

    /// `all(key, value, ...)` and the like, which the parser leaves as calls.
    fn two_variables(&mut self, call: &'e CallExpr) -> Option<Type<'a>> {
        let name = call.func_name.as_str();
        let is_test = matches!(name, "all" | "exists" | "existsOne" | "exists_one");
        let is_transform = matches!(name, "transformList" | "transformMap" | "transformMapEntry");
        let [first, second, filters @ .., body] = &call.args[..] else {
            return None;
        };
        let (Expr::Ident(first), Expr::Ident(second), true) =
            (&first.expr, &second.expr, is_test || is_transform)
        else {
            return None;
        };
        let (key, value, _) = self.members(call.target.as_deref()?);
        let outside = self.locals.len();
        self.locals
            .extend([(&**first, key.clone()), (&**second, value)]);
        for condition in filters.iter().chain(is_test.then_some(body)) {
            let found = self.visit(condition);
            if Type::Bool.unify(&found).is_none() {
                self.ill_typed(
                    self.offset(condition),
                    format!("expected a bool, found {found}"),
                );
            }
        }
        let result = match name {
            "transformList" => Type::list(self.visit(body)),
            "transformMap" => Type::map(key, self.visit(body)),
            "transformMapEntry" => self.visit(body),
            _ => Type::Bool,
        };
        self.locals.truncate(outside);
        Some(result)
    }
}
