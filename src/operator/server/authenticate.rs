//! Authenticates bearer tokens with a cached TokenReview. Past its connection, only a token's digest is kept.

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

pub struct Authenticator {
    reviews: Api<TokenReview>,
    /// Tokens that were good, with when that was last seen. Bad ones cannot push them out.
    accepted: sync::Cache<Digest, (Identity, Instant), foldhash::fast::RandomState>,
    /// Coalesces reviews of one token, and remembers the bad ones.
    recent: future::Cache<Digest, Option<(Identity, Instant)>>,
    /// Separate, so that a flood of bad tokens cannot lock out a caller that we know.
    new_tokens: RateLimiter,
    renewals: RateLimiter,
}

/// What a connection last presented, whom that was, and when it was checked. It spares a digest on each request.
#[derive(Default)]
pub struct Session(Mutex<Option<(Vec<u8>, Identity, Instant)>>);

impl Authenticator {
    pub fn new(client: Client) -> Self {
        let accepted = sync::Cache::builder().max_capacity(4096).eviction_policy(EvictionPolicy::lru());
        Self {
            reviews: Api::all(client),
            accepted: accepted.build_with_hasher(Default::default()),
            recent: future::Cache::builder().max_capacity(4096).time_to_live(TOKEN_TTL).build(),
            new_tokens: RateLimiter::new(20, 50),
            renewals: RateLimiter::new(200, 200),
        }
    }

    pub async fn authenticate(&self, headers: &HeaderMap, session: &Session) -> Result<Identity, Refusal> {
        let presented = headers.get(header::AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
        if let Some((last, who, checked)) = &*session.0.lock()
            && checked.elapsed() < TOKEN_TTL
            // Not `==`: behind a proxy, one connection can carry several callers, who must not time each other's tokens.
            && last.len() == presented.len()
            && last.iter().zip(presented).fold(0, |differences, (a, b)| differences | (a ^ b)) == 0
        {
            return Ok(who.clone());
        }
        let (who, checked) = Box::pin(self.look_up(headers)).await?;
        *session.0.lock() = Some((presented.to_vec(), who.clone(), checked));
        Ok(who)
    }

    async fn look_up(&self, headers: &HeaderMap) -> Result<(Identity, Instant), Refusal> {
        let unauthorized = || Refusal::new(StatusCode::UNAUTHORIZED, "Unauthorized");
        let credentials = text(headers, header::AUTHORIZATION).trim().split_once(' ');
        let (_, token) =
            credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or_else(unauthorized)?;
        let key = Digest::try_from(digest(&SHA256, token.as_bytes()).as_ref()).map_err(|_| unauthorized())?;
        let limiter = match self.accepted.get(&key) {
            Some(known) if known.1.elapsed() < TOKEN_TTL => return Ok(known),
            Some(_) => &self.renewals,
            None => &self.new_tokens,
        };
        let reviewed = self.recent.try_get_with(key, self.review(token, key, limiter)).await;
        reviewed.map_err(|refusal| Refusal::clone(&refusal))?.ok_or_else(unauthorized)
    }

    async fn review(
        &self,
        token: &str,
        key: Digest,
        limiter: &RateLimiter,
    ) -> Result<Option<(Identity, Instant)>, Refusal> {
        if !limiter.wait_at_most(MAX_QUEUE_WAIT).await {
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, "too many tokens are waiting to be reviewed"));
        }
        let review = TokenReview {
            spec: TokenReviewSpec { token: Some(token.into()), audiences: None },
            ..TokenReview::default()
        };
        let Ok(Ok(reply)) = timeout(REVIEW_DEADLINE, self.reviews.create(&PostParams::default(), &review)).await else {
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the API server did not review the token"));
        };
        let who = reply
            .status
            .filter(|status| status.authenticated == Some(true))
            .and_then(|status| status.user)
            .map(|user| (Identity::authenticated(user), Instant::now()));
        match &who {
            Some(who) => self.accepted.insert(key, who.clone()),
            None => self.accepted.invalidate(&key),
        }
        Ok(who)
    }
}
