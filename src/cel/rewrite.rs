//! One pass over a parsed expression: checks its names, notes what it reads, and threads the meter
//! through it.
//!
//! The `cel` crate has no hook for cost, so the pass adds calls to the functions of
//! [`super::meter`]. Their names start with `@`, which no source text can spell.

use std::mem::take;

use ::cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, Expr, LiteralValue, operators as op},
};

use super::{
    CompileError, Declared, Expression, Listing, Reads, dialect, library, listing, position,
    tree::{
        call, children, dotted, ident, int, is_ident, is_null, literal_text, select, text, wrap,
    },
    two_variables,
};
use crate::base::text::{did_you_mean, nearest};

pub const MAX_DEPTH: u16 = 200;
pub const TYPE_NAMES: &[&str] = &[
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
];
/// Operators that do not look inside their operands.
const SHALLOW: &[&str] = &[
    op::CONDITIONAL,
    op::LOGICAL_AND,
    op::LOGICAL_OR,
    op::LOGICAL_NOT,
    op::NOT_STRICTLY_FALSE,
    op::INDEX,
    op::OPT_INDEX,
    op::OPT_SELECT,
    "@isNone",
    "@measure",
];
/// Those that may copy their operands, but do not read what is in them.
const COPYING: &[&str] = &[
    op::ADD,
    op::IN,
    "@merge",
    "@pairs",
    "@unwrapped",
    "dyn",
    "first",
    "hasValue",
    "last",
    "optional.of",
    "type",
    "value",
];

pub fn too_deep() -> CompileError {
    CompileError::Unsupported(
        "the expression is nested too deeply; move parts of it into variables".into(),
    )
}

pub fn prepare(
    mut tree: IdedExpr,
    source: &str,
    declared: Declared<'_>,
) -> Result<Expression, CompileError> {
    let mut pass = Pass {
        source,
        declared,
        locals: Vec::new(),
        nodes: 0,
        reads: Reads::default(),
        listings_read: 0,
    };
    let tested = listing::tested_one_by_one(&tree);
    pass.visit(&mut tree, 0)?;
    let reads_more = pass.reads.authorizer || !pass.reads.effective.is_empty();
    Ok(Expression {
        is_allow_list: tested == Some(pass.listings_read) && !reads_more,
        tree,
        nodes: pass.nodes,
        reads: pass.reads,
    })
}

struct Pass<'a> {
    source: &'a str,
    declared: Declared<'a>,
    /// The names that the enclosing loops bind.
    locals: Vec<String>,
    nodes: u64,
    reads: Reads,
    /// The places at which it reads a listing, itself or through a variable.
    listings_read: usize,
}

impl Pass<'_> {
    /// The name that the expression is, unless a loop has bound it.
    fn global<'e>(&self, expr: &'e IdedExpr) -> Option<&'e str> {
        match &expr.expr {
            Expr::Ident(name) if !self.is_local(name) => Some(name),
            _ => None,
        }
    }

    fn is_local(&self, name: &str) -> bool {
        self.locals.iter().any(|local| local == name)
    }

    /// `line:column: unknown function x; did you mean y?`
    fn unknown<'n>(
        &self,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'n str>,
    ) -> String {
        let (line, column) = first_use(self.source, name);
        format!(
            "{line}:{column}: unknown {what} {name}{}",
            did_you_mean(name, known)
        )
    }

    fn visit(&mut self, expr: &mut IdedExpr, depth: usize) -> Result<(), CompileError> {
        if depth > MAX_DEPTH.into() {
            return Err(too_deep());
        }
        self.nodes += 1;
        two_variables::expand(expr)?;
        dialect::make_lazy(expr);
        if let Some(plainer) = self.in_plainer_terms(expr) {
            *expr = plainer;
        }
        match &mut expr.expr {
            Expr::Ident(name) => {
                // A leading dot only says that the name is a global one.
                *name = name.trim_start_matches('.').into();
                self.check_name(name)
            }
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
                _ => {
                    self.visit(&mut select.operand, depth + 1)?;
                    self.reads.direct |= select.field == listing::DIRECT;
                    let function = if select.test { "@has" } else { "@get" };
                    *expr = call(
                        function,
                        vec![take(&mut select.operand), text(&select.field)],
                    );
                    Ok(())
                }
            },
            Expr::Call(call) if self.is_listing(call) => {
                *expr = self.listing(call)?;
                Ok(())
            }
            Expr::Call(call) => self.visit_call(call, depth),
            Expr::Comprehension(comprehension) => self.visit_comprehension(comprehension, depth),
            Expr::List(_) | Expr::Map(_) => {
                for child in children(expr) {
                    self.visit_and_weigh(child, "@weigh", depth)?;
                }
                Ok(())
            }
            Expr::Literal(_) => {
                // As in `s['direct']`.
                self.reads.direct |= literal_text(expr) == Some(listing::DIRECT);
                Ok(())
            }
            _ => Err(CompileError::Unsupported(
                "typed object literals are not supported".into(),
            )),
        }
    }

    fn is_listing(&self, call: &CallExpr) -> bool {
        let name = call.func_name.as_str();
        call.target.is_none()
            && listing::FUNCTIONS.contains(&name)
            && self.declared.names.contains(&name)
    }

    fn listing(&mut self, call: &CallExpr) -> Result<IdedExpr, CompileError> {
        let listing = Listing::parse(call).map_err(|why| {
            let (line, column) = first_use(self.source, &call.func_name);
            CompileError::Invalid(format!("{line}:{column}: {why}"))
        })?;
        let variable = ident(&listing.variable());
        self.reads.listings.insert(listing);
        self.listings_read += 1;
        Ok(variable)
    }

    /// For the forms that the crate does not resolve.
    fn in_plainer_terms(&self, expr: &IdedExpr) -> Option<IdedExpr> {
        match &expr.expr {
            Expr::Select(_) if !self.is_local("google") && !self.is_local("net") => {
                dialect::named_type(expr)
            }
            // A variable that is declared is always there.
            Expr::Call(own) if own.func_name == op::OPT_SELECT => match &own.args[..] {
                [operand, field] if self.global(operand) == Some("variables") => {
                    let variable = select(operand.clone(), literal_text(field)?);
                    Some(call("optional.of", vec![variable]))
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn visit_and_weigh(
        &mut self,
        expr: &mut IdedExpr,
        weigher: &str,
        depth: usize,
    ) -> Result<(), CompileError> {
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
        if self.is_local(name) || TYPE_NAMES.contains(&name) {
            return Ok(());
        }
        if !self.declared.names.contains(&name) {
            let known = || self.declared.names.iter().copied().chain(["variables"]);
            let why = self.unknown("name", name, known().filter(|&own| own != name));
            // An engine may add names of its own, but none so like one of Kubernetes'.
            return Err(match nearest(name, known()) {
                Some(meant) if !meant.eq_ignore_ascii_case(name) => CompileError::Invalid(why),
                _ => CompileError::Undeclared(why),
            });
        }
        if name.starts_with("authorizer") {
            self.reads.authorizer = true;
        }
        if name == "effective" {
            self.reads.effective.insert("*".into());
        }
        Ok(())
    }

    /// A variable is an ordinary name, behind a guard that has it computed on first use.
    /// `has(variables.x)` is the guard alone.
    fn guarded_variable(&mut self, name: &str, inside_has: bool) -> Result<IdedExpr, CompileError> {
        let variables = self.declared.variables;
        let Some(index) = variables.iter().rposition(|(known, _)| known == name) else {
            let known = variables.iter().map(|(known, _)| known.as_str());
            if variables.is_empty() {
                let why = self.unknown("variable", name, []) + "; none can be read here";
                return Err(CompileError::Invalid(why));
            }
            return Err(CompileError::Invalid(self.unknown("variable", name, known)));
        };
        if let (_, Ok(Expression { reads, .. })) = &variables[index] {
            self.reads.authorizer |= reads.authorizer;
            self.reads.listings.extend(reads.listings.iter().cloned());
            self.listings_read += reads.listings.len();
            self.reads.effective.extend(reads.effective.iter().cloned());
            self.reads
                .namespaces
                .extend(reads.namespaces.iter().cloned());
        }
        let ready = call("@ready", vec![int(index as i64)]);
        if inside_has {
            return Ok(ready);
        }
        // The guard is true or fails, so the last operand is never reached.
        Ok(call(
            op::CONDITIONAL,
            vec![ready, ident(&format!("@{index}")), int(0)],
        ))
    }

    /// The parser reads `sets.contains(a, b)` as a method of `sets`. This makes it one function's
    /// name.
    fn join_qualified_name(&self, call: &mut CallExpr) {
        let Some(prefix) = call
            .target
            .as_deref()
            .and_then(|target| self.global(target))
        else {
            return;
        };
        let qualified = format!("{prefix}.{}", call.func_name);
        if library::has(&qualified) {
            call.func_name = qualified;
            call.target = None;
        }
    }

    fn visit_call(&mut self, call: &mut CallExpr, depth: usize) -> Result<(), CompileError> {
        self.join_qualified_name(call);
        let name = call.func_name.clone();
        let is_operator = name.contains(|c: char| !c.is_alphanumeric() && c != '_' && c != '.');
        if !is_operator && !library::has(&name) {
            let listings = listing::FUNCTIONS.into_iter();
            let listings = listings.filter(|own| self.declared.names.contains(own));
            let why = self.unknown("function", &name, library::names().chain(listings));
            return Err(CompileError::Undeclared(why));
        }
        if name == "namespace"
            && let [namespace] = call.args.as_slice()
        {
            self.note_namespace(namespace);
        }
        let weigher = weigher_of_operands(call);
        for operand in call.target.as_deref_mut().into_iter().chain(&mut call.args) {
            match weigher {
                Some(weigher) => self.visit_and_weigh(operand, weigher, depth)?,
                None => self.visit(operand, depth + 1)?,
            }
        }
        dialect::redirect(call);
        Ok(())
    }

    fn note_namespace(&mut self, argument: &IdedExpr) {
        let is_own = dotted(argument, 2).as_deref() == Some("namespaceObject.metadata.name")
            && !self.is_local("namespaceObject");
        if let Some(name) = literal_text(argument) {
            self.reads.namespaces.insert(name.into());
        } else if !is_own {
            self.reads.namespaces.insert("*".into());
        }
    }

    /// A loop pays for every step before it starts, so the crate's own loop needs no hook.
    fn visit_comprehension(
        &mut self,
        fold: &mut ComprehensionExpr,
        depth: usize,
    ) -> Result<(), CompileError> {
        self.visit(&mut fold.iter_range, depth + 1)?;
        self.visit_and_weigh(&mut fold.accu_init, "@weigh", depth)?;
        let outside = self.nodes;
        self.locals
            .extend([fold.accu_var.clone(), fold.iter_var.clone()]);
        self.visit(&mut fold.loop_cond, depth + 1)?;
        self.visit(&mut fold.loop_step, depth + 1)?;
        let step = self.nodes - outside;
        // The crate builds a list in place only if the loop's result is the bare accumulator, so
        // that stays unwrapped.
        if !is_ident(&fold.result, &fold.accu_var) {
            self.visit_and_weigh(&mut fold.result, "@weigh", depth)?;
        }
        self.locals.truncate(self.locals.len() - 2);
        fold.iter_range = call("@loop", vec![take(&mut fold.iter_range), int(step as i64)]);
        Ok(())
    }
}

/// The meter's function that the call's operands must pass through, if any.
fn weigher_of_operands(call: &CallExpr) -> Option<&'static str> {
    let name = call.func_name.as_str();
    // The crate appends to a loop's result in place only if it sees `@result + ...`, so that stays
    // unwrapped.
    let appends = name == op::ADD
        && call
            .args
            .first()
            .is_some_and(|left| is_ident(left, "@result"));
    let tests_null = [op::EQUALS, op::NOT_EQUALS].contains(&name) && call.args.iter().any(is_null);
    if appends || tests_null || SHALLOW.contains(&name) {
        None
    } else if name == "size" {
        Some("@measure")
    } else if COPYING.contains(&name) {
        Some("@weigh")
    } else {
        Some("@inspect")
    }
}

/// The line and column at which the name first stands as a whole word.
fn first_use(source: &str, name: &str) -> (usize, usize) {
    let offset = source
        .match_indices(name)
        .map(|(start, _)| start)
        .find(|&start| {
            !source[..start].ends_with(is_word_char)
                && !source[start + name.len()..].starts_with(is_word_char)
        });
    position(source, offset.unwrap_or_default())
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
