//! Lists a collection page by page, so that each object is trimmed as it arrives and fails alone.

use std::time::Duration;

use http::Request;
use kube::{Client, core::Status};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::time::timeout;

use crate::{
    base::Key,
    catalog::Resource,
    snapshot::{Kind, Settings, SyncState},
};

const PAGE_SIZE: &str = "250";
const PAGE_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{}", .0.message)]
    Answered(Box<Status>),
    #[error("{0}")]
    Unreachable(String),
}

impl Failure {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Answered(status) => Some(status.code),
            Self::Unreachable(_) => None,
        }
    }

    pub fn unreachable(cause: impl ToString) -> Self {
        Self::Unreachable(cause.to_string())
    }
}

/// kube's errors repeat their causes at every level; the innermost says it best.
pub fn describe(error: kube::Error) -> Failure {
    match error {
        kube::Error::Api(status) => Failure::Answered(status),
        other => Failure::unreachable(anyhow::Error::new(other).root_cause()),
    }
}

/// The part of a kind that is read.
#[derive(Clone)]
pub struct Collection {
    pub resource: Resource,
    /// An empty namespace means all of them, and an empty name every object.
    pub scope: Key,
}

impl Collection {
    pub fn of(kind: Kind, resource: &Resource, settings: &Settings, namespace: &str) -> Self {
        let namespace = if resource.namespaced { namespace } else { "" };
        Self { resource: resource.clone(), scope: kind.pinned(settings).unwrap_or_else(|| Key::new(namespace, "")) }
    }

    pub fn request(&self, parameters: &[(&str, &str)]) -> Result<Request<Vec<u8>>, Failure> {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
        if !self.scope.name.is_empty() {
            query.append_pair("fieldSelector", &format!("metadata.name={}", self.scope.name));
        }
        let url = format!("{}?{}", self.resource.url(None, &self.scope.namespace), query.finish());
        Request::get(url).body(Vec::new()).map_err(Failure::unreachable)
    }

    /// A consistent list. Returns the resource version from which to watch.
    pub async fn list(&self, client: &Client, mut each: impl FnMut(Key, Value)) -> Result<String, Failure> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: kube::core::ListMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let mut next = String::new();
        loop {
            let request = self.request(&[("limit", PAGE_SIZE), ("continue", &next)])?;
            let reply = timeout(PAGE_DEADLINE, client.request_text(request)).await;
            let text =
                reply.map_err(|_| Failure::unreachable("the server did not answer in time"))?.map_err(describe)?;
            let page: Page<'_> = serde_json::from_str(&text).map_err(Failure::unreachable)?;
            for item in page.items.unwrap_or_default() {
                let object = parse_object(item);
                each(Key::of(&object), object);
            }
            next = page.metadata.continue_.unwrap_or_default();
            if next.is_empty() {
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }

    /// What a failure to read the collection means for those who depend on it.
    pub fn state_after(&self, failure: &Failure, verbs: &str) -> SyncState {
        let Resource { group, plural, .. } = &self.resource;
        let action =
            crate::rbac::Action::resource(verbs, group, plural).namespace(&self.scope.namespace).name(&self.scope.name);
        match failure.code() {
            Some(403) => SyncState::Forbidden(format!("missing the right to {action}").into()),
            _ => SyncState::Failed(format!("could not {action}: {failure}").into()),
        }
    }
}

/// An object that is nested too deeply to parse keeps its name, and gets a spec that no reader accepts.
pub fn parse_object(raw: &RawValue) -> Value {
    #[derive(Default, Deserialize, serde::Serialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Metadata {
        name: String,
        namespace: String,
        resource_version: String,
    }
    #[derive(Default, Deserialize)]
    struct Shallow {
        metadata: Metadata,
    }
    serde_json::from_str(raw.get()).unwrap_or_else(|error| {
        let shallow: Shallow = serde_json::from_str(raw.get()).unwrap_or_default();
        serde_json::json!({"metadata": shallow.metadata, "spec": error.to_string()})
    })
}
