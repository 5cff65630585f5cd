//! CEL as Kubernetes has it, on top of the `cel` crate: the `authorizer`, the other libraries, and
//! a meter.
//!
//! See <https://kubernetes.io/docs/reference/using-api/cel/>.

mod access;
mod authorizer;
mod dialect;
mod library;
pub mod lint;
pub mod listing;
mod meter;
mod rewrite;
mod scope;
#[cfg(test)]
mod tests;
mod tree;
mod two_variables;
pub mod types;
pub mod unknown;

use std::{
    collections::BTreeSet,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
};

pub use ::cel::Value;
use ::cel::{IdedExpr, common::ast::SourceInfo};
pub use authorizer::{Authorizer, ServiceAccountGroups};
pub use library::patterns;
pub use listing::Listing;
pub use scope::{Fault, Scope, Variables};

use crate::base::{Name, text::clip};

const MAX_SOURCE_BYTES: usize = 32 * 1024;
/// Evaluation recurses. Threads with a stack of this size save it from switching to a fresh one.
pub const STACK_BYTES: usize = 48 << 20;

/// A compiled expression.
#[derive(Debug)]
pub struct Expression {
    tree: IdedExpr,
    /// What the server would charge for one pass over the tree, roughly.
    nodes: u64,
    pub reads: Reads,
    /// It holds for some entries of its listings exactly if it holds for each of them alone, and
    /// asks nothing else about the cluster.
    pub is_allow_list: bool,
}

/// What an expression can read, from its text alone.
#[derive(Debug, Default)]
pub struct Reads {
    pub authorizer: bool,
    /// Fields of `effective`, or `*` if it is used whole.
    pub effective: BTreeSet<Name>,
    /// Namespaces that it asks about, other than that of `namespaceObject`; `*` for a computed one.
    pub namespaces: BTreeSet<Name>,
    pub listings: BTreeSet<Listing>,
    /// It may read this field of a listing's entries.
    pub direct: bool,
}

/// The names that an expression may use.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    pub names: &'a [&'a str],
    pub variables: &'a Variables,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CompileError {
    /// Not CEL, or it reads a variable that is not there.
    Invalid(String),
    /// It reads a name that is not among those declared, or calls a function that Kubernetes lacks.
    Undeclared(String),
    /// It may be sound, but uses a function that we lack, or is past our limits.
    Unsupported(String),
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Invalid(message) | Self::Undeclared(message) | Self::Unsupported(message)) =
            self;
        f.write_str(message)
    }
}

impl Expression {
    pub fn compile(source: &str, declared: Declared<'_>) -> Result<Self, CompileError> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(CompileError::Unsupported(
                "the expression is longer than the limit of 32 KiB".into(),
            ));
        }
        let compile = || rewrite::prepare(parse(source)?, source, declared);
        on_a_deep_stack(source, compile).unwrap_or_else(|| {
            Err(CompileError::Unsupported(
                "the parser could not handle the expression".into(),
            ))
        })
    }
}

/// `None` if the parser panics. Its depth follows the length of a chain such as `a.b.c`, before any
/// limit of ours can apply, and a level of nesting takes far more.
fn on_a_deep_stack<T>(source: &str, work: impl FnOnce() -> T) -> Option<T> {
    let levels = source
        .matches(['(', '[', '{', '?'])
        .take(rewrite::MAX_DEPTH.into());
    let stack = (8 << 20) + source.len() * (16 << 10) + levels.count() * (512 << 10);
    stacker::maybe_grow(stack, stack, || catch_unwind(AssertUnwindSafe(work))).ok()
}

/// The line and the column of a byte, with which each message about a place starts.
fn position(source: &str, offset: usize) -> (usize, usize) {
    let before = &source[..source.floor_char_boundary(offset)];
    let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
    (before.matches('\n').count() + 1, column)
}

/// The byte of the source that such a message is about.
pub fn offset_in(source: &str, message: &str) -> Option<usize> {
    let mut numbers = message
        .splitn(3, ':')
        .map(|own| own.parse::<usize>().ok()?.checked_sub(1));
    let (line, column) = (numbers.next()??, numbers.next()??);
    let start: usize = source.split_inclusive('\n').take(line).map(str::len).sum();
    Some(start + source[start..].char_indices().nth(column)?.0)
}

/// Whether CEL keeps the word for itself, so that nothing can be named so.
pub fn is_reserved(word: &str) -> bool {
    const RESERVED: &str = "true false null in as break const continue else for function if import \
        let loop package namespace return var void while";
    RESERVED.split(' ').any(|reserved| reserved == word)
}

/// Compiles variables in order, each able to read those before it.
pub fn compile_variables<'a>(
    sources: impl Iterator<Item = (&'a Name, &'a str)>,
    names: &[&str],
) -> Vec<(Name, Result<Expression, CompileError>)> {
    let mut variables = Vec::new();
    for (name, source) in sources {
        let compiled = Expression::compile(
            source,
            Declared {
                names,
                variables: &variables,
            },
        );
        variables.push((name.clone(), compiled));
    }
    variables
}

fn parse(source: &str) -> Result<IdedExpr, CompileError> {
    parse_with_places(source).map(|(tree, _)| tree)
}

fn parse_with_places(source: &str) -> Result<(IdedExpr, SourceInfo), CompileError> {
    let parser = library::ENV.parser().enable_optional_syntax(true);
    let parser = parser.max_recursion_depth(rewrite::MAX_DEPTH);
    parser
        .parse_with_source_info(source)
        .map_err(explain_parse_failure)
}

fn explain_parse_failure(failure: ::cel::ParseErrors) -> CompileError {
    let Some(error) = failure.errors.first() else {
        return CompileError::Invalid("it does not parse".into());
    };
    // The parser reports its limit on depth only in words, and an expression past that limit may be
    // sound.
    let message = error.msg.to_lowercase();
    if message.contains("recursion") || message.contains("incomplete") {
        return rewrite::too_deep();
    }
    let (line, column) = error.pos;
    CompileError::Invalid(format!("{line}:{column}: {}", clip(&error.msg, 160)))
}
