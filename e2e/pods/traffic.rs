//! Steady requests through the Service, and a count of how each kind of them fared.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::task::{JoinSet, block_in_place};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::support::cluster::REVIEWS;

/// About 25 requests a second, of each kind.
const PAUSE: Duration = Duration::from_millis(40);
/// Each kind must have been answered this often before the disruption, and again after it.
const ENOUGH: usize = 25;
const ALLOWED: &str = r#""allowed":true"#;

#[derive(Default)]
struct Tally {
    right: usize,
    wrong: Vec<String>,
}

#[derive(Default)]
pub struct Traffic {
    tallies: Arc<Mutex<BTreeMap<&'static str, Tally>>>,
    stop: CancellationToken,
    tasks: JoinSet<()>,
}

fn verdict(is_right: bool, reply: impl std::fmt::Debug) -> Result<(), String> {
    is_right
        .then_some(())
        .ok_or_else(|| format!("at {}: {reply:?}", k8s_openapi::jiff::Timestamp::now()))
}

impl Traffic {
    /// The API server calls the webhook on connections that it keeps.
    pub async fn of_changes(pods: &Pods) -> Self {
        let mut traffic = Self::default();
        for _ in 0..2 {
            let admin = pods.admin.clone();
            traffic.repeat("forbidden changes", move || {
                let admin = admin.clone();
                async move {
                    let reply = admin.dry_create(&forbidden_change()).await;
                    vec![verdict(
                        text(&reply.1["message"]).contains("would fail in shop"),
                        reply,
                    )]
                }
            });
        }
        traffic.flows().await;
        traffic
    }

    pub async fn of_changes_and_reviews(pods: &Pods) -> Self {
        let mut traffic = Self::of_changes(pods).await;
        let question = json!({"verb": "get", "path": "/version"});
        let review = json!({"spec": {"groups": ["system:authenticated"], "nonResourceAttributes": question}}).to_string();
        let kubeconfig = pods.file("caller", &pods.caller(&pods.service_address()).to_string());
        for (kind, connection) in [
            ("reviews on a kept connection", "keep-alive"),
            ("reviews on new connections", "close"),
        ] {
            let (client, review) = (Http::new(cluster::config(&kubeconfig)), review.clone());
            traffic.repeat(kind, move || {
                let (client, review) = (client.clone(), review.clone());
                async move {
                    let request = http::Request::post(REVIEWS).header("connection", connection);
                    let reply = client
                        .0
                        .request_text(request.body(review.into()).unwrap())
                        .await;
                    vec![verdict(
                        reply.as_ref().is_ok_and(|text| text.contains(ALLOWED)),
                        reply,
                    )]
                }
            });
        }
        let mut curl = pods.curl(HOST);
        curl.args([
            "--http2",
            "--rate",
            "25/s",
            "--json",
            &review,
            "--oauth2-bearer",
            &pods.token(),
        ]);
        curl.args([
            "--write-out",
            " %{http_version}\\n",
            &format!("https://{HOST}{REVIEWS}?[1-50]"),
        ]);
        traffic.repeat("reviews over HTTP/2", move || {
            let replies = block_in_place(|| run(&mut curl, ""));
            let is_right = |line: &str| line.contains(ALLOWED) && line.ends_with(" 2");
            std::future::ready(
                replies
                    .out
                    .lines()
                    .map(|line| verdict(is_right(line), (line, &replies.err)))
                    .collect(),
            )
        });
        traffic.flows().await;
        traffic
    }

    fn repeat<F>(&mut self, kind: &'static str, mut ask: impl FnMut() -> F + Send + 'static)
    where
        F: Future<Output = Vec<Result<(), String>>> + Send,
    {
        let (tallies, stop) = (self.tallies.clone(), self.stop.clone());
        tallies.lock().entry(kind).or_default();
        self.tasks.spawn(async move {
            while !stop.is_cancelled() {
                for verdict in ask().await {
                    let mut tallies = tallies.lock();
                    let tally = tallies.entry(kind).or_default();
                    match verdict {
                        Ok(()) => tally.right += 1,
                        Err(reply) => tally.wrong.push(reply),
                    }
                }
                tokio::time::sleep(PAUSE).await;
            }
        });
    }

    async fn flows(&self) {
        let sent = || {
            Vec::from_iter(
                self.tallies
                    .lock()
                    .values()
                    .map(|tally| tally.right + tally.wrong.len()),
            )
        };
        let before = sent();
        until(true, async || {
            sent()
                .iter()
                .zip(&before)
                .all(|(now, before)| *now >= before + ENOUGH)
        })
        .await;
    }

    pub async fn assert_none_lost(self) {
        self.flows().await;
        self.stop.cancel();
        self.tasks.join_all().await;
        let tallies = self.tallies.lock();
        for (kind, Tally { right, wrong }) in &*tallies {
            println!(
                "{kind}: {right} right, {} wrong {:?}",
                wrong.len(),
                wrong.first()
            );
        }
        assert!(tallies.values().all(|tally| tally.wrong.is_empty()));
    }
}
