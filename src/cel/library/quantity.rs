//! Resource quantities such as `500m` and `1Gi`, read as `ParseQuantity` of `k8s.io/apimachinery`
//! reads them.

use ::cel::Value;

use super::{Called, Function, comparer, get, method, opaque, opaque_types, parser, tester};
use crate::cel::meter::{error, give_up};

const NANOS: i128 = 1_000_000_000;

#[derive(Clone, Copy, Debug, Eq)]
struct Quantity {
    /// Kubernetes rounds anything finer away from zero.
    nanos: i128,
    /// Whether Kubernetes holds it as an integer, which depends on how it was written: `1000m` is
    /// not one.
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
    ("isQuantity", |args| {
        tester(args, |text| parse(text).is_some())
    }),
    ("sign", |args| {
        method(args, |quantity: &Quantity| quantity.nanos.signum() as i64)
    }),
    ("isInteger", |args| {
        method(args, |quantity: &Quantity| quantity.integer().is_some())
    }),
    ("asInteger", as_integer),
    ("asApproximateFloat", |args| {
        method(args, |quantity: &Quantity| {
            quantity.nanos as f64 / NANOS as f64
        })
    }),
    ("compareTo", |args| {
        comparer(args, |a: &Quantity, b| a.nanos.cmp(&b.nanos) as i64)
    }),
    ("isLessThan", |args| {
        comparer(args, |a: &Quantity, b| a.nanos < b.nanos)
    }),
    ("isGreaterThan", |args| {
        comparer(args, |a: &Quantity, b| a.nanos > b.nanos)
    }),
    ("add", |args| arithmetic(args, i128::checked_add)),
    ("sub", |args| arithmetic(args, i128::checked_sub)),
];

impl Quantity {
    fn integer(self) -> Option<i64> {
        if !self.whole {
            return None;
        }
        i64::try_from(self.nanos / NANOS).ok()
    }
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

fn arithmetic(args: &[Value], operate: fn(i128, i128) -> Option<i128>) -> Called {
    let [this, other] = args else { return None };
    let this: Quantity = *get(this)?;
    let other = match other {
        Value::Int(number) => Quantity {
            nanos: i128::from(*number) * NANOS,
            whole: true,
        },
        other => *get(other)?,
    };
    let whole = this.whole && other.whole;
    Some(match operate(this.nanos, other.nanos) {
        Some(nanos) => Ok(opaque(Quantity { nanos, whole })),
        None => Err(give_up("the quantity is too large")),
    })
}

/// What a quantity's suffix multiplies it by.
#[derive(Clone, Copy)]
enum Suffix {
    PowerOfTwo(i32),
    PowerOfTen(i32),
}

impl Suffix {
    fn parse(text: &str) -> Option<Self> {
        Some(match text {
            "Ki" => Self::PowerOfTwo(10),
            "Mi" => Self::PowerOfTwo(20),
            "Gi" => Self::PowerOfTwo(30),
            "Ti" => Self::PowerOfTwo(40),
            "Pi" => Self::PowerOfTwo(50),
            "Ei" => Self::PowerOfTwo(60),
            "n" => Self::PowerOfTen(-9),
            "u" => Self::PowerOfTen(-6),
            "m" => Self::PowerOfTen(-3),
            "" => Self::PowerOfTen(0),
            "k" => Self::PowerOfTen(3),
            "M" => Self::PowerOfTen(6),
            "G" => Self::PowerOfTen(9),
            "T" => Self::PowerOfTen(12),
            "P" => Self::PowerOfTen(15),
            "E" => Self::PowerOfTen(18),
            _ => Self::PowerOfTen(text.strip_prefix(['e', 'E'])?.parse().ok()?),
        })
    }
}

/// A quantity as it was written, less its sign: `1.5Gi` has the integer `1` and the fraction `5`.
struct Written<'a> {
    integer: &'a str,
    fraction: &'a str,
    suffix: Suffix,
}

impl Written<'_> {
    /// `None` if it does not fit.
    fn nanos(&self) -> Option<i128> {
        let digits: u128 = format!("0{}{}", self.integer, self.fraction).parse().ok()?;
        let (digits, exponent) = match self.suffix {
            Suffix::PowerOfTwo(exponent) => (digits.checked_mul(1 << exponent)?, 0),
            Suffix::PowerOfTen(exponent) => (digits, exponent),
        };
        let shift = exponent
            .saturating_sub(self.fraction.len() as i32)
            .saturating_add(9);
        let power = 10u128.checked_pow(shift.unsigned_abs());
        let nanos = if shift >= 0 {
            digits.checked_mul(power?)?
        } else {
            digits.div_ceil(power.unwrap_or(u128::MAX))
        };
        let nanos = i128::try_from(nanos).ok()?;
        Some(match self.suffix {
            // Kubernetes caps only the binary forms.
            Suffix::PowerOfTwo(_) => nanos.min(i128::from(i64::MAX) * NANOS),
            Suffix::PowerOfTen(_) => nanos,
        })
    }

    /// Kubernetes holds a quantity as an integer only if the count of its digits shows that it fits
    /// in 64 bits.
    fn is_whole(&self) -> bool {
        let decimals = self.fraction.len() as i32;
        let digits = self.integer.trim_start_matches('0').len().max(1) as i32 + decimals;
        match self.suffix {
            // Ten bits are about three digits.
            Suffix::PowerOfTwo(exponent) => decimals == 0 && digits + exponent * 3 / 10 <= 14,
            Suffix::PowerOfTen(exponent) => exponent >= decimals && digits <= 18,
        }
    }
}

fn parse(text: &str) -> Option<Quantity> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffix_start = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, suffix) = unsigned.split_at(suffix_start.unwrap_or(unsigned.len()));
    let (integer, fraction) = number.split_once('.').unwrap_or((number, ""));
    if text.is_empty() || fraction.contains('.') {
        return None;
    }
    let written = Written {
        integer,
        fraction,
        suffix: Suffix::parse(suffix)?,
    };
    let Some(nanos) = written.nanos() else {
        // Kubernetes has no such limit, so "not a quantity" would be a wrong answer. This stops the
        // evaluation.
        give_up("the quantity is too large");
        return None;
    };
    Some(Quantity {
        nanos: if text.starts_with('-') { -nanos } else { nanos },
        whole: written.is_whole(),
    })
}
