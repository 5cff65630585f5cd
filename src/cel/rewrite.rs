//! One pass over a parsed expression: checks its names, notes what it reads, and threads the meter through it.

use std::mem::take;

use ::cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators as op},
};

use super::{CompileError, Declared, Expression, Reads, library, two_variables};
use crate::base::text::nearest;

const MAX_DEPTH: usize = 200;
const TYPE_NAMES: &[&str] =
    &["bool", "bytes", "double", "int", "list", "map", "null_type", "optional_type", "string", "type", "uint"];
/// Operators that do not look inside their operands.
const SHALLOW: &[&str] = &[op::CONDITIONAL, op::LOGICAL_AND, op::LOGICAL_OR, op::LOGICAL_NOT, op::NOT_STRICTLY_FALSE];

pub fn too_deep() -> CompileError {
    CompileError::Unsupported("the expression is nested too deeply; move parts of it into variables".into())
}

pub fn prepare(mut tree: IdedExpr, source: &str, declared: Declared<'_>) -> Result<Expression, CompileError> {
    let mut pass = Pass { source, declared, locals: Vec::new(), nodes: 0, reads: Reads::default() };
    pass.visit(&mut tree, 0)?;
    Ok(Expression { tree, nodes: pass.nodes, reads: pass.reads })
}

pub fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

pub fn call(name: &str, args: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: name.into(), target: None, args }))
}

pub fn int(value: i64) -> IdedExpr {
    node(Expr::Literal(LiteralValue::Int(value.into())))
}

fn wrap(name: &str, expr: &mut IdedExpr) {
    *expr = call(name, vec![take(expr)]);
}

pub fn children(expr: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut expr.expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => {
            let entries = map.entries.iter_mut().filter_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => Some([&mut entry.key, &mut entry.value]),
                EntryExpr::StructField(_) => None,
            });
            entries.flatten().collect()
        }
        Expr::Comprehension(fold) => {
            vec![&mut fold.iter_range, &mut fold.accu_init, &mut fold.loop_cond, &mut fold.loop_step, &mut fold.result]
        }
        _ => Vec::new(),
    }
}

/// `a.b.c` for a short chain of selections on a name.
fn dotted(expr: &IdedExpr, most: usize) -> Option<String> {
    match &expr.expr {
        Expr::Ident(name) => Some(name.clone()),
        Expr::Select(select) if !select.test => {
            Some(format!("{}.{}", dotted(&select.operand, most.checked_sub(1)?)?, select.field))
        }
        _ => None,
    }
}

struct Pass<'a> {
    source: &'a str,
    declared: Declared<'a>,
    locals: Vec<String>,
    nodes: u64,
    reads: Reads,
}

impl Pass<'_> {
    fn global<'e>(&self, expr: &'e IdedExpr) -> Option<&'e str> {
        match &expr.expr {
            Expr::Ident(name) if !self.locals.contains(name) => Some(name),
            _ => None,
        }
    }

    /// `line:column: message`, at the first use of the name.
    fn at_first_use(&self, name: &str, message: &str) -> String {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let alone =
            |at: &usize| !self.source[..*at].ends_with(is_word) && !self.source[at + name.len()..].starts_with(is_word);
        let before = &self.source[..self.source.match_indices(name).map(|(at, _)| at).find(alone).unwrap_or_default()];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        format!("{}:{column}: {message}", before.matches('\n').count() + 1)
    }

    fn unknown<'n>(&self, what: &str, name: &str, known: impl IntoIterator<Item = &'n str>) -> String {
        let guess = nearest(name, known).map(|guess| format!("; did you mean {guess}?")).unwrap_or_default();
        self.at_first_use(name, &format!("unknown {what} {name}{guess}"))
    }

    fn visit(&mut self, expr: &mut IdedExpr, depth: usize) -> Result<(), CompileError> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        self.nodes += 1;
        two_variables::expand(expr)?;
        match &mut expr.expr {
            Expr::Ident(name) => self.check_name(name),
            Expr::Select(select) => match (self.global(&select.operand), select.field.as_str()) {
                (Some("variables"), name) => {
                    *expr = self.guarded_variable(name, select.test)?;
                    Ok(())
                }
                (Some("effective"), field) if self.declared.names.contains(&"effective") => {
                    self.reads.effective.insert(field.into());
                    Ok(())
                }
                (Some("authorizer"), "requestResource") => {
                    let name = "authorizer.requestResource";
                    expr.expr = Expr::Ident(name.into());
                    self.check_name(name)
                }
                _ => self.visit(&mut select.operand, depth + 1),
            },
            Expr::Call(call) => {
                self.visit_call(call, depth)?;
                // These copy what they find.
                if [op::OPT_SELECT, op::OPT_INDEX].contains(&call.func_name.as_str()) {
                    wrap("@weigh", expr);
                }
                Ok(())
            }
            Expr::Comprehension(comprehension) => self.visit_comprehension(comprehension, depth),
            Expr::List(_) | Expr::Map(_) => {
                children(expr).into_iter().try_for_each(|child| self.visit_and_weigh(child, "@weigh", depth))
            }
            Expr::Literal(_) => Ok(()),
            _ => Err(CompileError::Unsupported("typed object literals are not supported".into())),
        }
    }

    fn visit_and_weigh(&mut self, expr: &mut IdedExpr, weigher: &str, depth: usize) -> Result<(), CompileError> {
        self.visit(expr, depth + 1)?;
        let is_small = match &expr.expr {
            Expr::Literal(LiteralValue::String(text)) => text.inner().len() < 64,
            Expr::Literal(literal) => !matches!(literal, LiteralValue::Bytes(_)),
            _ => false,
        };
        if !is_small {
            wrap(weigher, expr);
        }
        Ok(())
    }

    fn check_name(&mut self, name: &str) -> Result<(), CompileError> {
        if self.locals.iter().any(|local| local == name) || TYPE_NAMES.contains(&name) {
            return Ok(());
        }
        if !self.declared.names.contains(&name) {
            return Err(CompileError::Undeclared(self.unknown("name", name, self.declared.names.iter().copied())));
        }
        self.reads.authorizer |= name.starts_with("authorizer");
        self.reads.effective.extend((name == "effective").then(|| "*".into()));
        Ok(())
    }

    /// A variable is an ordinary name, behind a guard that has it computed on first use.
    fn guarded_variable(&mut self, name: &str, test: bool) -> Result<IdedExpr, CompileError> {
        let variables = self.declared.variables;
        let Some(index) = variables.iter().rposition(|(known, _)| known == name) else {
            return Err(CompileError::Invalid(self.unknown(
                "variable",
                name,
                variables.iter().map(|(known, _)| known.as_str()),
            )));
        };
        if let Ok(Expression { reads, .. }) = &variables[index].1 {
            self.reads.authorizer |= reads.authorizer;
            self.reads.effective.extend(reads.effective.iter().cloned());
            self.reads.namespaces.extend(reads.namespaces.iter().cloned());
        }
        let ready = call("@ready", vec![int(index as i64)]);
        Ok(if test {
            ready
        } else {
            call(op::CONDITIONAL, vec![ready, node(Expr::Ident(format!("@{index}"))), int(0)])
        })
    }

    fn visit_call(&mut self, call: &mut CallExpr, depth: usize) -> Result<(), CompileError> {
        let prefix = call.target.as_deref().and_then(|target| self.global(target));
        if let Some(qualified) =
            prefix.map(|prefix| format!("{prefix}.{}", call.func_name)).filter(|name| library::has(name))
        {
            (call.func_name, call.target) = (qualified, None);
        }
        let name = call.func_name.clone();
        let is_operator = name.contains(|c: char| !c.is_alphanumeric() && c != '_' && c != '.');
        if !is_operator && !library::has(&name) {
            return Err(CompileError::Unsupported(self.unknown("function", &name, library::names())));
        }
        if let ("namespace", [namespace]) = (name.as_str(), call.args.as_slice()) {
            self.note_namespace(namespace);
        }
        // The crate appends to a loop's result in place only if it recognizes the shape.
        let appends =
            name == op::ADD && call.args.first().and_then(|left| dotted(left, 0)).is_some_and(|name| name == "@result");
        let indexes = [op::INDEX, op::OPT_INDEX, op::OPT_SELECT, "size"].contains(&name.as_str());
        for operand in call.target.as_deref_mut().into_iter().chain(&mut call.args) {
            match () {
                () if appends || SHALLOW.contains(&name.as_str()) => self.visit(operand, depth + 1)?,
                () => self.visit_and_weigh(operand, if indexes { "@weighText" } else { "@weigh" }, depth)?,
            }
        }
        match name.as_str() {
            "matches" | "replace" | "join" => call.func_name = format!("@{name}"),
            "format" => call.args.iter_mut().for_each(|args| wrap("@formatArguments", args)),
            _ => {}
        }
        Ok(())
    }

    fn note_namespace(&mut self, argument: &IdedExpr) {
        let own = dotted(argument, 2).is_some_and(|path| path == "namespaceObject.metadata.name")
            && !self.locals.iter().any(|local| local == "namespaceObject");
        match &argument.expr {
            Expr::Literal(LiteralValue::String(name)) => self.reads.namespaces.insert(name.inner().into()),
            _ => !own && self.reads.namespaces.insert("*".into()),
        };
    }

    /// A loop pays for every step before it starts, so the crate's own loop needs no hook.
    fn visit_comprehension(&mut self, fold: &mut ComprehensionExpr, depth: usize) -> Result<(), CompileError> {
        self.visit(&mut fold.iter_range, depth + 1)?;
        self.visit_and_weigh(&mut fold.accu_init, "@weigh", depth)?;
        let outside = self.nodes;
        self.locals.extend([fold.accu_var.clone(), fold.iter_var.clone()]);
        self.visit(&mut fold.loop_cond, depth + 1)?;
        self.visit(&mut fold.loop_step, depth + 1)?;
        let step = self.nodes - outside;
        // A bare `result` is part of the shape that the crate recognizes.
        if dotted(&fold.result, 0).is_none_or(|name| name != fold.accu_var) {
            self.visit_and_weigh(&mut fold.result, "@weigh", depth)?;
        }
        self.locals.truncate(self.locals.len() - 2);
        fold.iter_range = call("@loop", vec![take(&mut fold.iter_range), int(step as i64)]);
        Ok(())
    }
}
