//! The operator's counters. Gauges are registered by whoever holds what they measure.

use prometheus::{HistogramVec, IntCounter, IntCounterVec, Result};

use crate::{kube_io::watch::error_counter, metrics::Registry};

#[derive(Clone)]
pub struct Metrics {
    pub registry: Registry,
    pub reconciles: HistogramVec,
    pub writes: IntCounterVec,
    pub withdrawals: IntCounterVec,
    pub weakened: IntCounter,
    pub events_dropped: IntCounter,
    pub requests: IntCounterVec,
    pub admissions: IntCounterVec,
    pub watch_errors: IntCounterVec,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::default();
        Ok(Self {
            reconciles: registry.timers(
                "reconcile_duration_seconds",
                "Reconciles, by duration.",
                &["kind"],
            )?,
            writes: registry.counters(
                "writes_total",
                "Writes to our own resources.",
                &["kind", "result"],
            )?,
            withdrawals: registry.counters(
                "withdrawals_total",
                "Statuses whose yes was taken back before they could be evaluated again.",
                &["kind"],
            )?,
            weakened: registry.counter(
                "mtls_weakened_total",
                "Times that mTLS became weaker for a namespace, or for workloads in it.",
            )?,
            events_dropped: registry.counter(
                "events_dropped_total",
                "Events that could not be queued or sent.",
            )?,
            requests: registry.counters(
                "api_requests_total",
                "Requests served on the API address.",
                &["code"],
            )?,
            admissions: registry.counters(
                "webhook_decisions_total",
                "Decisions of the validating webhook.",
                &["decision"],
            )?,
            watch_errors: error_counter(&registry)?,
            registry,
        })
    }
}
