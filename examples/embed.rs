//! Embeds the cache, and prints whether a service account may update Deployments each time that
//! changes.
//!
//!     cargo run --example embed -- shop deployer

use std::time::Duration;

use inforce::{AccessCache, Identity, Options};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let [namespace, account] = [1, 2].map(|index| {
        std::env::args()
            .nth(index)
            .unwrap_or_else(|| "default".into())
    });
    let who = Identity::service_account(&namespace, &account);
    let cache = AccessCache::start(kube::Config::infer().await?, Options::default())?;

    let mut last = None;
    loop {
        // As cheap as a map lookup, until an RBAC event changes the answer.
        let decision = cache
            .check_kind(&who, "update", "apps/v1/Deployment", &namespace, "")
            .await?;
        if last.replace(decision.allowed()) != Some(decision.allowed()) {
            println!("allowed: {} {}", decision.allowed(), decision.reason());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
