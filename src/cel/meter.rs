//! The state of the evaluation that is running on this thread, and the functions that charge it.
//!
//! Checks are counted exactly as the API server counts them. All other cost is an estimate that errs high,
//! so passing the limit by it gives "could not tell" and never a verdict.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use ::cel::{
    ExecutionError, FunctionContext,
    common::{
        types::{CelBytes, CelInt, CelList, CelMap, CelOptional, CelString},
        value::{CowVal, Val},
    },
};
use regex::Regex;

use super::Fault;
use crate::rbac::Question;

pub const CHECK_COST: u64 = 350_000;
const EXPRESSION_LIMIT: u64 = 1_000_000;
/// Bytes that one scope may copy, compare or search, over all of its expressions.
pub const WORK_LIMIT: u64 = 256 << 20;
const VALUE_BYTES: u64 = 48;
const MAX_VALUE_DEPTH: usize = 200;

#[derive(Default)]
pub struct Meter {
    pub checks: u64,
    pub estimate: u64,
    pub work: u64,
    /// Set once and kept, since `||` can swallow an error but must not rescue a stopped evaluation.
    pub stop: Option<Stop>,
    /// For each variable, how computing it went.
    pub variables: Vec<Option<Result<(), Fault>>>,
    /// The questions that were answered "allowed".
    pub allowed: Vec<Question>,
    /// The variables that were read.
    pub read: BTreeSet<usize>,
    pub patterns: HashMap<Arc<String>, Regex>,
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
    METER.with_borrow_mut(|meter| _ = meter.stop.get_or_insert(why));
    error("stopped")
}

pub fn give_up(why: impl ToString) -> ExecutionError {
    stop(Stop::Fault(Fault::Unknown(why.to_string())))
}

pub fn charge(checks: u64, estimate: u64, work: u64) -> Result<(), ExecutionError> {
    let (stopped, exact, estimate, work) = METER.with_borrow_mut(|meter| {
        meter.checks += checks;
        meter.estimate = meter.estimate.saturating_add(estimate);
        meter.work = meter.work.saturating_add(work);
        (meter.stop.is_some(), meter.checks * CHECK_COST, meter.estimate, meter.work)
    });
    match () {
        () if stopped => Err(error("stopped")),
        () if exact > EXPRESSION_LIMIT => Err(stop(Stop::Fault(Fault::Error(
            "cost limit exceeded: one expression may make two checks; use variables".into(),
        )))),
        () if exact.saturating_add(estimate) > EXPRESSION_LIMIT || work > WORK_LIMIT => {
            Err(give_up("the expression takes too many steps, or handles too much data"))
        }
        () => Ok(()),
    }
}

fn text_bytes(value: &dyn Val) -> u64 {
    let text = value.downcast_ref::<CelString<'_>>().map(|text| text.inner().len());
    text.or_else(|| value.downcast_ref::<CelBytes<'_>>().map(|bytes| bytes.inner().len())).unwrap_or_default() as u64
}

fn deep_bytes(value: &dyn Val, depth: usize) -> u64 {
    let inner = |value: &dyn Val| deep_bytes(value, depth + 1);
    let contents = if depth > MAX_VALUE_DEPTH {
        WORK_LIMIT
    } else if let Some(list) = value.downcast_ref::<CelList<'_>>() {
        list.inner().iter().map(|item| inner(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap<'_>>() {
        map.inner().iter().map(|(key, item)| inner(key.inner()) + inner(item.as_ref())).sum()
    } else if let Some(optional) = value.downcast_ref::<CelOptional<'_>>() {
        optional.option().map_or(0, inner)
    } else {
        text_bytes(value)
    };
    VALUE_BYTES + contents
}

fn length(value: &dyn Val) -> u64 {
    let list = value.downcast_ref::<CelList<'_>>().map(|list| list.inner().len());
    list.or_else(|| value.downcast_ref::<CelMap<'_>>().map(|map| map.inner().len())).unwrap_or_default() as u64
}

fn last_int(call: &FunctionContext<'_, '_>) -> u64 {
    call.args.last().and_then(|arg| arg.downcast_ref::<CelInt>()).map_or(0, |int| int.inner().unsigned_abs())
}

type Passed<'a, 'v> = Result<CowVal<'a, 'v>, ExecutionError>;

/// Passes on a value that is about to be copied or searched.
pub fn weigh<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Passed<'a, 'v> {
    let value = call.args.swap_remove(0);
    charge(0, text_bytes(&*value) / 10 + length(&*value), deep_bytes(&*value, 0)).map(|()| value)
}

/// Passes on a value that is only indexed or measured, which costs nothing unless it is text.
pub fn weigh_text<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Passed<'a, 'v> {
    let value = call.args.swap_remove(0);
    charge(0, 0, text_bytes(&*value)).map(|()| value)
}

/// Passes on the range of a loop, given the cost of one step.
pub fn enter_loop<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Passed<'a, 'v> {
    let step = last_int(call);
    let range = call.args.swap_remove(0);
    let steps = length(&*range) * step;
    charge(0, steps, deep_bytes(&*range, 0) + steps * VALUE_BYTES).map(|()| range)
}

/// True if the variable has a value. Otherwise its error, or a stop to have it computed.
pub fn ready<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Passed<'a, 'v> {
    let index = last_int(call) as usize;
    METER.with_borrow_mut(|meter| meter.read.insert(index));
    match METER.with_borrow(|meter| meter.variables.get(index).cloned().flatten()) {
        Some(Ok(())) => Ok(CowVal::owned(::cel::common::types::CelBool::from(true))),
        Some(Err(Fault::Error(message))) => Err(error(message)),
        Some(Err(fault)) => Err(stop(Stop::Fault(fault))),
        None => Err(stop(Stop::Needs(index))),
    }
}
