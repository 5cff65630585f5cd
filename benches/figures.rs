//! Figures from several runs, and the rows of the table.

use std::{fmt, time::Duration};

/// Each timing is taken so often, in turn with those that it is compared with.
pub const RUNS: usize = 3;

/// Shows as `median (least to most)`.
#[derive(Clone, Copy)]
pub struct Figure {
    pub median: f64,
    pub least: f64,
    pub most: f64,
}

impl Figure {
    pub fn of(runs: impl IntoIterator<Item = f64>) -> Self {
        let mut runs = Vec::from_iter(runs);
        Self {
            median: percentile(&mut runs, 50),
            least: runs[0],
            most: runs[runs.len() - 1],
        }
    }

    /// One for each of the things that a run measures.
    pub async fn of_runs<const N: usize>(mut run: impl AsyncFnMut() -> [f64; N]) -> [Self; N] {
        let mut runs = Vec::new();
        for _ in 0..RUNS {
            runs.push(run().await);
        }
        std::array::from_fn(|which| Self::of(runs.iter().map(|run| run[which])))
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            median,
            least,
            most,
        } = self;
        let digits = f.precision().unwrap_or(0);
        write!(f, "{median:.digits$} ({least:.digits$} to {most:.digits$})")
    }
}

pub fn row(measure: &str, ours: String, baseline: String, target: &str, met: bool) {
    println!(
        "| {measure} | {ours} | {baseline} | {target} | {} |",
        if met { "yes" } else { "**no**" }
    );
}

pub fn percentile(samples: &mut [f64], percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() * percent).div_ceil(100) - 1]
}

pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
