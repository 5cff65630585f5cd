//! Authenticates bearer tokens with a cached TokenReview. Past its connection, only a token's
//! digest is kept.

use std::time::{Duration, Instant};

use http::{HeaderMap, StatusCode, header};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use kube::{Api, Client, api::PostParams};
use moka::{future, policy::EvictionPolicy, sync};
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tokio::time::timeout;

use super::status::{Refusal, text};
use crate::{base::rate::RateLimiter, rbac::Identity};

/// As long as the API server itself trusts a token that it has checked.
const TOKEN_TTL: Duration = Duration::from_secs(10);
const REVIEW_DEADLINE: Duration = Duration::from_secs(4);
const MAX_QUEUE_WAIT: Duration = Duration::from_millis(500);

type Digest = [u8; 32];

/// Whose a token is, and when the API server said so.
#[derive(Clone)]
struct Accepted {
    who: Identity,
    reviewed_at: Instant,
}

impl Accepted {
    fn is_fresh(&self) -> bool {
        self.reviewed_at.elapsed() < TOKEN_TTL
    }
}

pub struct Authenticator {
    reviews: Api<TokenReview>,
    /// Tokens that were good when last reviewed. Bad ones are kept apart, so they cannot push these
    /// out.
    accepted: sync::Cache<Digest, Accepted, foldhash::fast::RandomState>,
    /// Coalesces reviews of one token, and remembers the bad ones.
    recent: future::Cache<Digest, Option<Accepted>>,
    /// Apart from `renewals`, so that a flood of bad tokens cannot lock out a caller that we know.
    new_tokens: RateLimiter,
    renewals: RateLimiter,
}

/// What a connection last presented. It spares a digest on each request.
#[derive(Default)]
pub struct Session(Mutex<Option<Presented>>);

struct Presented {
    authorization: Vec<u8>,
    accepted: Accepted,
}

impl Authenticator {
    pub fn new(client: Client) -> Self {
        let accepted = sync::Cache::builder()
            .max_capacity(4096)
            .eviction_policy(EvictionPolicy::lru());
        Self {
            reviews: Api::all(client),
            accepted: accepted.build_with_hasher(Default::default()),
            recent: future::Cache::builder()
                .max_capacity(4096)
                .time_to_live(TOKEN_TTL)
                .build(),
            new_tokens: RateLimiter::new(20, 50),
            renewals: RateLimiter::new(200, 200),
        }
    }

    pub async fn authenticate(
        &self,
        headers: &HeaderMap,
        session: &Session,
    ) -> Result<Identity, Refusal> {
        let presented = headers
            .get(header::AUTHORIZATION)
            .map_or(&[][..], |value| value.as_bytes());
        // Behind a proxy one connection carries several callers, and with `==` they could time each
        // other's tokens.
        if let Some(last) = &*session.0.lock()
            && last.accepted.is_fresh()
            && equal_in_constant_time(&last.authorization, presented)
        {
            return Ok(last.accepted.who.clone());
        }
        let accepted = Box::pin(self.look_up(headers)).await?;
        let who = accepted.who.clone();
        *session.0.lock() = Some(Presented {
            authorization: presented.to_vec(),
            accepted,
        });
        Ok(who)
    }

    async fn look_up(&self, headers: &HeaderMap) -> Result<Accepted, Refusal> {
        let token = bearer_token(headers).ok_or_else(unauthorized)?;
        let key = Digest::try_from(digest(&SHA256, token.as_bytes()).as_ref())
            .map_err(|_| unauthorized())?;
        let limiter = match self.accepted.get(&key) {
            Some(accepted) if accepted.is_fresh() => return Ok(accepted),
            Some(_) => &self.renewals,
            None => &self.new_tokens,
        };
        match self
            .recent
            .try_get_with(key, self.review(token, key, limiter))
            .await
        {
            Ok(Some(accepted)) => Ok(accepted),
            Ok(None) => Err(unauthorized()),
            Err(refusal) => Err(Refusal::clone(&refusal)),
        }
    }

    /// `None` if the API server says that the token is bad.
    async fn review(
        &self,
        token: &str,
        key: Digest,
        limiter: &RateLimiter,
    ) -> Result<Option<Accepted>, Refusal> {
        if !limiter.wait_at_most(MAX_QUEUE_WAIT).await {
            return Err(Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                "too many tokens are waiting to be reviewed",
            ));
        }
        let review = TokenReview {
            spec: TokenReviewSpec {
                token: Some(token.into()),
                audiences: None,
            },
            ..TokenReview::default()
        };
        let Ok(Ok(reply)) = timeout(
            REVIEW_DEADLINE,
            self.reviews.create(&PostParams::default(), &review),
        )
        .await
        else {
            return Err(Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the API server did not review the token",
            ));
        };
        let status = reply.status.unwrap_or_default();
        let (Some(true), Some(user)) = (status.authenticated, status.user) else {
            self.accepted.invalidate(&key);
            return Ok(None);
        };
        let accepted = Accepted {
            who: Identity::authenticated(user),
            reviewed_at: Instant::now(),
        };
        self.accepted.insert(key, accepted.clone());
        Ok(Some(accepted))
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = text(headers, header::AUTHORIZATION)
        .trim()
        .split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        Some(token)
    } else {
        None
    }
}

fn unauthorized() -> Refusal {
    Refusal::new(StatusCode::UNAUTHORIZED, "Unauthorized")
}

/// Takes as long wherever the first difference is. Only the length shows.
fn equal_in_constant_time(one: &[u8], other: &[u8]) -> bool {
    if one.len() != other.len() {
        return false;
    }
    let differences = one
        .iter()
        .zip(other)
        .fold(0, |differences, (a, b)| differences | (a ^ b));
    differences == 0
}
