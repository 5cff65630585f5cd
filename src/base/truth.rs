//! Yes, no, or unknown with the reason: a verdict covers only what was checked.

use std::{collections::BTreeSet, fmt, sync::Arc};

use serde::{Serialize, Serializer};

/// Something that was not read or could not be evaluated, and so might overturn an answer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Gap(Arc<str>);

pub type Gaps = BTreeSet<Gap>;

impl Gap {
    /// The cause names what is missing and, if there is one, the cure.
    pub fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string().into())
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Gap {}

/// An answer. The worst sorts first, and in JSON it is `false`, `null` or `true`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    No,
    Unknown(Gap),
    Yes,
}

impl Truth {
    /// A no stays a no whatever else is unknown, and a yes takes two.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::No, _) | (_, Self::No) => Self::No,
            (Self::Unknown(gap), _) | (_, Self::Unknown(gap)) => Self::Unknown(gap),
            (Self::Yes, Self::Yes) => Self::Yes,
        }
    }

    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().fold(Self::Yes, Self::and)
    }

    /// For gaps in what the answer was computed from, which could overturn a no as well as a yes.
    pub fn unless<'a>(self, gaps: impl IntoIterator<Item = &'a Gap>) -> Self {
        gaps.into_iter().next().cloned().map_or(self, Self::Unknown)
    }

    pub fn known(&self) -> Option<bool> {
        match self {
            Self::No => Some(false),
            Self::Unknown(_) => None,
            Self::Yes => Some(true),
        }
    }
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

impl Serialize for Truth {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.known().serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::{Truth::*, *};

    fn unknown(cause: &str) -> Truth {
        Unknown(Gap::new(cause))
    }

    #[test]
    fn a_no_outweighs_an_unknown() {
        assert_eq!(Truth::all([Yes, unknown("a"), No]), No);
    }

    #[test]
    fn an_unknown_outweighs_a_yes_and_keeps_its_reason() {
        assert_eq!(Truth::all([Yes, unknown("b"), unknown("a")]), unknown("b"));
    }

    #[test]
    fn a_gap_in_the_inputs_overturns_either_answer() {
        assert_eq!(
            [No, Yes].map(|answer| answer.unless([&Gap::new("a")])),
            [unknown("a"), unknown("a")]
        );
        assert_eq!([No, Yes].map(|answer| answer.unless([])), [No, Yes]);
    }
}
