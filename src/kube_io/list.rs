//! Lists a collection page by page, so that each object is trimmed as it arrives and fails alone.

use std::{pin::pin, time::Duration};

use futures::AsyncReadExt;

use kube::{
    Client,
    core::{ListMeta, Request, params::ListParams},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use tokio::time::timeout;

use super::Failure;
use crate::{
    base::{Gap, Key, Name, SyncState, aside},
    catalog::{Catalog, Resource},
    rbac::Action,
};

const PAGE_SIZE: u32 = 250;
/// The server counts only objects, so a larger page is dropped and asked for again with fewer.
const PAGE_BYTES: usize = 4 << 20;
const PAGE_DEADLINE: Duration = Duration::from_secs(15);

/// Objects that are wanted, whether or not the cluster serves them.
#[derive(Clone, PartialEq)]
pub struct Target {
    pub group: Name,
    pub plural: Name,
    /// The server is asked to leave out the rest of each object.
    pub only_metadata: bool,
    /// An empty namespace means all of them, and an empty name every object.
    pub filter: Key,
    /// If it matters only beside a product: that product's API groups.
    pub beside: &'static [&'static str],
    /// An API group that, if it is served, has the same objects and is read instead.
    pub view_of: Option<&'static str>,
}

impl Target {
    /// Of every object of the resource.
    pub fn metadata_of(resource: &Resource) -> Self {
        Self {
            group: resource.group.clone(),
            plural: resource.plural.clone(),
            only_metadata: true,
            filter: Key::default(),
            beside: &[],
            view_of: None,
        }
    }

    /// Its state when [`served_by`](Self::served_by) finds nothing. A group that did not answer may
    /// have it.
    pub fn unserved_state(&self, catalog: &Catalog) -> SyncState {
        let is_stale = |group: &&&str| catalog.stale_groups.iter().any(|stale| stale == **group);
        match [&self.group.as_str()]
            .into_iter()
            .chain(self.beside)
            .find(is_stale)
        {
            Some(group) => SyncState::Failed(Gap::new(format_args!(
                "could not tell whether {} are served: discovery of {group:?} failed",
                self.plural
            ))),
            None => SyncState::Absent,
        }
    }

    /// Where it is served, if it is and matters on this cluster.
    pub fn served_by(&self, catalog: &Catalog) -> Option<Collection> {
        let installed = |group: &&str| {
            catalog
                .resources
                .iter()
                .any(|resource| resource.group == *group)
        };
        let matters = self.beside.is_empty() || self.beside.iter().any(installed);
        if !matters || self.view_of.iter().any(installed) {
            return None;
        }
        let resource = catalog.by_plural(&self.group, &self.plural)?.clone();
        Some(Collection {
            resource,
            filter: self.filter.clone(),
            only_metadata: self.only_metadata,
        })
    }
}

/// The part of a served resource that is read.
pub struct Collection {
    pub resource: Resource,
    /// As in [`Target`].
    pub filter: Key,
    pub only_metadata: bool,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Collection {
    pub fn new(resource: Resource, filter: Key) -> Self {
        Self {
            resource,
            filter,
            only_metadata: false,
        }
    }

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
        let mut size = PAGE_SIZE;
        let mut continue_token = None;
        loop {
            let params = ListParams {
                field_selector: self.field_selector(),
                continue_token: continue_token.clone(),
                ..ListParams::default().limit(size)
            };
            let most_bytes = if size > 1 { PAGE_BYTES } else { usize::MAX };
            let reply = timeout(PAGE_DEADLINE, self.fetch(client, &params, most_bytes)).await;
            let text =
                reply.map_err(|_| Failure::unreachable("the server did not answer in time"))??;
            if text.len() == most_bytes {
                size = size.div_ceil(8);
                continue;
            }
            if text.len() < PAGE_BYTES / 2 {
                size = PAGE_SIZE.min(2 * size);
            }
            let metadata = aside(|| read_page(&text, &mut each))?;
            continue_token = metadata.continue_.filter(|token| !token.is_empty());
            if continue_token.is_none() {
                return Ok(metadata.resource_version.unwrap_or_default());
            }
        }
    }

    async fn fetch(
        &self,
        client: &Client,
        params: &ListParams,
        most_bytes: usize,
    ) -> Result<Vec<u8>, Failure> {
        let request = if self.only_metadata {
            self.requests().list_metadata(params)
        } else {
            self.requests().list(params)
        };
        let request = request.map_err(Failure::unreachable)?;
        let body = client.request_stream(request).await?;
        let mut text = Vec::new();
        let mut body = pin!(body.take(most_bytes as u64));
        body.read_to_end(&mut text)
            .await
            .map_err(Failure::unreachable)?;
        Ok(text)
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

fn read_page(text: &[u8], mut each: impl FnMut(Key, Value)) -> Result<ListMeta, Failure> {
    let page: Page<'_> = serde_json::from_slice(text).map_err(Failure::unreachable)?;
    for item in page.items.unwrap_or_default() {
        let object = parse_object(item);
        each(Key::of(&object), object);
    }
    Ok(page.metadata)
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;

    use super::*;
    use crate::kube_io::scripted;

    /// Lists objects with so many bytes each. Returns their names, and the limit of each request.
    async fn list(sizes: Vec<usize>) -> (Vec<usize>, Vec<usize>) {
        let limits = Arc::new(Mutex::new(Vec::new()));
        let asked = limits.clone();
        let client = scripted::client(move |request| {
            let number =
                |name| scripted::parameter(&request, name).map_or(0, |text| text.parse().unwrap());
            let (first, limit): (usize, usize) = (number("continue"), number("limit"));
            asked.lock().push(limit);
            let end = sizes.len().min(first + limit);
            let item = |n: usize| json!({"metadata": {"name": n.to_string()}, "data": "x".repeat(sizes[n])});
            let items: Vec<_> = (first..end).map(item).collect();
            let next = (end < sizes.len()).then(|| end.to_string());
            std::future::ready(scripted::ok(
                json!({"metadata": {"continue": next}, "items": items}),
            ))
        });
        let resource = Catalog::built_in().by_plural("", "configmaps").cloned();
        let collection = Collection::new(resource.unwrap(), Key::default());
        let mut names = Vec::new();
        let note = |key: Key, _| names.push(key.name.parse().unwrap());
        assert!(collection.list(&client, note).await.is_ok());
        (names, limits.lock().clone())
    }

    #[tokio::test]
    async fn pages_shrink_for_large_objects_and_grow_again_and_lose_nothing() {
        let (names, limits) = list([vec![900_000; 5], vec![1; 20]].concat()).await;
        assert_eq!(names, Vec::from_iter(0..25));
        assert_eq!(limits, [250, 32, 4, 4, 8, 16]);
    }

    #[tokio::test]
    async fn one_object_is_read_however_large() {
        assert_eq!(list(vec![PAGE_BYTES]).await, (vec![0], vec![250, 32, 4, 1]));
    }
}
