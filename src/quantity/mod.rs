//! Resource quantities such as `500m` and `1Gi`, read and written as `k8s.io/apimachinery` does.

use std::{
    cmp::Ordering,
    ops::{Add, Neg},
    str::FromStr,
};

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

const NANOS: i128 = 1_000_000_000;
const FINEST: i32 = -9;
/// From 10^-9 up, by thousands.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(Clone, Copy, Debug, Eq)]
pub struct Quantity {
    /// Kubernetes rounds anything finer away from zero.
    nanos: i128,
    /// The power of ten that Kubernetes holds it in multiples of, which depends on how it was
    /// written: `1000m` is no integer. `None` if it holds it as a big decimal.
    scale: Option<i32>,
}

#[derive(Debug, PartialEq)]
pub enum NotHeld {
    Malformed,
    /// For us, though not for Kubernetes.
    TooLarge,
}

impl Quantity {
    pub fn integer(self) -> Option<i64> {
        self.scale.filter(|&scale| scale >= 0)?;
        i64::try_from(self.nanos / NANOS).ok()
    }

    /// With the server's rounding errors, which make `700m` more than 0.7.
    pub fn approximately(self) -> f64 {
        let scale = self.scale.unwrap_or(FINEST);
        let multiples = 10i128
            .checked_pow((scale - FINEST).unsigned_abs())
            .map_or(0, |unit| self.nanos / unit);
        multiples as f64 * 10f64.powi(scale)
    }

    pub fn millis(self) -> f64 {
        (self.nanos / 1_000_000) as f64
    }

    pub fn checked_add(self, other: Self) -> Option<Self> {
        let scale = match self.scale.zip(other.scale) {
            Some((own, _)) if other.nanos == 0 => Some(own),
            Some((_, others)) if self.nanos == 0 => Some(others),
            both => both.map(|(own, others)| own.min(others)),
        };
        Some(Self {
            nanos: self.nanos.checked_add(other.nanos)?,
            scale,
        })
    }
}

/// As the API server writes it back: `1024Mi` is `1Gi`, and `0.5` is `500m`.
pub fn canonical(text: &str) -> Option<String> {
    let written = Written::parse(text)?;
    let nanos = text.parse::<Quantity>().ok()?.nanos;
    if nanos == 0 {
        return Some("0".into());
    }
    if written.passes_for_canonical() {
        return Some(text.into());
    }
    let is_binary = matches!(written.suffix, Suffix::PowerOfTwo(_));
    if is_binary && nanos % NANOS == 0 && nanos.abs() >= 1024 * NANOS {
        let (number, steps) = divided(nanos / NANOS, 1024, BINARY_SUFFIXES.len());
        return Some(format!("{number}{}", BINARY_SUFFIXES[steps]));
    }
    let (number, steps) = divided(nanos, 1000, DECIMAL_SUFFIXES.len());
    let has_exponent = text.contains(['e', 'E']) && text.ends_with(|c: char| c.is_ascii_digit());
    Some(match FINEST + 3 * steps as i32 {
        exponent if has_exponent && exponent != 0 => format!("{number}e{exponent}"),
        _ => format!("{number}{}", DECIMAL_SUFFIXES[steps]),
    })
}

/// What is left after fewer than `limit` exact divisions, and how many there were.
fn divided(mut number: i128, divisor: i128, limit: usize) -> (i128, usize) {
    let mut steps = 0;
    while number % divisor == 0 && steps + 1 < limit {
        number /= divisor;
        steps += 1;
    }
    (number, steps)
}

impl Quantity {
    /// A manifest may give one as a number.
    pub fn from_json(value: &Value) -> Option<Self> {
        text_of(value)?.parse().ok()
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(&Value::deserialize(deserializer)?)
            .ok_or_else(|| de::Error::custom("expected a quantity, such as 500m or 1Gi"))
    }
}

impl Default for Quantity {
    fn default() -> Self {
        0.into()
    }
}

/// No quota comes near the point where it saturates.
impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.checked_add(other).unwrap_or(self.max(other))
    }
}

pub fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().into()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

impl From<i64> for Quantity {
    fn from(number: i64) -> Self {
        Self {
            nanos: i128::from(number) * NANOS,
            scale: Some(0),
        }
    }
}

impl Neg for Quantity {
    type Output = Self;

    fn neg(self) -> Self {
        Self {
            nanos: self.nanos.saturating_neg(),
            ..self
        }
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for Quantity {
    type Err = NotHeld;

    fn from_str(text: &str) -> Result<Self, NotHeld> {
        let written = Written::parse(text).ok_or(NotHeld::Malformed)?;
        let size = Self {
            nanos: written.nanos().ok_or(NotHeld::TooLarge)?,
            scale: written.scale(),
        };
        Ok(if text.starts_with('-') { -size } else { size })
    }
}

/// What a quantity's suffix multiplies it by.
#[derive(Clone, Copy)]
enum Suffix {
    PowerOfTwo(i32),
    PowerOfTen(i32),
}

impl Suffix {
    fn parse(text: &str) -> Option<Self> {
        let position =
            |suffixes: &[&str]| Some(suffixes.iter().position(|&own| own == text)? as i32);
        if let Some(position) = position(&DECIMAL_SUFFIXES) {
            Some(Self::PowerOfTen(FINEST + 3 * position))
        } else if let Some(position) = position(&BINARY_SUFFIXES) {
            Some(Self::PowerOfTwo(10 * position))
        } else {
            Some(Self::PowerOfTen(
                text.strip_prefix(['e', 'E'])?.parse().ok()?,
            ))
        }
    }
}

/// A quantity as it was written, less its sign: `1.5Gi` has the integer `1` and the fraction `5`.
struct Written<'a> {
    integer: &'a str,
    fraction: &'a str,
    suffix: Suffix,
}

impl<'a> Written<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let suffix_start = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = unsigned.split_at(suffix_start.unwrap_or(unsigned.len()));
        let (integer, fraction) = number.split_once('.').unwrap_or((number, ""));
        if text.is_empty() || fraction.contains('.') {
            return None;
        }
        Some(Self {
            integer,
            fraction,
            suffix: Suffix::parse(suffix)?,
        })
    }

    /// Kubernetes then keeps the text, even one such as `1.500`.
    fn passes_for_canonical(&self) -> bool {
        let digits = format!("{}{}", self.integer, self.fraction);
        matches!(self.suffix, Suffix::PowerOfTen(_))
            && self.scale().is_some_and(|scale| scale % 3 == 0)
            && self.integer.contains(|c| c != '0')
            && !digits.ends_with("000")
    }

    /// `None` if it does not fit.
    fn nanos(&self) -> Option<i128> {
        let digits: u128 = format!("0{}{}", self.integer, self.fraction).parse().ok()?;
        let (digits, exponent) = match self.suffix {
            Suffix::PowerOfTwo(exponent) => (digits.checked_mul(1 << exponent)?, 0),
            Suffix::PowerOfTen(exponent) => (digits, exponent),
        };
        let shift = exponent
            .saturating_sub(self.fraction.len() as i32)
            .saturating_sub(FINEST);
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

    /// Kubernetes holds a quantity in 64 bits only if the count of its digits shows that it fits.
    fn scale(&self) -> Option<i32> {
        let decimals = self.fraction.len() as i32;
        let digits = self.integer.trim_start_matches('0').len().max(1) as i32 + decimals;
        match self.suffix {
            // Ten bits are about three digits.
            Suffix::PowerOfTwo(exponent) => {
                (decimals == 0 && digits + exponent * 3 / 10 <= 14).then_some(0)
            }
            Suffix::PowerOfTen(exponent) => Some(exponent.saturating_sub(decimals))
                .filter(|&scale| scale >= FINEST && digits <= 18),
        }
    }
}
