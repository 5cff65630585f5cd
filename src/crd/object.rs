//! An object that we write, of any kind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;

use crate::base::Key;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Object<B> {
    api_version: &'static str,
    kind: &'static str,
    pub metadata: ObjectMeta,
    #[serde(flatten)]
    body: B,
}

#[derive(Serialize)]
pub struct WithSpec<S> {
    pub spec: S,
}

#[derive(Serialize)]
pub struct WithStatus<S> {
    pub status: S,
}

impl<B> Object<B> {
    pub fn new(api_version: &'static str, kind: &'static str, key: &Key, body: B) -> Self {
        let metadata = ObjectMeta {
            name: Some(key.name.to_string()),
            namespace: (!key.is_cluster()).then(|| key.namespace.to_string()),
            ..ObjectMeta::default()
        };
        Self {
            api_version,
            kind,
            metadata,
            body,
        }
    }
}
