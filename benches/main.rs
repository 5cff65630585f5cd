//! Builds a synthetic cluster on a real control plane, and prints the table in
//! `docs/performance.md`.
//!
//! Arguments pick rows by name: process, cluster, large, soak. The default is all but soak.

mod in_process;
mod latency;
mod scale;
#[path = "../e2e/support/mod.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod support;
mod throughput;

use std::time::Duration;

use scale::Synthetic;

fn row(measure: &str, ours: String, baseline: String, target: &str, met: bool) {
    println!(
        "| {measure} | {ours} | {baseline} | {target} | {} |",
        if met { "yes" } else { "**no**" }
    );
}

fn percentile(samples: &mut [f64], percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() * percent).div_ceil(100) - 1]
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

#[tokio::main]
async fn main() {
    let args: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    if let [verb, path] = &args[..]
        && verb == "parse"
    {
        return println!("{}", inforce::internals::parse(path.into()).unwrap());
    }
    let named = |name: &str| {
        args.iter()
            .flat_map(|arg| arg.split(','))
            .any(|arg| arg == name)
    };
    let wanted = |name: &str| args.is_empty() || named(name);
    if named("soak") {
        return Synthetic::start(500).await.soak().await;
    }
    println!("| Measure | inforce | Baseline | Target | Met |\n|---|---|---|---|---|");
    if wanted("process") {
        in_process::mesh();
    }
    let mut smaller = None;
    if wanted("cluster") {
        let mut synthetic = Synthetic::start(2000).await;
        smaller = Some(synthetic.footprint(None).await);
        synthetic.idle_and_restart().await;
        throughput::reviews(&synthetic).await;
        in_process::cache(&synthetic).await;
        latency::revokes(&synthetic).await;
        latency::mesh_wide(&synthetic).await;
        throughput::dump(&synthetic);
        latency::webhook(&synthetic).await;
    }
    if wanted("large") {
        Synthetic::start(10_000).await.footprint(smaller).await;
    }
}
