//! Builds synthetic clusters on real control planes, and prints the tables in
//! `docs/performance.md`.
//!
//! Arguments pick rows by name: process, cluster, large, tenants, gitops, audit, allow-list, growth, reach, soak. The
//! default is all but soak.

mod access;
mod figures;
mod gitops;
mod growth;
mod in_process;
mod latency;
mod process;
mod reach;
mod scale;
#[path = "../e2e/support/mod.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod support;
mod synthetic;
mod tenants;
mod throughput;

use synthetic::Synthetic;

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
        return scale::soak(&Synthetic::start(500).await).await;
    }
    println!("| Measure | inforce | Baseline | Target | Met |\n|---|---|---|---|---|");
    if wanted("process") {
        in_process::mesh().await;
    }
    if wanted("cluster") {
        let mut synthetic = Synthetic::start(2000).await;
        scale::memory(&synthetic, 80.0).await;
        scale::idle(&synthetic).await;
        scale::restart(&mut synthetic).await;
        throughput::reviews(&synthetic).await;
        in_process::cache(&synthetic).await;
        latency::revokes(&synthetic).await;
        latency::mesh_wide(&synthetic).await;
        throughput::dump(&synthetic).await;
        latency::webhook(&synthetic).await;
    }
    if wanted("large") {
        let cluster = synthetic::populate(10_000).await;
        scale::first_start(&cluster, 10_000).await;
        let large = Synthetic::on(cluster, 10_000, scale::FAST).await;
        scale::memory(&large, 160.0).await;
        let small = Synthetic::on(synthetic::populate(2000).await, 2000, scale::FAST).await;
        scale::cpu_for_a_revoke(&small, &large).await;
    }
    if wanted("tenants") {
        tenants::rows().await;
    }
    if wanted("gitops") {
        gitops::rows().await;
    }
    if wanted("audit") {
        access::audit().await;
    }
    if wanted("allow-list") {
        access::webhook().await;
    }
    if wanted("growth") {
        growth::rows().await;
    }
    if wanted("reach") {
        reach::rows().await;
    }
}
