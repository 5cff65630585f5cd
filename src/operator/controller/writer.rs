//! Every write to our resources: only when something changed, only while we lead, and never over a
//! newer version.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::{Method, Request, header};
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions},
    jiff::Timestamp,
};
use kube::Client;
use parking_lot::Mutex;
use prometheus::IntCounterVec;
use serde::Serialize;
use tokio::{
    sync::RwLock,
    time::{Instant, timeout},
};

use super::Work;
use crate::{
    base::{Key, text::escape_json_controls},
    crd::{
        API_VERSION, Object, WithSpec, WithStatus,
        effective_policy::EffectivePolicySpec,
        status::{Published, Status},
    },
    effective::EFFECTIVE_POLICIES,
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
        Self {
            client,
            writes,
            deadline,
            term: Mutex::new(Term::None),
            in_flight: RwLock::new(()),
        }
    }

    pub fn set_term(&self, term: Term) {
        let mut current = self.term.lock();
        if !matches!(*current, Term::Over) {
            *current = term;
        }
    }

    /// Judged by the clock on every write, so that a leader that was frozen or cut off needs nobody
    /// to tell it.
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

    /// Stamps the status, and applies it if it differs from what is published. Returns whether it
    /// was written.
    pub(super) async fn write_status(
        &self,
        work: &Work,
        published: &Published,
        status: &mut impl Status,
    ) -> Result<bool> {
        published.stamp(status, Timestamp::now());
        if published.shows(status) {
            return Ok(false);
        }
        let kind = work.kind();
        let key = work.key();
        let mut object = Object::new(
            API_VERSION,
            kind.name(),
            &key,
            WithStatus { status: &*status },
        );
        object.metadata.resource_version = Some(published.resource_version.to_string());
        let body = encode(&object)?;
        self.send(
            Method::PATCH,
            kind,
            &format!("{}/status", url(kind, &key)),
            body,
        )
        .await
    }

    pub(super) async fn create_effective_policy(&self, key: &Key) -> Result<bool> {
        let kind = EFFECTIVE_POLICIES.kind();
        let object = Object::new(
            API_VERSION,
            kind.name(),
            key,
            WithSpec {
                spec: EffectivePolicySpec {},
            },
        );
        self.send(Method::PATCH, kind, &url(kind, key), encode(&object)?)
            .await
    }

    /// Creates the object, or replaces the version that its metadata names.
    pub(super) async fn put(
        &self,
        kind: Kind,
        key: &Key,
        object: &Object<impl Serialize>,
    ) -> Result<bool> {
        let body = encode(object)?;
        match object.metadata.resource_version {
            Some(_) => self.send(Method::PUT, kind, &url(kind, key), body).await,
            None => {
                self.send(Method::POST, kind, &collection_url(kind, key), body)
                    .await
            }
        }
    }

    /// Deletes that very object, and not a later one of its name.
    pub(super) async fn delete(
        &self,
        kind: Kind,
        key: &Key,
        published: &Published,
    ) -> Result<bool> {
        let preconditions = Preconditions {
            uid: Some(published.uid.to_string()),
            resource_version: None,
        };
        let options = DeleteOptions {
            preconditions: Some(preconditions),
            ..DeleteOptions::default()
        };
        self.send(Method::DELETE, kind, &url(kind, key), encode(&options)?)
            .await
    }

    /// False if the object had changed or gone, which the watch is about to tell us.
    async fn send(&self, method: Method, kind: Kind, url: &str, body: Vec<u8>) -> Result<bool> {
        let _in_flight = self.in_flight.read().await;
        ensure!(self.leads(), "this replica no longer leads");
        let creates = method == Method::POST;
        let request = self.request(method, url, body)?;
        let result = match timeout(self.deadline, self.client.request_text(request)).await {
            Ok(reply) => match reply.map_err(Failure::from) {
                Ok(_) => Ok(true),
                Err(failure) if failure.code() == Some(409) => Ok(false),
                Err(failure) if failure.code() == Some(404) && !creates => Ok(false),
                Err(failure) => Err(failure.into()),
            },
            Err(elapsed) => Err(elapsed).context("the write timed out"),
        };
        let label = match result {
            Ok(true) => "written",
            Ok(false) => "outdated",
            Err(_) => "failed",
        };
        self.writes.with_label_values(&[kind.name(), label]).inc();
        result
    }

    fn request(&self, method: Method, url: &str, body: Vec<u8>) -> http::Result<Request<Vec<u8>>> {
        let (force, media_type) = match method {
            Method::PATCH => ("&force=true", "application/apply-patch+yaml"),
            _ => ("", "application/json"),
        };
        Request::builder()
            .method(method)
            .uri(format!(
                "{url}?fieldManager=inforce&timeout={}ms{force}",
                self.deadline.as_millis()
            ))
            .header(header::CONTENT_TYPE, media_type)
            // The reply is not read, so the server need not send the status back.
            .header(
                header::ACCEPT,
                "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
            )
            .body(body)
    }
}

/// An apply is parsed as YAML, which refuses some characters that JSON lets stand.
fn encode(body: &impl Serialize) -> Result<Vec<u8>> {
    Ok(escape_json_controls(&serde_json::to_string(body)?).into_bytes())
}

/// The names of our objects and of namespaces need no escaping.
fn url(kind: Kind, key: &Key) -> String {
    format!("{}/{}", collection_url(kind, key), key.name)
}

fn collection_url(kind: Kind, key: &Key) -> String {
    if key.is_cluster() {
        format!("/apis/{API_VERSION}/{}", kind.plural())
    } else {
        format!(
            "/apis/{API_VERSION}/namespaces/{}/{}",
            key.namespace,
            kind.plural()
        )
    }
}
