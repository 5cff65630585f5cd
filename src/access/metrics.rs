//! The cache's counters.

use prometheus::{Histogram, IntCounter, IntCounterVec};

use crate::{
    kube_io::Failure,
    metrics::{Registry, Result},
};

#[derive(Clone)]
pub struct Metrics {
    pub(super) hits: IntCounter,
    pub(super) misses: IntCounter,
    pub(super) invalidations: IntCounter,
    pub evictions: IntCounter,
    pub(super) disputes: IntCounter,
    pub(super) duration: Histogram,
    errors: IntCounterVec,
}

impl Metrics {
    pub(super) fn register(registry: &Registry) -> Result<Self> {
        let errors = registry.counters(
            "sar_errors_total",
            "SubjectAccessReviews that failed.",
            &["cause"],
        )?;
        for cause in ["unreachable", "throttled", "server_error", "refused"] {
            errors.with_label_values(&[cause]);
        }
        Ok(Self {
            hits: registry.counter("cache_hits_total", "Questions answered from the cache.")?,
            misses: registry.counter(
                "cache_misses_total",
                "Questions that the cache could not answer.",
            )?,
            invalidations: registry.counter(
                "cache_invalidations_total",
                "Decisions asked again because RBAC changed their verdict.",
            )?,
            evictions: registry.counter(
                "cache_evictions_total",
                "Decisions dropped because the cache was full.",
            )?,
            disputes: registry.counter(
                "sar_disputes_total",
                "Replies that disagreed with local RBAC: server lag, or another authorizer.",
            )?,
            duration: registry.timer(
                "sar_duration_seconds",
                "SubjectAccessReviews sent, by duration.",
            )?,
            errors,
        })
    }

    pub(super) fn failed(&self, failure: &Failure) {
        let cause = match failure.code() {
            None => "unreachable",
            Some(429) => "throttled",
            Some(500..) => "server_error",
            Some(_) => "refused",
        };
        self.errors.with_label_values(&[cause]).inc();
    }
}
