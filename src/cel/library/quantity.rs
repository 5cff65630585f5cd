//! Resource quantities such as `500m` and `1Gi`.

use ::cel::{ResolveResult, Value};

use super::{Called, Function, comparer, get, method, opaque, opaque_types, parser, tester};
use crate::cel::meter::{error, give_up};

const NANOS: i128 = 1_000_000_000;

#[derive(Clone, Copy, Debug, Eq)]
struct Quantity {
    /// Kubernetes rounds anything finer away from zero.
    nanos: i128,
    /// Whether Kubernetes holds it as an integer, which depends on how it was written: `1000m` is not one.
    whole: bool,
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

opaque_types!(Quantity => "kubernetes.Quantity");

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("quantity", |args| parser(args, "quantity", parse)),
    ("isQuantity", |args| tester(args, |text| parse(text).is_some())),
    ("sign", |args| method(args, |quantity: &Quantity| quantity.nanos.signum() as i64)),
    ("isInteger", |args| method(args, |quantity: &Quantity| quantity.integer().is_some())),
    ("asInteger", |args| {
        let [this] = args else { return None };
        Some(get::<Quantity>(this)?.integer().map(Value::Int).ok_or_else(|| error("cannot convert value to integer")))
    }),
    ("asApproximateFloat", |args| method(args, |quantity: &Quantity| quantity.nanos as f64 / NANOS as f64)),
    ("compareTo", |args| comparer(args, |a: &Quantity, b| a.nanos.cmp(&b.nanos) as i64)),
    ("isLessThan", |args| comparer(args, |a: &Quantity, b| a.nanos < b.nanos)),
    ("isGreaterThan", |args| comparer(args, |a: &Quantity, b| a.nanos > b.nanos)),
    ("add", |args| arithmetic(args, i128::checked_add)),
    ("sub", |args| arithmetic(args, i128::checked_sub)),
];

impl Quantity {
    fn integer(self) -> Option<i64> {
        i64::try_from(self.nanos / NANOS).ok().filter(|_| self.whole)
    }
}

fn arithmetic(args: &[Value], operate: fn(i128, i128) -> Option<i128>) -> Called {
    let [this, other] = args else { return None };
    let this: Quantity = *get(this)?;
    let other = match other {
        Value::Int(number) => Quantity { nanos: i128::from(*number) * NANOS, whole: true },
        other => *get(other)?,
    };
    let result: ResolveResult = operate(this.nanos, other.nanos)
        .map(|nanos| opaque(Quantity { nanos, whole: this.whole && other.whole }))
        .ok_or_else(|| give_up("the quantity is too large"));
    Some(result)
}

fn parse(text: &str) -> Option<Quantity> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (number, suffix) =
        unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
    let (integer, fraction) = number.split_once('.').unwrap_or((number, ""));
    if text.is_empty() || fraction.contains('.') {
        return None;
    }
    let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|index| index as i32);
    let (twos, tens) =
        match (place(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]), place(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]))
        {
            (Some(index), _) => (10 * (index + 1), 0),
            (_, Some(index)) => (0, 3 * (index - 3)),
            _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?),
        };
    let scale = tens.saturating_sub(fraction.len() as i32);
    let nanos = format!("0{integer}{fraction}").parse::<u128>().ok().and_then(|digits| {
        let (digits, shift) = (digits.checked_mul(1 << twos)?, scale.saturating_add(9));
        let power = 10u128.checked_pow(shift.unsigned_abs());
        i128::try_from(if shift >= 0 {
            digits.checked_mul(power?)?
        } else {
            digits.div_ceil(power.unwrap_or(u128::MAX))
        })
        .ok()
    });
    let Some(mut nanos) = nanos else {
        give_up("the quantity is too large");
        return None;
    };
    let digits = (integer.trim_start_matches('0').len().max(1) + fraction.len()) as i32;
    if twos > 0 {
        nanos = nanos.min(i128::from(i64::MAX) * NANOS);
    }
    let whole = if twos > 0 { fraction.is_empty() && digits + twos * 3 / 10 <= 14 } else { scale >= 0 && digits <= 18 };
    Some(Quantity { nanos: if text.starts_with('-') { -nanos } else { nanos }, whole })
}
