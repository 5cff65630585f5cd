//! Leader election on a Lease. Expiry is judged by each replica's own clock, so clocks need not agree.

use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};
use tokio::time::{sleep, timeout, timeout_at};
use tracing::{info, warn};

use super::Writer;
pub use super::writer::Term;

pub struct Election {
    api: Api<Lease>,
    name: String,
    identity: String,
    duration: Duration,
    /// The lease as we last saw it, and when it was first seen so.
    seen: Option<(LeaseSpec, Instant)>,
}

impl Election {
    pub fn new(api: Api<Lease>, name: String, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "inforce".into());
        let identity = format!(
            "{host}_{}",
            crate::base::text::short_digest(&format!("{} {}", std::process::id(), Timestamp::now()))
        );
        Self { api, name, identity, duration, seen: None }
    }

    /// A write may start for two thirds of the lease, and take a quarter, so it ends before the lease can pass on.
    pub fn write_deadline(duration: Duration) -> Duration {
        duration / 4
    }

    fn term_from(&self, renewed: Instant) -> Instant {
        renewed + self.duration * 2 / 3
    }

    /// Waits until we lead. Returns when the term ends, unless it is renewed.
    pub async fn acquire(&mut self, writer: &Writer) -> Instant {
        let mut warned = false;
        loop {
            let started = Instant::now();
            match timeout(self.duration / 3, self.claim()).await {
                Ok(Ok(true)) => {
                    info!(identity = self.identity, "became the leader");
                    writer.set_term(Term::Until(self.term_from(started)));
                    return self.term_from(started);
                }
                Ok(Err(error)) if !std::mem::replace(&mut warned, true) => {
                    warn!(error = error.to_string(), "could not read or take the lease")
                }
                _ => {}
            }
            sleep(self.duration / 30).await;
        }
    }

    /// Renews the lease until it is lost, or the term runs out.
    pub async fn keep(&mut self, writer: &Writer, mut end: Instant) {
        loop {
            let renew = async {
                sleep(self.duration / 7).await;
                (Instant::now(), timeout(self.duration / 5, self.claim()).await)
            };
            match timeout_at(end.into(), renew).await {
                Ok((started, Ok(Ok(true)))) => {
                    end = self.term_from(started);
                    writer.set_term(Term::Until(end));
                }
                Ok((_, Ok(Ok(false)))) | Err(_) => break,
                Ok(_) => {}
            }
        }
        writer.set_term(Term::None);
        warn!("lost the lease; no longer writing");
    }

    /// Hands the lease over at once, if it is ours.
    pub async fn release(&self) {
        let release = async {
            let mut lease = self.api.get(&self.name).await?;
            if let Some(spec) = lease.spec.as_mut().filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
            {
                spec.holder_identity = None;
                self.api.replace(&self.name, &PostParams::default(), &lease).await?;
            }
            anyhow::Ok(())
        };
        if !matches!(timeout(self.duration / 5, release).await, Ok(Ok(()))) {
            warn!("could not release the lease; it will pass on when it expires");
        }
    }

    /// Takes or renews the lease. The update carries the version that was read, so only one claim can win.
    async fn claim(&mut self) -> Result<bool> {
        let existing = self.api.get_opt(&self.name).await?;
        let old = existing.as_ref().and_then(|lease| lease.spec.clone()).unwrap_or_default();
        let since = self.seen.take().filter(|(seen, _)| *seen == old).map_or_else(Instant::now, |(_, since)| since);
        self.seen = Some((old.clone(), since));
        let holder = old.holder_identity.as_deref().unwrap_or_default();
        let lasts = old
            .lease_duration_seconds
            .map_or(self.duration, |seconds| Duration::from_secs(seconds.unsigned_abs().into()));
        let ours = holder == self.identity;
        if !ours && !holder.is_empty() && since.elapsed() < lasts {
            return Ok(false);
        }
        let now = Some(MicroTime(Timestamp::now()));
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.duration.as_secs_f64().ceil() as i32),
            acquire_time: if ours { old.acquire_time } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(old.lease_transitions.map_or(0, |count| count.saturating_add((!ours).into()))),
            ..LeaseSpec::default()
        });
        match existing {
            Some(lease) => self.api.replace(&self.name, &PostParams::default(), &Lease { spec, ..lease }).await?,
            None => {
                let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
                self.api.create(&PostParams::default(), &Lease { metadata, spec }).await?
            }
        };
        Ok(true)
    }
}
