//! Lists a collection page by page, so that each object is trimmed as it arrives and fails alone.

use std::time::Duration;

use kube::{
    Client,
    core::{ListMeta, Request, params::ListParams},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use tokio::time::timeout;

use super::Failure;
use crate::{
    base::{Gap, Key, SyncState},
    catalog::{Catalog, Resource},
    rbac::Action,
};

const PAGE_SIZE: u32 = 250;
const PAGE_DEADLINE: Duration = Duration::from_secs(15);

/// Objects that are wanted, whether or not the cluster serves them.
#[derive(Clone, PartialEq)]
pub struct Target {
    pub group: &'static str,
    pub plural: &'static str,
    /// An empty namespace means all of them, and an empty name every object.
    pub filter: Key,
    /// If it matters only beside a product: that product's API groups.
    pub beside: &'static [&'static str],
}

impl Target {
    /// Where it is served, if it is and matters on this cluster.
    pub fn served_by(&self, catalog: &Catalog) -> Option<Collection> {
        let installed = |group: &&str| {
            catalog
                .resources
                .iter()
                .any(|resource| resource.group == *group)
        };
        if !self.beside.is_empty() && !self.beside.iter().any(installed) {
            return None;
        }
        let resource = catalog.by_plural(self.group, self.plural)?.clone();
        Some(Collection {
            resource,
            filter: self.filter.clone(),
        })
    }
}

/// The part of a served resource that is read.
pub struct Collection {
    pub resource: Resource,
    /// As in [`Target`].
    pub filter: Key,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Collection {
    pub(super) fn requests(&self) -> Request {
        Request::new(self.resource.url(None, &self.filter.namespace))
    }

    pub(super) fn field_selector(&self) -> Option<String> {
        (!self.filter.name.is_empty()).then(|| format!("metadata.name={}", self.filter.name))
    }

    /// A consistent list. Returns the resource version from which to watch.
    pub async fn list(
        &self,
        client: &Client,
        mut each: impl FnMut(Key, Value),
    ) -> Result<String, Failure> {
        let mut params = ListParams {
            field_selector: self.field_selector(),
            ..ListParams::default().limit(PAGE_SIZE)
        };
        loop {
            let request = self
                .requests()
                .list(&params)
                .map_err(Failure::unreachable)?;
            let reply = timeout(PAGE_DEADLINE, client.request_text(request)).await;
            let text =
                reply.map_err(|_| Failure::unreachable("the server did not answer in time"))??;
            let page: Page<'_> = serde_json::from_str(&text).map_err(Failure::unreachable)?;
            for item in page.items.unwrap_or_default() {
                let object = parse_object(item);
                each(Key::of(&object), object);
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }

    /// What a failure to read the collection means for those who depend on it.
    pub fn state_after(&self, failure: &Failure, verbs: &str) -> SyncState {
        let Resource { group, plural, .. } = &self.resource;
        let action = Action::resource(verbs, group, plural)
            .namespace(&self.filter.namespace)
            .name(&self.filter.name);
        match failure.code() {
            Some(403) => {
                SyncState::Forbidden(Gap::new(format_args!("missing the right to {action}")))
            }
            _ => SyncState::Failed(Gap::new(format_args!("could not {action}: {failure}"))),
        }
    }
}

/// An object that is nested too deeply to parse keeps its name, and gets a spec that no reader
/// accepts.
pub(super) fn parse_object(raw: &RawValue) -> Value {
    #[derive(Default, Deserialize, Serialize)]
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
        json!({"metadata": shallow.metadata, "spec": error.to_string()})
    })
}
