//! Walks an expression, and gives each part its type.

use ::cel::{
    IdedExpr,
    common::ast::{
        ComprehensionExpr, EntryExpr, Expr, ListExpr, LiteralValue, MapExpr, SourceInfo,
    },
};

use super::{Checked, Environment, Mistake, Rules, Text, Type, position};
use crate::{
    base::{
        Name,
        text::{did_you_mean, some_of},
    },
    cel::{
        dialect,
        rewrite::{MAX_DEPTH, TYPE_NAMES},
    },
    finding::Rule,
};

const SHOWN_FIELDS: usize = 8;

pub struct Checker<'e, 'a> {
    pub environment: &'e Environment<'a>,
    source: &'e str,
    places: &'e SourceInfo,
    /// The names that the enclosing loops bind.
    pub locals: Vec<(&'e str, Type<'a>)>,
    /// The arguments of `format` may be of mixed types.
    pub is_in_format: bool,
    depth: u16,
    mistakes: Vec<Mistake>,
    flawed_variable: Option<Name>,
}

impl<'e, 'a> Checker<'e, 'a> {
    pub fn new(environment: &'e Environment<'a>, source: &'e str, places: &'e SourceInfo) -> Self {
        Self {
            environment,
            source,
            places,
            locals: Vec::new(),
            is_in_format: false,
            depth: 0,
            mistakes: Vec::new(),
            flawed_variable: None,
        }
    }

    pub fn finish(mut self, tree: &'e IdedExpr) -> Checked<'a> {
        Checked {
            result: self.visit(tree),
            mistakes: self.mistakes,
            flawed_variable: self.flawed_variable,
        }
    }

    pub fn is_strict(&self) -> bool {
        self.environment.rules == Rules::Server
    }

    pub fn offset(&self, expr: &IdedExpr) -> usize {
        self.places
            .offset_for(expr.id)
            .map_or(0, |(start, _)| start as usize)
    }

    /// Where the text stands that is nearest to the expression. The parser places a field at its dot,
    /// a call at its bracket, and whatever a macro makes at the macro.
    pub fn offset_of(&self, text: &str, near: &IdedExpr) -> usize {
        let near = self.offset(near);
        let found = self.source.match_indices(text).map(|(start, _)| start);
        found
            .min_by_key(|start| {
                start
                    .abs_diff(near)
                    .min((start + text.len()).abs_diff(near))
            })
            .unwrap_or(near)
    }

    /// The same, of a string literal.
    pub fn offset_of_literal(&self, text: &str, near: &IdedExpr) -> usize {
        let quoted = ['\'', '"'].map(|quote| format!("{quote}{text}{quote}"));
        let written = quoted.iter().find(|own| self.source.contains(*own));
        written.map_or(self.offset(near), |own| self.offset_of(own, near))
    }

    pub fn flag(&mut self, rule: Rule, is_certain: bool, offset: usize, message: String) {
        const MOST: usize = 20;
        if self.mistakes.len() < MOST {
            let line_and_column = position(self.source, offset);
            self.mistakes.push(Mistake {
                rule,
                is_certain,
                line_and_column,
                message,
            });
        }
    }

    /// The type that it gives is that of the faulty part, so that no mistake follows from another.
    pub fn ill_typed(&mut self, offset: usize, message: String) -> Type<'a> {
        self.flag(Rule::CelType, true, offset, message);
        Type::Unknown
    }

    pub fn visit(&mut self, expr: &'e IdedExpr) -> Type<'a> {
        if self.depth > MAX_DEPTH {
            return Type::Unknown;
        }
        self.depth += 1;
        let found = match &expr.expr {
            Expr::Literal(literal) => of_literal(literal),
            Expr::Ident(name) => self.of_name(name),
            Expr::Select(_) if dialect::named_type(expr).is_some() => Type::Opaque("type"),
            Expr::Select(select) => {
                let field = self.select(&select.operand, &select.field, expr);
                if select.test { Type::Bool } else { field }
            }
            Expr::Call(call) => self.call(call, expr),
            Expr::Comprehension(fold) => self.comprehension(fold),
            Expr::List(list) => self.list(list),
            Expr::Map(map) => self.map(map),
            Expr::Struct(_) | Expr::Unspecified => Type::Unknown,
        };
        self.depth -= 1;
        found
    }

    /// The name that the expression is, unless a loop has bound it.
    pub fn global(&self, expr: &'e IdedExpr) -> Option<&'e str> {
        match &expr.expr {
            Expr::Ident(name) if self.locals.iter().all(|(local, _)| local != name) => {
                Some(name.trim_start_matches('.'))
            }
            _ => None,
        }
    }

    fn of_name(&self, name: &str) -> Type<'a> {
        let local = self
            .locals
            .iter()
            .rfind(|(local, _)| *local == name)
            .map(|(_, own)| own);
        let name = name.trim_start_matches('.');
        let global = || {
            self.environment
                .names
                .iter()
                .find(|(own, _)| *own == name)
                .map(|(_, own)| own)
        };
        match local.or_else(global) {
            Some(declared) => declared.clone(),
            None if TYPE_NAMES.contains(&name) => Type::Opaque("type"),
            None => Type::Unknown,
        }
    }

    pub fn select(&mut self, operand: &'e IdedExpr, field: &str, at: &IdedExpr) -> Type<'a> {
        match (self.global(operand), field) {
            (Some("variables"), _) => self.variable(field),
            (Some("authorizer"), "requestResource") => Type::Opaque("ResourceCheck"),
            _ => {
                let container = self.visit(operand);
                self.field(&container, field, at)
            }
        }
    }

    fn variable(&mut self, name: &str) -> Type<'a> {
        let Some(variable) = self
            .environment
            .variables
            .iter()
            .rfind(|own| own.name == name)
        else {
            return Type::Unknown;
        };
        if variable.is_flawed {
            self.flawed_variable = Some(name.into());
        }
        variable.r#type.clone()
    }

    pub fn field(&mut self, container: &Type<'a>, field: &str, at: &IdedExpr) -> Type<'a> {
        let message = match container {
            Type::Unknown => return Type::Unknown,
            Type::Dyn | Type::Free => return Type::Dyn,
            Type::Map(_, value) => return Type::clone(value),
            Type::Optional(inner) => return Type::optional(self.field(inner, field, at)),
            Type::Object(fields) => match fields.get(field) {
                Some(found) => return found,
                None => {
                    let mut names = fields.names();
                    names.sort_unstable();
                    names.dedup();
                    let cure = match did_you_mean(field, names.iter().copied()) {
                        none if none.is_empty() => {
                            format!("; it has {}", some_of(names, SHOWN_FIELDS, ", "))
                        }
                        guess => guess,
                    };
                    let owner = Some(fields.name()).filter(|own| !own.is_empty());
                    format!(
                        "{} has no field {field}{cure}",
                        owner.unwrap_or("this object")
                    )
                }
            },
            other => format!("{other} has no field {field}"),
        };
        self.ill_typed(self.offset_of(field, at), message)
    }

    /// What a loop over a value binds: an index and an item, or a key and a value.
    pub fn members(&mut self, range: &'e IdedExpr) -> (Type<'a>, Type<'a>, bool) {
        match self.visit(range) {
            Type::List(item) => (Type::Int, Type::clone(&item), true),
            Type::Map(key, value) => (Type::clone(&key), Type::clone(&value), false),
            Type::Object(_) if !self.is_strict() => (Type::STRING, Type::Unknown, false),
            Type::Dyn | Type::Free => (Type::Dyn, Type::Dyn, false),
            Type::Unknown => (Type::Unknown, Type::Unknown, false),
            other => {
                let unknown = self.ill_typed(
                    self.offset(range),
                    format!("only a list or a map can be looped over, not {other}"),
                );
                (unknown.clone(), unknown, false)
            }
        }
    }

    fn comprehension(&mut self, fold: &'e ComprehensionExpr) -> Type<'a> {
        let (key, value, is_list) = self.members(&fold.iter_range);
        let start = self.visit(&fold.accu_init);
        let outside = self.locals.len();
        self.locals.extend([
            (&*fold.accu_var, start.clone()),
            (&*fold.iter_var, if is_list { value } else { key }),
        ]);
        let step = self.visit(&fold.loop_step);
        self.locals.truncate(outside);
        // Only an empty list gets its type from the steps. With `optMap`, there are none.
        let end = if matches!(start, Type::List(_)) {
            start.unify(&step)
        } else {
            None
        };
        self.locals.push((&fold.accu_var, end.unwrap_or(start)));
        let result = self.visit(&fold.result);
        self.locals.pop();
        result
    }

    fn list(&mut self, list: &'e ListExpr) -> Type<'a> {
        let items = list.elements.iter().enumerate();
        let items =
            items.map(|(index, item)| (item, list.optional_indices.binary_search(&index).is_ok()));
        Type::list(self.common_type(items))
    }

    fn map(&mut self, map: &'e MapExpr) -> Type<'a> {
        let entries = map.entries.iter().filter_map(|entry| match &entry.expr {
            EntryExpr::MapEntry(entry) => Some(entry),
            EntryExpr::StructField(_) => None,
        });
        let key = self.common_type(entries.clone().map(|entry| (&entry.key, false)));
        Type::map(
            key,
            self.common_type(entries.map(|entry| (&entry.value, entry.optional))),
        )
    }

    /// Of the members of a literal, each with whether it is marked as optional.
    fn common_type(&mut self, members: impl Iterator<Item = (&'e IdedExpr, bool)>) -> Type<'a> {
        let mut common = Type::Free;
        for (member, is_optional) in members {
            let found = match (self.visit(member), is_optional) {
                (Type::Optional(inner), true) => Type::clone(&inner),
                (other, true) if !other.is_open() => self.ill_typed(
                    self.offset(member),
                    format!("after ? must come an optional, not {other}"),
                ),
                (found, _) => found,
            };
            common = if self.is_strict() && !self.is_in_format && !common.is_same(&found) {
                let message = format!(
                    "a literal cannot mix {common} and {found}; wrap each in dyn(), or convert one"
                );
                self.ill_typed(self.offset(member), message)
            } else {
                common.unify(&found).unwrap_or(Type::Dyn)
            };
        }
        common
    }
}

fn of_literal<'a>(literal: &LiteralValue) -> Type<'a> {
    match literal {
        LiteralValue::Boolean(_) => Type::Bool,
        LiteralValue::Bytes(_) => Type::Bytes,
        LiteralValue::Double(_) => Type::Double,
        LiteralValue::Int(_) => Type::Int,
        LiteralValue::Null => Type::Null,
        LiteralValue::String(text) => Type::String(Text::Written([text.inner().into()].into())),
        LiteralValue::UInt(_) => Type::Uint,
    }
}
