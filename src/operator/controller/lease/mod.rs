//! Leader election on a Lease. Expiry is judged by each replica's own clock, so clocks need not
//! agree.
//!
//! In shares of the lease's duration, counted from the start of a renewal: a write may start until
//! 2/3, and takes at most 1/4, so it has ended by 11/12. Another replica waits a whole duration
//! from when it saw that renewal.

#[cfg(test)]
mod tests;

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};

use super::Writer;
pub use super::writer::Term;
use crate::{base::text::short_digest, kube_io::Failure};

pub struct Election {
    api: Api<Lease>,
    name: String,
    identity: String,
    duration: Duration,
    /// The lease as we last saw it, and when it was first seen so.
    seen: Option<(LeaseSpec, Instant)>,
}

enum Claim {
    Ours {
        /// When the term ends, unless it is renewed.
        until: Instant,
    },
    Theirs,
}

impl Election {
    pub fn new(api: Api<Lease>, name: String, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "inforce".into());
        let run = short_digest(&format!("{} {}", std::process::id(), Timestamp::now()));
        Self {
            api,
            name,
            identity: format!("{host}_{run}"),
            duration,
            seen: None,
        }
    }

    pub fn write_deadline(duration: Duration) -> Duration {
        duration / 4
    }

    /// Waits until we lead. Returns when the term ends, unless it is renewed.
    pub async fn acquire(&mut self, writer: &Writer) -> Instant {
        let mut warned = false;
        loop {
            match timeout(self.duration / 3, self.claim()).await {
                Ok(Ok(Claim::Ours { until })) => {
                    info!(identity = self.identity, "became the leader");
                    writer.set_term(Term::Until(until));
                    return until;
                }
                // Another replica was quicker.
                Ok(Err(error)) if error.code() == Some(409) => {}
                Ok(Err(error)) if !warned => {
                    warn!(
                        error = error.to_string(),
                        "could not read or take the lease"
                    );
                    warned = true;
                }
                _ => {}
            }
            sleep(self.duration / 30).await;
        }
    }

    /// Renews the lease until it is lost, or the term runs out.
    pub async fn keep(&mut self, writer: &Writer, mut end: Instant) {
        while let Ok(Claim::Ours { until }) = timeout_at(end, self.renew()).await {
            end = until;
            writer.set_term(Term::Until(end));
        }
        writer.set_term(Term::None);
        warn!("lost the lease; no longer writing");
    }

    /// Tries until the API server gives an answer.
    async fn renew(&mut self) -> Claim {
        loop {
            sleep(self.duration / 7).await;
            if let Ok(Ok(claim)) = timeout(self.duration / 5, self.claim()).await {
                return claim;
            }
        }
    }

    /// Hands the lease over at once, if it is ours.
    pub async fn release(&self) {
        if !matches!(
            timeout(self.duration / 5, self.clear_holder()).await,
            Ok(Ok(()))
        ) {
            warn!("could not release the lease; it will pass on when it expires");
        }
    }

    async fn clear_holder(&self) -> Result<(), Failure> {
        let mut lease = self.api.get(&self.name).await?;
        if let Some(spec) = &mut lease.spec
            && self.holds(spec)
        {
            spec.holder_identity = None;
            self.api
                .replace(&self.name, &PostParams::default(), &lease)
                .await?;
        }
        Ok(())
    }

    fn holds(&self, lease: &LeaseSpec) -> bool {
        lease.holder_identity.as_ref() == Some(&self.identity)
    }

    /// Takes or renews the lease. The update carries the version that was read, so only one claim
    /// can win.
    async fn claim(&mut self) -> Result<Claim, Failure> {
        let started = Instant::now();
        let existing = self.api.get_opt(&self.name).await?;
        let old = existing
            .as_ref()
            .and_then(|lease| lease.spec.clone())
            .unwrap_or_default();
        if !self.is_free(&old) && !self.holds(&old) {
            return Ok(Claim::Theirs);
        }
        let spec = Some(self.claimed(old));
        match existing {
            Some(lease) => {
                self.api
                    .replace(&self.name, &PostParams::default(), &Lease { spec, ..lease })
                    .await?
            }
            None => {
                let metadata = ObjectMeta {
                    name: Some(self.name.clone()),
                    ..ObjectMeta::default()
                };
                self.api
                    .create(&PostParams::default(), &Lease { metadata, spec })
                    .await?
            }
        };
        Ok(Claim::Ours {
            until: started + self.duration * 2 / 3,
        })
    }

    /// Whether it has no holder, or has looked the same to us for as long as its holder said that
    /// it lasts.
    fn is_free(&mut self, lease: &LeaseSpec) -> bool {
        let since = match &self.seen {
            Some((seen, since)) if seen == lease => *since,
            _ => Instant::now(),
        };
        self.seen = Some((lease.clone(), since));
        let lasts = match lease.lease_duration_seconds {
            Some(seconds) => Duration::from_secs(seconds.unsigned_abs().into()),
            None => self.duration,
        };
        lease
            .holder_identity
            .as_deref()
            .unwrap_or_default()
            .is_empty()
            || since.elapsed() >= lasts
    }

    fn claimed(&self, old: LeaseSpec) -> LeaseSpec {
        let now = Some(MicroTime(Timestamp::now()));
        let is_renewal = self.holds(&old);
        let transitions = old
            .lease_transitions
            .map_or(0, |count| count.saturating_add(i32::from(!is_renewal)));
        LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.duration.as_secs_f64().ceil() as i32),
            acquire_time: if is_renewal {
                old.acquire_time
            } else {
                now.clone()
            },
            renew_time: now,
            lease_transitions: Some(transitions),
            ..LeaseSpec::default()
        }
    }
}
