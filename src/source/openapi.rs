//! Fetches the OpenAPI documents that lint checks mutations and custom resources against.

use std::{sync::Arc, time::Duration};

use backon::{ConstantBuilder, Retryable};
use http::Request;
use kube::Client;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;

use crate::{
    base::Gap,
    catalog::group_version_path,
    schema::{Document, GroupVersion, Schemas},
};

/// A CRD's schema can change without a trace in discovery.
pub const LIFETIME: Duration = Duration::from_secs(600);
const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct OpenApi {
    client: Client,
    documents: moka::future::Cache<GroupVersion, Arc<Document>>,
}

impl OpenApi {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            documents: moka::future::Cache::builder()
                .max_capacity(64)
                .time_to_live(LIFETIME)
                .build(),
        }
    }

    pub async fn fetch(&self, wanted: impl IntoIterator<Item = GroupVersion>) -> Schemas {
        let mut schemas = Schemas::default();
        for group_version in wanted {
            let url = url_of(&group_version);
            let fetched = self
                .documents
                .try_get_with_by_ref(&group_version, async { self.get(&url).await.map(Arc::new) })
                .await;
            schemas
                .0
                .insert(group_version, fetched.map_err(|error| failed(&url, &error)));
        }
        schemas
    }

    /// With every keyword, which is what checking a custom resource takes.
    pub async fn fetch_whole(&self, wanted: &GroupVersion) -> Result<Value, Gap> {
        let url = url_of(wanted);
        // A new CRD is published a second or so after it is served.
        let is_unpublished = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404);
        let patience = ConstantBuilder::new()
            .with_delay(Duration::from_millis(500))
            .with_max_times(8);
        let fetched = (|| self.get(&url))
            .retry(patience)
            .sleep(tokio::time::sleep)
            .when(is_unpublished);
        fetched.await.map_err(|error| failed(&url, &error))
    }

    async fn get<T: DeserializeOwned>(&self, url: &str) -> anyhow::Result<T> {
        let text = timeout(
            DEADLINE,
            self.client
                .request_text(Request::get(url).body(Vec::new())?),
        )
        .await??;
        Ok(serde_json::from_str(&text)?)
    }
}

fn url_of(GroupVersion { group, version }: &GroupVersion) -> String {
    format!("/openapi/v3{}", group_version_path(group, version))
}

fn failed(url: &str, error: &anyhow::Error) -> Gap {
    Gap::new(format_args!("could not get {url}: {}", error.root_cause()))
}
