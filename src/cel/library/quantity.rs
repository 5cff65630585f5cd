//! The functions of resource quantities.

use ::cel::Value;

use super::{Called, Function, comparer, get, method, opaque, opaque_types, parser, tester};
use crate::{
    cel::meter::{error, give_up},
    quantity::{NotHeld, Quantity},
};

opaque_types!(Quantity => "kubernetes.Quantity");

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("quantity", |args| parser(args, "quantity", parse)),
    ("isQuantity", |args| {
        tester(args, |text| {
            text.parse::<Quantity>() != Err(NotHeld::Malformed)
        })
    }),
    ("sign", |args| {
        method(args, |quantity: &Quantity| quantity.cmp(&0.into()) as i64)
    }),
    ("isInteger", |args| {
        method(args, |quantity: &Quantity| quantity.integer().is_some())
    }),
    ("asInteger", as_integer),
    ("asApproximateFloat", |args| {
        method(args, |quantity: &Quantity| quantity.approximately())
    }),
    ("compareTo", |args| {
        comparer(args, |a: &Quantity, b| a.cmp(b) as i64)
    }),
    ("isLessThan", |args| comparer(args, |a: &Quantity, b| a < b)),
    ("isGreaterThan", |args| {
        comparer(args, |a: &Quantity, b| a > b)
    }),
    ("add", |args| arithmetic(args, Quantity::checked_add)),
    ("sub", |args| arithmetic(args, |a, b| a.checked_add(-b))),
];

fn parse(text: &str) -> Option<Quantity> {
    let parsed = text.parse();
    if parsed == Err(NotHeld::TooLarge) {
        // Kubernetes has no such limit, so "not a quantity" would be a wrong answer. This stops the
        // evaluation.
        give_up("the quantity is too large");
    }
    parsed.ok()
}

fn as_integer(args: &[Value]) -> Called {
    let [this] = args else { return None };
    let integer = get::<Quantity>(this)?.integer();
    Some(
        integer
            .map(Value::Int)
            .ok_or_else(|| error("cannot convert value to integer")),
    )
}

fn arithmetic(args: &[Value], operate: fn(Quantity, Quantity) -> Option<Quantity>) -> Called {
    let [this, other] = args else { return None };
    let other = match other {
        Value::Int(number) => Quantity::from(*number),
        other => *get(other)?,
    };
    let result = operate(*get(this)?, other);
    Some(
        result
            .map(opaque)
            .ok_or_else(|| give_up("the quantity is too large")),
    )
}
