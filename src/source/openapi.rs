//! Fetches the OpenAPI documents that lint checks mutations against.

use std::{sync::Arc, time::Duration};

use http::Request;
use kube::Client;
use serde_json::Value;
use tokio::time::timeout;

use crate::{
    base::Name,
    catalog::Catalog,
    policy::admission::lint::kyverno::mutated_resources,
    schema::{Document, Schemas},
};

/// A CRD's schema can change without a trace in discovery.
pub const LIFETIME: Duration = Duration::from_secs(600);
const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct OpenApi {
    client: Client,
    documents: moka::future::Cache<(Name, Name), Arc<Document>>,
}

impl OpenApi {
    pub fn new(client: Client) -> Self {
        Self { client, documents: moka::future::Cache::builder().max_capacity(64).time_to_live(LIFETIME).build() }
    }

    /// The documents that these policies need, and why any of them could not be had.
    pub async fn for_policies(&self, catalog: &Catalog, policies: Vec<&Value>) -> (Schemas, Vec<String>) {
        let resources = policies.into_iter().flat_map(|policy| mutated_resources(policy, catalog));
        let mut wanted: Vec<_> =
            resources.filter_map(|it| Some((it.group.clone(), it.versions.first()?.clone()))).collect();
        wanted.sort();
        wanted.dedup();
        let (mut schemas, mut gaps) = (Schemas::new(), Vec::new());
        for key in wanted {
            let (group, version) = &key;
            let url = if group.is_empty() {
                format!("/openapi/v3/api/{version}")
            } else {
                format!("/openapi/v3/apis/{group}/{version}")
            };
            let fetch = async {
                let text = timeout(DEADLINE, self.client.request_text(Request::get(&url).body(Vec::new())?)).await??;
                anyhow::Ok(Arc::new(serde_json::from_str(&text)?))
            };
            match self.documents.try_get_with_by_ref(&key, fetch).await {
                Ok(document) => _ = schemas.insert(key, document),
                Err(error) => gaps.push(format!("could not get {url}: {}", error.root_cause())),
            }
        }
        (schemas, gaps)
    }
}
