//! Fetches the OpenAPI documents that lint checks mutations against.

use std::{sync::Arc, time::Duration};

use http::Request;
use kube::Client;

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
            let url = format!(
                "/openapi/v3{}",
                group_version_path(&group_version.group, &group_version.version)
            );
            let fetched = self
                .documents
                .try_get_with_by_ref(&group_version, self.get(&url))
                .await;
            let failed = |error: Arc<anyhow::Error>| {
                Gap::new(format_args!("could not get {url}: {}", error.root_cause()))
            };
            schemas.0.insert(group_version, fetched.map_err(failed));
        }
        schemas
    }

    async fn get(&self, url: &str) -> anyhow::Result<Arc<Document>> {
        let text = timeout(
            DEADLINE,
            self.client
                .request_text(Request::get(url).body(Vec::new())?),
        )
        .await??;
        Ok(Arc::new(serde_json::from_str(&text)?))
    }
}
