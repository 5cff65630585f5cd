//! Counters live here. Gauges are read from the state at scrape time, so that they cannot outlive their objects.

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry, Result, TextEncoder,
    core::Collector,
    exponential_buckets,
    proto::{self, LabelPair, Metric, MetricFamily, MetricType},
};

use crate::{
    access::Cache,
    snapshot::{Kind, SyncState},
};

#[derive(Clone)]
pub struct Metrics {
    registry: Registry,
    pub review: ReviewMetrics,
    pub watch: WatchMetrics,
    pub reconciles: HistogramVec,
    pub writes: IntCounterVec,
    pub weakened: IntCounter,
    pub events_dropped: IntCounter,
    pub requests: IntCounterVec,
    pub admissions: IntCounterVec,
}

#[derive(Clone)]
pub struct ReviewMetrics {
    pub hits: IntCounter,
    pub misses: IntCounter,
    pub invalidations: IntCounter,
    pub evictions: IntCounter,
    pub disputes: IntCounter,
    pub duration: Histogram,
    errors: IntCounterVec,
}

#[derive(Clone)]
pub struct WatchMetrics {
    errors: IntCounterVec,
    heard: Arc<Mutex<[Option<Instant>; Kind::ALL.len()]>>,
}

impl ReviewMetrics {
    pub fn failed(&self, code: Option<u16>) {
        let cause = match code {
            None => "unreachable",
            Some(429) => "throttled",
            Some(500..) => "server_error",
            Some(_) => "refused",
        };
        self.errors.with_label_values(&[cause]).inc();
    }
}

impl WatchMetrics {
    pub fn failed(&self, kind: Kind) {
        self.errors.with_label_values(&[watch_label(kind)]).inc();
    }

    pub fn heard(&self, kind: Kind) {
        self.heard.lock()[kind as usize] = Some(Instant::now());
    }
}

fn watch_label(kind: Kind) -> String {
    match kind {
        Kind::MeshConfig => "configmaps/istio".into(),
        Kind::KyvernoConfig => "configmaps/kyverno".into(),
        _ => kind.resource(),
    }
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
        let registry = Registry::new();
        fn add<C: Collector + Clone + 'static>(registry: &Registry, collector: Result<C>) -> Result<C> {
            collector.and_then(|it| registry.register(Box::new(it.clone())).map(|()| it))
        }
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("inforce");
        let counter = |name, help| add(&registry, IntCounter::with_opts(opts(name, help)));
        let counters = |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(opts(name, help), labels));
        let timing =
            |name, help| Ok(HistogramOpts::from(opts(name, help)).buckets(exponential_buckets(0.0005, 3.0, 10)?));
        let review = ReviewMetrics {
            hits: counter("cache_hits_total", "Questions answered from the cache.")?,
            misses: counter("cache_misses_total", "Questions that the cache could not answer.")?,
            invalidations: counter(
                "cache_invalidations_total",
                "Decisions asked again because RBAC changed their verdict.",
            )?,
            evictions: counter("cache_evictions_total", "Decisions dropped because the cache was full.")?,
            disputes: counter(
                "sar_disputes_total",
                "Replies that disagreed with local RBAC: server lag, or another authorizer.",
            )?,
            duration: add(
                &registry,
                timing("sar_duration_seconds", "SubjectAccessReviews sent, by duration.")
                    .and_then(Histogram::with_opts),
            )?,
            errors: counters("sar_errors_total", "SubjectAccessReviews that failed.", &["cause"])?,
        };
        for cause in ["unreachable", "throttled", "server_error", "refused"] {
            review.errors.with_label_values(&[cause]);
        }
        let reconciles = timing("reconcile_duration_seconds", "Reconciles, by duration.");
        Ok(Self {
            review,
            watch: WatchMetrics {
                errors: counters("watch_errors_total", "Failed lists and broken watches.", &["resource"])?,
                heard: Arc::new(Mutex::new([None; _])),
            },
            reconciles: add(&registry, reconciles.and_then(|opts| HistogramVec::new(opts, &["kind"])))?,
            writes: counters("writes_total", "Writes to our own resources.", &["kind", "result"])?,
            weakened: counter("mtls_weakened_total", "Times that a namespace's mTLS mode became weaker.")?,
            events_dropped: counter("events_dropped_total", "Events that could not be queued or sent.")?,
            requests: counters("api_requests_total", "Requests served on the API address.", &["code"])?,
            admissions: counters("webhook_decisions_total", "Decisions of the validating webhook.", &["decision"])?,
            registry,
        })
    }

    /// The counters, the state of the cache and of its watches, and the given gauges.
    pub fn render(&self, cache: &Cache, mut families: Vec<MetricFamily>) -> String {
        let (snapshot, (entries, bytes), heard) = (cache.view().snapshot(), cache.size(), *self.watch.heard.lock());
        let watched = || Kind::WATCHED.iter().copied();
        let states = watched().flat_map(|kind| {
            let current = snapshot.state(kind).label();
            SyncState::LABELS.map(|state| ([watch_label(kind), state.into()], f64::from(state == current)))
        });
        let served = || watched().filter(|&kind| *snapshot.state(kind) != SyncState::Absent);
        let silences =
            served().filter_map(|kind| Some(([watch_label(kind)], heard[kind as usize]?.elapsed().as_secs_f64())));
        let objects = served().map(|kind| ([watch_label(kind)], snapshot.objects(kind).len() as f64));
        families.extend(self.registry.gather());
        families.extend([
            single("cache_entries", "Decisions in the cache.", entries as f64),
            single("cache_bytes", "Estimated memory of the decisions in the cache.", bytes as f64),
            gauge("watch_state", "1 for the state that each watch is in.", ["resource", "state"], states),
            gauge("watch_silence_seconds", "Time since the server was last heard on a watch.", ["resource"], silences),
            gauge("watch_objects", "Objects in the snapshot.", ["resource"], objects),
        ]);
        families.retain(|family| !family.get_metric().is_empty());
        TextEncoder::new().encode_to_string(&families).unwrap_or_default()
    }
}
