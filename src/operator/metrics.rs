//! Counters live here. Gauges are read from the state at scrape time, so that they cannot outlive their objects.

use prometheus::{
    HistogramVec, IntCounter, IntCounterVec, Result, TextEncoder,
    proto::{self, LabelPair, Metric, MetricFamily, MetricType},
};

use crate::metrics::Registry;

#[derive(Clone)]
pub struct Metrics {
    pub registry: Registry,
    pub reconciles: HistogramVec,
    pub writes: IntCounterVec,
    pub weakened: IntCounter,
    pub events_dropped: IntCounter,
    pub requests: IntCounterVec,
    pub admissions: IntCounterVec,
}

/// A gauge as it stands now. Each sample is its label values, in the order of `labels`, and its value.
pub fn gauge<const N: usize>(
    name: &str,
    help: &str,
    labels: [&str; N],
    samples: impl IntoIterator<Item = ([String; N], f64)>,
) -> MetricFamily {
    let sample = |(values, value): ([String; N], f64)| {
        let (mut metric, mut gauge) = (Metric::default(), proto::Gauge::default());
        let pairs = labels.iter().zip(values).map(|(name, value)| {
            let mut pair = LabelPair::default();
            pair.set_name((*name).into());
            pair.set_value(value);
            pair
        });
        metric.set_label(pairs.collect());
        gauge.set_value(value);
        metric.set_gauge(gauge);
        metric
    };
    let mut family = MetricFamily::default();
    family.set_name(format!("inforce_{name}"));
    family.set_help(help.into());
    family.set_field_type(MetricType::GAUGE);
    family.set_metric(samples.into_iter().map(sample).collect());
    family
}

pub fn single(name: &str, help: &str, value: f64) -> MetricFamily {
    gauge(name, help, [], [([], value)])
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::default();
        Ok(Self {
            reconciles: registry.timers("reconcile_duration_seconds", "Reconciles, by duration.", &["kind"])?,
            writes: registry.counters("writes_total", "Writes to our own resources.", &["kind", "result"])?,
            weakened: registry.counter("mtls_weakened_total", "Times that a namespace's mTLS mode became weaker.")?,
            events_dropped: registry.counter("events_dropped_total", "Events that could not be queued or sent.")?,
            requests: registry.counters("api_requests_total", "Requests served on the API address.", &["code"])?,
            admissions: registry.counters(
                "webhook_decisions_total",
                "Decisions of the validating webhook.",
                &["decision"],
            )?,
            registry,
        })
    }

    pub fn render(&self, mut gauges: Vec<MetricFamily>) -> String {
        gauges.retain(|family| !family.get_metric().is_empty());
        TextEncoder::new().encode_to_string(&gauges).unwrap_or_default() + &self.registry.render()
    }
}
