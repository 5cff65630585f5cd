//! How long to believe a reply that local RBAC does not bear out.
//!
//! Either the server's authorizer lags behind our watch, and will soon say otherwise, or another
//! authorizer has spoken, and will keep saying the same. Asking again at growing intervals tells
//! the two apart.

use std::time::Duration;

use crate::rbac::Decision;

const FIRST_LIFE: Duration = Duration::from_millis(25);
/// Each repeat lives this many times as long as the one before.
const GROWTH: u32 = 4;
/// These take 8.5 s in all. One more, and the reply is taken to be another authorizer's.
const DOUBTED_REPLIES: u8 = 5;
const LONGEST_LAGGING_LIFE: Duration = Duration::from_millis(500);
const LONGEST_FAILING_LIFE: Duration = Duration::from_secs(30);

/// How a reply compares with the local verdict.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Agreement {
    Agrees,
    Disagrees,
    /// It allows, and names RBAC as its reason, though local RBAC has no grant. Only a lagging
    /// server says that.
    LaggingAllow,
    AuthorizerFailed,
}

impl Agreement {
    pub fn of(reply: &Decision, allowed_locally: bool) -> Self {
        match reply.truth().known() {
            None => Self::AuthorizerFailed,
            Some(allowed) if allowed == allowed_locally => Self::Agrees,
            Some(true) if reply.reason.starts_with("RBAC: allowed by") => Self::LaggingAllow,
            Some(_) => Self::Disagrees,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dispute {
    None,
    /// The server has said this so many times in a row.
    Open {
        replies: u8,
    },
    /// It is another authorizer's answer.
    Confirmed,
}

impl Dispute {
    /// The dispute after one more reply. `self` is that of the same reply last time.
    pub fn after(self, agreement: Agreement) -> Self {
        let replies = match self {
            Self::None => 1,
            Self::Open { replies } => replies.saturating_add(1),
            Self::Confirmed => DOUBTED_REPLIES + 1,
        };
        match agreement {
            Agreement::Agrees => Self::None,
            Agreement::Disagrees if replies > DOUBTED_REPLIES => Self::Confirmed,
            Agreement::Disagrees | Agreement::LaggingAllow | Agreement::AuthorizerFailed => {
                Self::Open { replies }
            }
        }
    }

    /// How long the reply lives, if not for its TTL.
    pub fn life(self, agreement: Agreement) -> Option<Duration> {
        let Self::Open { replies } = self else {
            return None;
        };
        let longest = if agreement == Agreement::LaggingAllow {
            LONGEST_LAGGING_LIFE
        } else {
            LONGEST_FAILING_LIFE
        };
        Some(
            FIRST_LIFE
                .saturating_mul(GROWTH.saturating_pow(u32::from(replies) - 1))
                .min(longest),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lives, in milliseconds, of eight such replies in a row. 0 is the TTL.
    fn lives(agreement: Agreement) -> [u128; 8] {
        let mut dispute = Dispute::None;
        [(); 8].map(|()| {
            dispute = dispute.after(agreement);
            dispute.life(agreement).unwrap_or_default().as_millis()
        })
    }

    #[test]
    fn a_reply_that_is_repeated_five_times_is_another_authorizers() {
        assert_eq!(
            lives(Agreement::Disagrees),
            [25, 100, 400, 1600, 6400, 0, 0, 0]
        );
    }

    #[test]
    fn a_lagging_allow_is_never_confirmed() {
        assert_eq!(
            lives(Agreement::LaggingAllow),
            [25, 100, 400, 500, 500, 500, 500, 500]
        );
    }

    #[test]
    fn a_failed_authorizer_is_never_confirmed() {
        assert_eq!(
            lives(Agreement::AuthorizerFailed),
            [25, 100, 400, 1600, 6400, 25_600, 30_000, 30_000]
        );
    }
}
