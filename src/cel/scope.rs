//! The values, lazy variables and cost budget that a group of expressions shares.

use std::{
    collections::HashMap,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
};

use ::cel::{
    Context, ExecutionError, Value,
    common::{
        types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString},
        value::Val,
    },
};

use super::{
    Authorizer, CompileError, Expression, Listing, STACK_BYTES, library,
    meter::{CHECK_COST, METER, Meter, Stop, VariableState, WORK_LIMIT},
    unknown,
};
use crate::{
    base::{Name, text::clip},
    rbac::{Action, Question},
};

/// Each may read those before it.
pub type Variables = [(Name, Result<Expression, CompileError>)];

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// An error that the API server would meet too.
    Error(String),
    /// The scope's budget is spent, which fails all of its expressions.
    OverBudget,
    /// We could not tell what the API server would make of it.
    Unknown(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(message) | Self::Unknown(message) => f.write_str(message),
            Self::OverBudget => f.write_str("validation failed due to running out of cost budget"),
        }
    }
}

/// How much of a scope's budget is used.
#[derive(Default)]
struct Spent {
    /// On authorizer checks, which we count as the API server does.
    exact: u64,
    /// On everything else.
    estimate: u64,
}

pub struct Scope<'a> {
    context: Context<'static, 'static>,
    variables: &'a Variables,
    meter: Meter,
    budget: u64,
    spent: Spent,
    /// For each computed variable, the questions that it saw allowed.
    allowed_in: HashMap<usize, Vec<Question>>,
}

impl<'a> Scope<'a> {
    /// The API server's budget for the validations of one policy.
    pub const BUDGET: u64 = 10_000_000;
    pub const MATCH_CONDITION_BUDGET: u64 = 2_500_000;

    pub fn new(variables: &'a Variables, budget: u64) -> Self {
        let meter = Meter {
            variables: vec![VariableState::Pending; variables.len()],
            work_limit: WORK_LIMIT,
            check_cost: CHECK_COST,
            ..Meter::default()
        };
        Self {
            context: library::ROOT.new_inner_scope(),
            variables,
            meter,
            budget,
            spent: Spent::default(),
            allowed_in: HashMap::new(),
        }
    }

    pub fn handling_at_most(mut self, bytes: u64) -> Self {
        self.meter.work_limit = bytes;
        self
    }

    /// Checks then count only towards the bytes that are handled.
    pub fn without_the_limit_on_checks(mut self) -> Self {
        self.meter.check_cost = 0;
        self
    }

    /// Binds a listing, in place of any entries that it had.
    pub fn bind_listing(&mut self, listing: &Listing, entries: &serde_json::Value) {
        self.bind(&listing.variable(), entries);
        for ((_, variable), state) in self.variables.iter().zip(&mut self.meter.variables) {
            if variable
                .as_ref()
                .is_ok_and(|own| own.reads.listings.contains(listing))
            {
                *state = VariableState::Pending;
            }
        }
    }

    pub fn bind(&mut self, name: &str, value: &serde_json::Value) {
        let value = from_json(value, &mut self.meter.has_unknowns);
        self.context.add_variable_as_val(name, value);
    }

    pub fn bind_authorizer(&mut self, authorizer: Authorizer, request: Option<Action>) {
        if let Some(request) = request {
            self.context
                .add_variable_from_value("authorizer.requestResource", authorizer.about(request));
        }
        self.context
            .add_variable_from_value("authorizer", authorizer.into_value());
    }

    /// Gives the next expression the whole budget again.
    pub fn renew_budget(&mut self) {
        self.spent = Spent::default();
    }

    /// The questions that the last expression, and the variables that it read, saw allowed.
    pub fn allowed(&self) -> impl Iterator<Item = &Question> {
        let in_variables = self
            .meter
            .read
            .iter()
            .filter_map(|index| self.allowed_in.get(index));
        self.meter.allowed.iter().chain(in_variables.flatten())
    }

    pub fn is_true(
        &mut self,
        expression: &Result<Expression, CompileError>,
    ) -> Result<bool, Fault> {
        match self.evaluate(expression)? {
            Value::Bool(verdict) => Ok(verdict),
            other => Err(Fault::Error(format!(
                "the result must be a bool, not {}",
                other.type_of()
            ))),
        }
    }

    pub fn evaluate(
        &mut self,
        expression: &Result<Expression, CompileError>,
    ) -> Result<Value, Fault> {
        let expression = expression
            .as_ref()
            .map_err(|error| Fault::Unknown(error.to_string()))?;
        let result = loop {
            match self.run(expression) {
                Ok(value) => break Ok(value),
                Err(Stop::Fault(fault)) => break Err(fault),
                Err(Stop::Needs(index)) => self.compute(index),
            }
        };
        self.spent.exact += self.meter.checks * self.meter.check_cost;
        self.spent.estimate = self.spent.estimate.saturating_add(self.meter.estimate);
        if matches!(result, Err(Fault::Unknown(_))) {
            return result;
        }
        if self.spent.exact > self.budget {
            return Err(Fault::OverBudget);
        }
        // The estimate errs high, so the API server may still be within its budget.
        if self.spent.exact.saturating_add(self.spent.estimate) > self.budget {
            return Err(Fault::Unknown(
                "the expressions together take too many steps".into(),
            ));
        }
        result
    }

    /// Variables are computed between runs, so each has a meter of its own and the stack does not
    /// add up.
    fn compute(&mut self, index: usize) {
        let (name, expression) = &self.variables[index];
        let result = stacker::maybe_grow(1 << 20, 8 << 20, || self.evaluate(expression));
        self.allowed_in
            .insert(index, self.allowed().take(16).cloned().collect());
        self.meter.variables[index] = match result {
            Ok(value) => {
                self.context
                    .add_variable_from_value(format!("@{index}"), value);
                VariableState::Computed
            }
            Err(Fault::Error(message)) => {
                let message = clip(&format!("variable {name}: {message}"), 400);
                VariableState::Failed(Fault::Error(message))
            }
            Err(fault) => VariableState::Failed(fault),
        };
    }

    fn run(&mut self, expression: &Expression) -> Result<Value, Stop> {
        self.meter.checks = 0;
        self.meter.estimate = expression.nodes;
        self.meter.allowed.clear();
        self.meter.read.clear();
        METER.set(std::mem::take(&mut self.meter));
        let resolve = || catch_unwind(AssertUnwindSafe(|| self.context.resolve(&expression.tree)));
        let result = stacker::maybe_grow(STACK_BYTES * 2 / 3, STACK_BYTES, resolve);
        self.meter = METER.take();
        let unanswered = self.meter.unanswered.take().map(Fault::Unknown);
        if let Some(stop) = self.meter.stop.take().or(unanswered.map(Stop::Fault)) {
            return Err(stop);
        }
        match result {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) => Err(Stop::Fault(explain(error))),
            Err(_panic) => Err(Stop::Fault(Fault::Unknown(
                "the evaluator could not handle the expression".into(),
            ))),
        }
    }
}

fn explain(error: ExecutionError) -> Fault {
    Fault::Error(match error {
        ExecutionError::InternalError(message) => clip(&message, 400),
        ExecutionError::NoSuchKey(key) => format!("no such key: {}", clip(&key, 200)),
        // These would print their operands, which may be a Secret's data.
        ExecutionError::UnsupportedBinaryOperator(..) | ExecutionError::ValuesNotComparable(..) => {
            "no such overload".into()
        }
        other => clip(&other.to_string(), 400),
    })
}

fn from_json(value: &serde_json::Value, has_unknowns: &mut bool) -> Box<dyn Val> {
    use serde_json::Value as Json;
    match value {
        Json::Null => Box::new(CelNull),
        Json::Bool(flag) => Box::new(CelBool::from(*flag)),
        Json::Number(number) => match number.as_i64() {
            Some(int) => Box::new(CelInt::from(int)),
            None => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Json::String(text) => Box::new(CelString::from(text.clone())),
        Json::Array(items) => Box::new(CelList::from(
            items
                .iter()
                .map(|item| from_json(item, has_unknowns))
                .collect::<Vec<_>>(),
        )),
        Json::Object(fields) => {
            *has_unknowns |= fields.contains_key(unknown::KEY);
            let entries = fields
                .iter()
                .map(|(key, field)| (CelMapKey::from(key.clone()), from_json(field, has_unknowns)));
            Box::new(CelMap::from(entries.collect::<HashMap<_, _>>()))
        }
    }
}
