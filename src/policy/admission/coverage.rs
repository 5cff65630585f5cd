//! Yes, no or partly, with the reason.

use std::borrow::Cow;

use crate::crd::effective_policy;

pub type Why = Cow<'static, str>;

/// How many of the requests in a namespace something selects.
#[derive(Clone, Debug, PartialEq)]
pub enum Coverage {
    Full,
    Partial(Why),
    /// It is aimed at them, but something has taken them all out.
    Exempt(Why),
    None(Why),
}

impl Coverage {
    /// Some of the requests, with no reason given. Like [`Self::NOTHING`], it is for the `cut` of
    /// [`Self::minus`], which brings a reason of its own.
    pub const SOME: Self = Self::Partial(Cow::Borrowed(""));
    /// None of the requests, with no reason given.
    pub const NOTHING: Self = Self::None(Cow::Borrowed(""));

    /// [`Self::only_if`] with no reason given.
    pub fn all_or_nothing(all: bool) -> Self {
        if all { Self::Full } else { Self::NOTHING }
    }

    /// [`Self::partly_if`] with no reason given, and asked the other way round.
    pub fn all_or_some(all: bool) -> Self {
        if all { Self::Full } else { Self::SOME }
    }

    /// Full if the condition holds, and otherwise none.
    pub fn only_if(holds: bool, why_not: &'static str) -> Self {
        if holds {
            Self::Full
        } else {
            Self::None(why_not.into())
        }
    }

    /// Partial if it depends on the request, and otherwise full.
    pub fn partly_if(depends: bool, why: &'static str) -> Self {
        if depends {
            Self::Partial(why.into())
        } else {
            Self::Full
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::None(_) => 0,
            Self::Exempt(_) => 1,
            Self::Partial(_) => 2,
            Self::Full => 3,
        }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None(_))
    }

    pub fn takes_any(&self) -> bool {
        matches!(self, Self::Full | Self::Partial(_))
    }

    /// As a status says it, with the reason. `None` if it is not listed there.
    pub fn published(self) -> Option<(effective_policy::Coverage, Option<String>)> {
        match self {
            Self::Full => Some((effective_policy::Coverage::Full, None)),
            Self::Partial(why) => Some((effective_policy::Coverage::Partial, Some(why.into()))),
            Self::Exempt(_) | Self::None(_) => None,
        }
    }

    /// The narrower of the two. Between equals, the first reason stays.
    pub fn and(self, other: Self) -> Self {
        if other.rank() < self.rank() {
            other
        } else {
            self
        }
    }

    /// The wider of the two. Between equals, the first reason stays.
    pub fn or(self, other: Self) -> Self {
        if other.rank() > self.rank() {
            other
        } else {
            self
        }
    }

    /// What is left once `cut` has taken its share.
    pub fn minus(self, cut: &Self, why: impl FnOnce() -> Why) -> Self {
        match cut {
            Self::Full => self.and(Self::Exempt(why())),
            Self::Partial(_) => self.and(Self::Partial(why())),
            Self::Exempt(_) | Self::None(_) => self,
        }
    }

    /// The coverage of a whole: full only if each part that is aimed at the namespace is.
    pub fn across(parts: impl IntoIterator<Item = Self>) -> Self {
        let whole = parts.into_iter().reduce(Self::with_part);
        whole.unwrap_or(Self::None("it has no rule that selects anything".into()))
    }

    fn with_part(self, part: Self) -> Self {
        match (self, part) {
            (whole, Self::None(_)) => whole,
            (Self::None(_), part) => part,
            (Self::Full, Self::Full) => Self::Full,
            (Self::Exempt(why), Self::Exempt(_)) => Self::Exempt(why),
            (Self::Partial(why) | Self::Exempt(why), _) => Self::Partial(why),
            (Self::Full, Self::Partial(why) | Self::Exempt(why)) => Self::Partial(why),
        }
    }
}
