//! Yes, no or partly, with the reason.

use std::borrow::Cow;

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
    pub fn only_if(holds: bool, why_not: &'static str) -> Self {
        if holds { Self::Full } else { Self::None(why_not.into()) }
    }

    pub fn partly_if(depends: bool, why: &'static str) -> Self {
        if depends { Self::Partial(why.into()) } else { Self::Full }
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
        self.rank() == 0
    }

    pub fn and(self, other: Self) -> Self {
        if other.rank() < self.rank() { other } else { self }
    }

    pub fn or(self, other: Self) -> Self {
        if other.rank() > self.rank() { other } else { self }
    }

    /// What is left once `cut` has taken its share.
    pub fn minus(self, cut: &Self, why: impl FnOnce() -> Why) -> Self {
        match cut {
            Self::Full => self.and(Self::Exempt(why())),
            Self::Partial(_) => self.and(Self::Partial(why())),
            Self::Exempt(_) | Self::None(_) => self,
        }
    }

    /// The reach of a whole: full only if each part that is aimed at the namespace is.
    pub fn across(parts: impl IntoIterator<Item = Self>) -> Self {
        let whole = parts.into_iter().reduce(|whole, part| match (whole, part) {
            (whole, Self::None(_)) => whole,
            (Self::None(_), part) | (Self::Full, part @ Self::Full) => part,
            (whole @ Self::Exempt(_), Self::Exempt(_)) => whole,
            (Self::Partial(why) | Self::Exempt(why), _) | (_, Self::Partial(why) | Self::Exempt(why)) => {
                Self::Partial(why)
            }
        });
        whole.unwrap_or(Self::None("it has no rule that selects anything".into()))
    }
}
