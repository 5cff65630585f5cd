//! Reads discovery. Polling it needs no right to read CRDs, and sees aggregated APIs too.

mod legacy;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use http::{HeaderValue, Request, StatusCode, header};
use http_body_util::BodyExt;
use kube::{Client, client::Body, core::discovery::v2::APIGroupDiscoveryList};
use serde::Deserialize;
use tokio::time::{Instant, timeout};

use super::Failure;
use crate::{
    base::Name,
    catalog::{Catalog, Resource},
};

pub const MEDIA_TYPE: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
pub const PATHS: [&str; 2] = ["/api", "/apis"];
const DEADLINE: Duration = Duration::from_secs(10);
/// Legacy discovery takes a request for each version of each group, so it is read less often.
const LEGACY_PERIOD: Duration = Duration::from_secs(20);

pub struct Discovery {
    client: Client,
    /// One for each of `PATHS`.
    documents: [Document; 2],
}

#[derive(Clone, Default)]
struct Document {
    etag: Option<HeaderValue>,
    body: Bytes,
    /// When it was put together from legacy discovery, if it was.
    assembled: Option<Instant>,
}

#[derive(Deserialize)]
struct Kind {
    kind: String,
}

impl Discovery {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            documents: Default::default(),
        }
    }

    /// Returns whether anything changed. If nothing did, it costs two empty replies.
    pub async fn poll(&mut self) -> Result<bool> {
        let mut documents = self.documents.clone();
        for (path, document) in PATHS.into_iter().zip(&mut documents) {
            if document
                .assembled
                .is_none_or(|then| then.elapsed() >= LEGACY_PERIOD)
            {
                self.refresh(path, document).await?;
            }
        }
        let changed =
            (documents.iter().zip(&self.documents)).any(|(new, old)| new.body != old.body);
        self.documents = documents;
        Ok(changed)
    }

    async fn refresh(&self, path: &str, document: &mut Document) -> Result<()> {
        let fetched = timeout(DEADLINE, self.fetch(path, document.etag.as_ref())).await;
        let Some(fetched) = fetched.context("the server did not answer within 10 s")?? else {
            return Ok(());
        };
        let kind = serde_json::from_slice::<Kind>(&fetched.body);
        if kind.is_ok_and(|Kind { kind }| kind == "APIGroupDiscoveryList") {
            *document = fetched;
            return Ok(());
        }
        let index = serde_json::from_slice(&fetched.body).ok();
        let index = index
            .with_context(|| format!("what it serves at {path} is not Kubernetes' discovery"))?;
        *document = Document {
            etag: None,
            body: legacy::aggregate(&self.client, index).await?,
            assembled: Some(Instant::now()),
        };
        Ok(())
    }

    /// `None` if it has not changed.
    async fn fetch(&self, path: &str, etag: Option<&HeaderValue>) -> Result<Option<Document>> {
        let accepted = format!("{MEDIA_TYPE},application/json");
        let mut request = Request::get(path).header(header::ACCEPT, accepted);
        if let Some(etag) = etag {
            request = request.header(header::IF_NONE_MATCH, etag);
        }
        let (head, body) = self
            .client
            .send(request.body(Body::empty())?)
            .await
            .map_err(Failure::from)?
            .into_parts();
        match head.status {
            StatusCode::NOT_MODIFIED => Ok(None),
            StatusCode::OK => Ok(Some(Document {
                etag: head.headers.get(header::ETAG).cloned(),
                body: body.collect().await?.to_bytes(),
                assembled: None,
            })),
            StatusCode::UNAUTHORIZED => {
                bail!("the server rejected the credentials; they may have expired, so log in again")
            }
            status => bail!("discovery at {path} answered {status}"),
        }
    }

    /// False while the server is starting, when its discovery may still lack the CRDs.
    pub async fn server_is_up(&self) -> bool {
        let Ok(request) = Request::get("/readyz").body(Body::empty()) else {
            return false;
        };
        // A refusal for want of rights says that it is up. One to wait says nothing.
        let is_up = |status: StatusCode| {
            !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS
        };
        matches!(timeout(DEADLINE, self.client.send(request)).await, Ok(Ok(reply)) if is_up(reply.status()))
    }

    pub fn catalog(&self) -> Result<Catalog> {
        let documents = self.documents.clone().map(|document| document.body);
        let mut catalog = Catalog::default();
        for document in &documents {
            let list: APIGroupDiscoveryList =
                serde_json::from_slice(document).context("discovery is unreadable")?;
            add_groups(&mut catalog, list);
        }
        Ok(Catalog {
            documents: Some(documents),
            ..catalog
        })
    }
}

fn add_groups(catalog: &mut Catalog, list: APIGroupDiscoveryList) {
    let name = |text: Option<String>| Name::from(text.unwrap_or_default());
    for item in list.items {
        let group = name(item.metadata.and_then(|metadata| metadata.name));
        let first = catalog.resources.len();
        for served in item.versions {
            let version = name(served.version);
            if served.freshness.as_deref() == Some("Stale") {
                catalog.stale_groups.push(group.clone());
            }
            for found in served.resources {
                let plural = name(found.resource);
                if let Some(known) = catalog.resources[first..]
                    .iter_mut()
                    .find(|known| known.plural == plural)
                {
                    known.versions.push(version.clone());
                    continue;
                }
                catalog.resources.push(Resource {
                    group: group.clone(),
                    versions: vec![version.clone()],
                    kind: name(found.response_kind.and_then(|kind| kind.kind)),
                    plural,
                    singular: name(found.singular_resource),
                    short_names: found.short_names.into_iter().map(Name::from).collect(),
                    namespaced: found.scope.as_deref() == Some("Namespaced"),
                    subresources: found
                        .subresources
                        .into_iter()
                        .map(|part| name(part.subresource))
                        .collect(),
                });
            }
        }
    }
}
