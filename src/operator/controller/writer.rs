//! Every write to our resources: only when something changed, only while we lead, and never over a
//! newer version.

use std::{sync::Once, time::Duration};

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
use serde_json::{Value, json};
use tokio::{
    sync::RwLock,
    time::{Instant, timeout},
};
use tracing::warn;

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

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Written {
    Done,
    NotNeeded,
    /// The object had changed or gone, which the watch is about to tell us.
    Outdated,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Precondition {
    /// The object is still the version that was read.
    Unchanged,
    /// Only for a write that claims nothing.
    None,
}

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Apply,
    /// Unlike an apply, it can do without managed fields when there is no room for them.
    Patch,
    Create,
    Update,
    Delete,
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

    /// Stamps the status, and writes it, or as much of it as fits, unless that is what is published.
    pub(super) async fn write_status(
        &self,
        work: &Work,
        published: &Published,
        status: &mut impl Status,
    ) -> Result<Written> {
        published.stamp(status, Timestamp::now());
        if published.shows(status) {
            return Ok(Written::NotNeeded);
        }
        let abridgements = status.abridgements();
        if abridgements.iter().any(|smaller| published.shows(smaller)) {
            return Ok(Written::NotNeeded);
        }
        let mut written = self.apply_status(work, published, status).await;
        if written.as_ref().is_err_and(is_undeclared) {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| warn!("the CRDs are older than this version; apply its crds/"));
            // The server drops from a patch the fields that it refuses in an apply.
            let fields = vec![("/status", json!(status))];
            written = self
                .patch(work, published, Precondition::Unchanged, fields)
                .await;
        }
        for smaller in abridgements {
            if written.as_ref().is_err_and(is_too_large) {
                let fields = vec![("/status", json!(smaller))];
                written = self
                    .patch(work, published, Precondition::Unchanged, fields)
                    .await;
            }
        }
        written
    }

    /// Sets fields of the status, by their JSON pointers.
    pub(super) async fn patch(
        &self,
        work: &Work,
        published: &Published,
        precondition: Precondition,
        mut fields: Vec<(&str, Value)>,
    ) -> Result<Written> {
        if precondition == Precondition::Unchanged {
            fields.push((
                "/metadata/resourceVersion",
                json!(published.resource_version),
            ));
        }
        let operations: Vec<Value> = fields
            .into_iter()
            .map(|(path, value)| json!({"op": "add", "path": path, "value": value}))
            .collect();
        self.send(
            Verb::Patch,
            work.kind(),
            &status_url(work),
            encode(&operations)?,
        )
        .await
    }

    async fn apply_status(
        &self,
        work: &Work,
        published: &Published,
        status: &impl Status,
    ) -> Result<Written> {
        let kind = work.kind();
        let key = work.key();
        let mut object = Object::new(API_VERSION, kind.name(), &key, WithStatus { status });
        object.metadata.resource_version = Some(published.resource_version.to_string());
        self.send(Verb::Apply, kind, &status_url(work), encode(&object)?)
            .await
    }

    pub(super) async fn create_effective_policy(&self, key: &Key) -> Result<Written> {
        let kind = EFFECTIVE_POLICIES.kind();
        let object = Object::new(
            API_VERSION,
            kind.name(),
            key,
            WithSpec {
                spec: EffectivePolicySpec {},
            },
        );
        self.send(Verb::Apply, kind, &url(kind, key), encode(&object)?)
            .await
    }

    /// Creates the object, or replaces the version that its metadata names.
    pub(super) async fn put(
        &self,
        kind: Kind,
        key: &Key,
        object: &Object<impl Serialize>,
    ) -> Result<Written> {
        let body = encode(object)?;
        match object.metadata.resource_version {
            Some(_) => self.send(Verb::Update, kind, &url(kind, key), body).await,
            None => {
                self.send(Verb::Create, kind, &collection_url(kind, key), body)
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
    ) -> Result<Written> {
        let preconditions = Preconditions {
            uid: Some(published.uid.to_string()),
            resource_version: None,
        };
        let options = DeleteOptions {
            preconditions: Some(preconditions),
            ..DeleteOptions::default()
        };
        self.send(Verb::Delete, kind, &url(kind, key), encode(&options)?)
            .await
    }

    async fn send(&self, verb: Verb, kind: Kind, url: &str, body: Vec<u8>) -> Result<Written> {
        let _in_flight = self.in_flight.read().await;
        ensure!(self.leads(), "this replica no longer leads");
        let request = self.request(verb, url, body)?;
        let result = match timeout(self.deadline, self.client.request_text(request)).await {
            Ok(reply) => match reply.map_err(Failure::from) {
                Ok(_) => Ok(Written::Done),
                Err(failure) if failure.code() == Some(409) => Ok(Written::Outdated),
                Err(failure) if failure.code() == Some(404) && verb != Verb::Create => {
                    Ok(Written::Outdated)
                }
                Err(failure) => Err(failure.into()),
            },
            Err(elapsed) => Err(elapsed).context("the write timed out"),
        };
        let label = match result {
            Ok(Written::Outdated) => "outdated",
            Ok(_) => "written",
            Err(_) => "failed",
        };
        self.writes.with_label_values(&[kind.name(), label]).inc();
        result
    }

    fn request(&self, verb: Verb, url: &str, body: Vec<u8>) -> http::Result<Request<Vec<u8>>> {
        let (method, media_type) = match verb {
            Verb::Apply => (Method::PATCH, "application/apply-patch+yaml"),
            Verb::Patch => (Method::PATCH, "application/json-patch+json"),
            Verb::Create => (Method::POST, "application/json"),
            Verb::Update => (Method::PUT, "application/json"),
            Verb::Delete => (Method::DELETE, "application/json"),
        };
        let option = match verb {
            Verb::Apply => "&force=true",
            // An older CRD would drop a field that gives the spec its meaning.
            Verb::Create | Verb::Update => "&fieldValidation=Strict",
            Verb::Patch | Verb::Delete => "",
        };
        Request::builder()
            .method(method)
            .uri(format!(
                "{url}?fieldManager=inforce&timeout={}ms{option}",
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

/// etcd's refusal and its client's come with the code of any internal error, so only words tell them.
fn is_too_large(error: &anyhow::Error) -> bool {
    let Some(Failure::Answered(status)) = error.downcast_ref() else {
        return false;
    };
    let says = |words| status.message.contains(words);
    status.code == 413 || says("request is too large") || says("message larger than max")
}

/// Helm does not upgrade CRDs, and a status that could not be written would go stale.
fn is_undeclared(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Failure::Answered(status)) if status.message.contains("field not declared in schema"))
}

fn status_url(work: &Work) -> String {
    format!("{}/status", url(work.kind(), &work.key()))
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
