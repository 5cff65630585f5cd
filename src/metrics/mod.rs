//! A Prometheus registry. Each module that has metrics registers its own here.

use std::collections::HashMap;

use prometheus::{
    GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, TextEncoder,
    core::{Collector, Desc},
    exponential_buckets,
    proto::MetricFamily,
};

pub use prometheus::Result;

/// A gauge's label values, in the order of its labels, and its value.
pub type Sample<const N: usize> = ([String; N], f64);

#[derive(Clone, Default)]
pub struct Registry(prometheus::Registry);

impl Registry {
    pub fn counter(&self, name: &str, help: &str) -> Result<IntCounter> {
        self.add(IntCounter::with_opts(options(name, help))?)
    }

    pub fn counters(&self, name: &str, help: &str, labels: &[&str]) -> Result<IntCounterVec> {
        self.add(IntCounterVec::new(options(name, help), labels)?)
    }

    pub fn timer(&self, name: &str, help: &str) -> Result<Histogram> {
        self.add(Histogram::with_opts(timer_options(name, help)?)?)
    }

    pub fn timers(&self, name: &str, help: &str, labels: &[&str]) -> Result<HistogramVec> {
        self.add(HistogramVec::new(timer_options(name, help)?, labels)?)
    }

    /// A gauge that is read at scrape time, so that its series cannot outlive their objects.
    /// Samples with the same labels add up.
    pub fn gauges<const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&'static str; N],
        read: impl Fn() -> Vec<Sample<N>> + Send + Sync + 'static,
    ) -> Result<()> {
        let options = options(name, help);
        let description = Desc::new(
            options.fq_name(),
            help.into(),
            labels.map(String::from).into(),
            HashMap::new(),
        )?;
        self.0.register(Box::new(Scraped {
            options,
            labels,
            description,
            read,
        }))
    }

    /// The same, with no labels.
    pub fn gauge(
        &self,
        name: &str,
        help: &str,
        read: impl Fn() -> f64 + Send + Sync + 'static,
    ) -> Result<()> {
        self.gauges(name, help, [], move || vec![([], read())])
    }

    pub fn render(&self) -> String {
        TextEncoder::new()
            .encode_to_string(&self.0.gather())
            .unwrap_or_default()
    }

    fn add<C: Collector + Clone + 'static>(&self, collector: C) -> Result<C> {
        self.0.register(Box::new(collector.clone()))?;
        Ok(collector)
    }
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("inforce")
}

fn timer_options(name: &str, help: &str) -> Result<HistogramOpts> {
    Ok(HistogramOpts::from(options(name, help)).buckets(exponential_buckets(0.0005, 3.0, 10)?))
}

struct Scraped<const N: usize, F> {
    options: Opts,
    labels: [&'static str; N],
    description: Desc,
    read: F,
}

impl<const N: usize, F: Fn() -> Vec<Sample<N>> + Send + Sync> Collector for Scraped<N, F> {
    fn desc(&self) -> Vec<&Desc> {
        vec![&self.description]
    }

    fn collect(&self) -> Vec<MetricFamily> {
        // The same names passed as a description, so this cannot fail.
        let Ok(gauges) = GaugeVec::new(self.options.clone(), &self.labels) else {
            return Vec::new();
        };
        for (labels, value) in (self.read)() {
            gauges.with_label_values(&labels).add(value);
        }
        gauges.collect()
    }
}
