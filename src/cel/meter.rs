//! The state of the evaluation that is running on this thread, and the functions that charge it.
//!
//! Checks are counted exactly as the API server counts them. All other cost is an estimate that
//! errs high, so passing the limit by it gives "could not tell" and never a verdict.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
};

use ::cel::{
    ExecutionError, FunctionContext,
    common::{
        types::{CelBool, CelBytes, CelInt, CelList, CelMap, CelOptional, CelString},
        value::{CowVal, Val},
    },
};
use regex::Regex;

use super::{Fault, unknown};
use crate::rbac::Question;

pub const CHECK_COST: u64 = 350_000;
const EXPRESSION_LIMIT: u64 = 1_000_000;
/// Bytes that one scope may copy, compare or search, over all of its expressions, unless it is given
/// fewer. It can hold half as much again in memory.
pub const WORK_LIMIT: u64 = 256 << 20;
/// What one check counts as, towards that limit.
const CHECK_BYTES: u64 = 64 << 10;
/// What a value is taken to weigh, apart from its contents.
const VALUE_BYTES: u64 = 48;
const MAX_VALUE_DEPTH: usize = 200;

#[derive(Default)]
pub struct Meter {
    /// The authorizer checks that the running expression has made.
    pub checks: u64,
    /// What each of them costs.
    pub check_cost: u64,
    /// Why one of them has no answer, if the expression went on without it.
    pub unanswered: Option<String>,
    /// Its other steps, in the API server's units of cost.
    pub estimate: u64,
    /// The bytes handled so far by the whole scope.
    pub work: u64,
    pub work_limit: u64,
    /// Set once and kept, since `||` can swallow an error but must not rescue a stopped evaluation.
    pub stop: Option<Stop>,
    pub variables: Vec<VariableState>,
    /// The questions that were answered "allowed".
    pub allowed: Vec<Question>,
    /// The variables that were read.
    pub read: BTreeSet<usize>,
    pub patterns: HashMap<String, Regex>,
    /// Whether a bound value has an [unknown](super::unknown) field.
    pub has_unknowns: bool,
}

impl Meter {
    fn passed_limit(&self) -> Option<Fault> {
        let exact = self.checks * self.check_cost;
        if exact > EXPRESSION_LIMIT {
            return Some(Fault::Error(
                "cost limit exceeded: one expression may make two checks; use variables".into(),
            ));
        }
        if exact.saturating_add(self.estimate) > EXPRESSION_LIMIT || self.work > self.work_limit {
            return Some(Fault::Unknown(
                "the expression takes too many steps, or handles too much data".into(),
            ));
        }
        None
    }
}

#[derive(Clone)]
pub enum VariableState {
    /// Nothing has read it yet.
    Pending,
    Computed,
    Failed(Fault),
}

pub enum Stop {
    Fault(Fault),
    /// Compute this variable, and start again.
    Needs(usize),
}

thread_local! {
    pub static METER: RefCell<Meter> = RefCell::default();
}

pub fn error(message: impl ToString) -> ExecutionError {
    ExecutionError::InternalError(message.to_string())
}

pub fn stop(why: Stop) -> ExecutionError {
    METER.with_borrow_mut(|meter| {
        meter.stop.get_or_insert(why);
    });
    error("stopped")
}

pub fn give_up(why: impl ToString) -> ExecutionError {
    stop(Stop::Fault(Fault::Unknown(why.to_string())))
}

/// Leaves the result unknown, but lets the expression go on to its other questions, so that all can
/// be asked at once.
pub fn go_without(why: impl ToString) -> ExecutionError {
    METER.with_borrow_mut(|meter| {
        meter.unanswered.get_or_insert_with(|| why.to_string());
    });
    error("unanswered")
}

/// Charges for one authorizer check.
pub fn charge_check() -> Result<(), ExecutionError> {
    METER.with_borrow_mut(|meter| meter.checks += 1);
    charge(0, CHECK_BYTES)
}

/// Charges for work that is about to be done, and fails if that passes a limit.
pub fn charge(steps: u64, bytes: u64) -> Result<(), ExecutionError> {
    METER.with_borrow_mut(|meter| {
        meter.estimate = meter.estimate.saturating_add(steps);
        meter.work = meter.work.saturating_add(bytes);
        if meter.stop.is_none() {
            meter.stop = meter.passed_limit().map(Stop::Fault);
        }
        match meter.stop {
            Some(_) => Err(error("stopped")),
            None => Ok(()),
        }
    })
}

fn text_bytes(value: &dyn Val) -> u64 {
    if let Some(text) = value.downcast_ref::<CelString<'_>>() {
        text.inner().len() as u64
    } else if let Some(bytes) = value.downcast_ref::<CelBytes<'_>>() {
        bytes.inner().len() as u64
    } else {
        0
    }
}

fn deep_bytes(value: &dyn Val, depth: usize) -> u64 {
    let inner = |value: &dyn Val| deep_bytes(value, depth + 1);
    let contents = if depth > MAX_VALUE_DEPTH {
        WORK_LIMIT
    } else if let Some(list) = value.downcast_ref::<CelList<'_>>() {
        list.inner().iter().map(|item| inner(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap<'_>>() {
        map.inner()
            .iter()
            .map(|(key, item)| inner(key.inner()) + inner(item.as_ref()))
            .sum()
    } else if let Some(optional) = value.downcast_ref::<CelOptional<'_>>() {
        optional.option().map_or(0, inner)
    } else {
        text_bytes(value)
    };
    VALUE_BYTES + contents
}

fn length(value: &dyn Val) -> u64 {
    if let Some(list) = value.downcast_ref::<CelList<'_>>() {
        list.inner().len() as u64
    } else if let Some(map) = value.downcast_ref::<CelMap<'_>>() {
        map.inner().len() as u64
    } else {
        0
    }
}

fn last_int(call: &FunctionContext<'_, '_>) -> u64 {
    call.args
        .last()
        .and_then(|arg| arg.downcast_ref::<CelInt>())
        .map_or(0, |int| int.inner().unsigned_abs())
}

pub type Passed<'a, 'v> = Result<CowVal<'a, 'v>, ExecutionError>;

pub fn charge_copy(value: &dyn Val) -> Result<(), ExecutionError> {
    charge(text_bytes(value) / 10 + length(value), deep_bytes(value, 0))
}

pub fn charge_text(value: &dyn Val) -> Result<(), ExecutionError> {
    charge(0, text_bytes(value))
}

/// Passes on a value that is about to be copied.
pub fn weigh<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Passed<'a, 'v> {
    let value = call.args.swap_remove(0);
    charge_copy(&*value)?;
    Ok(value)
}

/// Passes on a value that is about to be compared, searched or printed.
pub fn inspect<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Passed<'a, 'v> {
    let value = weigh(call)?;
    unknown::check_whole(&*value)?;
    Ok(value)
}

/// Passes on a value that is only measured, which costs nothing unless it is text.
pub fn measure<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Passed<'a, 'v> {
    let value = call.args.swap_remove(0);
    charge_text(&*value)?;
    unknown::check_keys(&*value)?;
    Ok(value)
}

/// Passes on the range of a loop, given the cost of one step.
pub fn enter_loop<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Passed<'a, 'v> {
    let step = last_int(call);
    let range = call.args.swap_remove(0);
    unknown::check_keys(&*range)?;
    let steps = length(&*range) * step;
    charge(steps, deep_bytes(&*range, 0) + steps * VALUE_BYTES)?;
    Ok(range)
}

/// True if the variable has a value. Otherwise its error, or a stop to have it computed.
pub fn ready<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Passed<'a, 'v> {
    let index = last_int(call) as usize;
    let state = METER.with_borrow_mut(|meter| {
        meter.read.insert(index);
        meter.variables.get(index).cloned()
    });
    match state {
        Some(VariableState::Computed) => Ok(CowVal::owned(CelBool::from(true))),
        Some(VariableState::Failed(Fault::Error(message))) => Err(error(message)),
        Some(VariableState::Failed(fault)) => Err(stop(Stop::Fault(fault))),
        Some(VariableState::Pending) | None => Err(stop(Stop::Needs(index))),
    }
}
