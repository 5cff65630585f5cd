//! Every write to our resources: only when something changed, only while we lead, and never over a newer version.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use http::{Method, Request, header};
use kube::Client;
use parking_lot::Mutex;
use prometheus::IntCounterVec;
use serde_json::{Value, json};
use tokio::{sync::RwLock, time::timeout};

use crate::{
    base::{Key, json::digest},
    crd::{
        API_VERSION,
        status::{Published, Status},
    },
    kube_io::Failure,
    snapshot::Kind,
};

pub struct Writer {
    client: Client,
    writes: IntCounterVec,
    deadline: Duration,
    term: Mutex<Term>,
    /// Read-locked by each write in flight.
    in_flight: RwLock<()>,
}

/// How long this replica may start writes.
#[derive(Clone, Copy)]
pub enum Term {
    None,
    Until(Instant),
    /// There is no election.
    Unlimited,
    /// The process is stopping, and no renewal reopens this.
    Over,
}

impl Writer {
    pub fn new(client: Client, writes: IntCounterVec, deadline: Duration) -> Self {
        Self { client, writes, deadline, term: Mutex::new(Term::None), in_flight: RwLock::new(()) }
    }

    pub fn set_term(&self, term: Term) {
        let mut current = self.term.lock();
        if !matches!(*current, Term::Over) {
            *current = term;
        }
    }

    /// Judged by the clock on every write, so that a leader that was frozen or cut off needs nobody to tell it.
    pub fn leads(&self) -> bool {
        match *self.term.lock() {
            Term::None | Term::Over => false,
            Term::Until(end) => Instant::now() < end,
            Term::Unlimited => true,
        }
    }

    /// Starts no more writes, and waits for those in flight.
    pub async fn drain(&self) {
        self.set_term(Term::Over);
        drop(self.in_flight.write().await);
    }

    /// Stamps the status, and applies it if it differs from what is published. Returns whether it was written.
    pub(super) async fn write_status(
        &self,
        kind: Kind,
        key: &Key,
        published: &Published,
        status: &mut impl Status,
    ) -> Result<bool> {
        published.stamp(status);
        let status = serde_json::to_value(&*status)?;
        if digest(&status) == published.digest {
            return Ok(false);
        }
        let mut object = object(kind, key);
        object["metadata"]["resourceVersion"] = published.resource_version.as_str().into();
        object["status"] = status;
        self.send(Method::PATCH, kind, &format!("{}/status", url(kind, key)), &object).await
    }

    pub(super) async fn create_effective_policy(&self, key: &Key) -> Result<()> {
        let mut object = object(Kind::EffectivePolicy, key);
        object["spec"] = json!({});
        self.send(Method::PATCH, Kind::EffectivePolicy, &url(Kind::EffectivePolicy, key), &object).await.map(drop)
    }

    /// False if the object had changed or gone, which the watch is about to tell us.
    pub(super) async fn send(&self, method: Method, kind: Kind, url: &str, body: &Value) -> Result<bool> {
        let _in_flight = self.in_flight.read().await;
        ensure!(self.leads(), "this replica no longer leads");
        let (force, media_type) = if method == Method::PATCH {
            ("&force=true", "application/apply-patch+yaml")
        } else {
            ("", "application/json")
        };
        let creates = method == Method::POST;
        let request = Request::builder()
            .method(method)
            .uri(format!("{url}?fieldManager=inforce&timeout={}ms{force}", self.deadline.as_millis()))
            .header(header::CONTENT_TYPE, media_type)
            // The reply is not read, so the server need not send the status back.
            .header(header::ACCEPT, "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json")
            .body(crate::base::text::escape_json_controls(&serde_json::to_string(body)?).into_bytes())?;
        let reply = timeout(self.deadline, self.client.request_text(request)).await.context("the write timed out");
        let result = reply.and_then(|reply| match reply.map_err(Failure::from) {
            Ok(_) => Ok(true),
            Err(failure) if failure.code() == Some(409) || (failure.code() == Some(404) && !creates) => Ok(false),
            Err(failure) => Err(failure.into()),
        });
        let label = result.as_ref().map_or("failed", |&written| if written { "written" } else { "outdated" });
        self.writes.with_label_values(&[kind.name(), label]).inc();
        result
    }
}

pub(super) fn object(kind: Kind, key: &Key) -> Value {
    let mut object = json!({"apiVersion": API_VERSION, "kind": kind.name(), "metadata": {"name": key.name}});
    if !key.is_cluster() {
        object["metadata"]["namespace"] = key.namespace.as_str().into();
    }
    object
}

/// The names of our objects and of namespaces need no escaping. An empty name gives the collection.
pub(super) fn url(kind: Kind, key: &Key) -> String {
    let scope = if key.is_cluster() { String::new() } else { format!("/namespaces/{}", key.namespace) };
    format!("/apis/{API_VERSION}{scope}/{}/{}", kind.plural(), key.name).trim_end_matches('/').to_owned()
}
