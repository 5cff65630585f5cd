//! The protobuf messages that a review uses, with upstream's field numbers and only the fields that
//! we need.

use std::collections::BTreeMap;

use prost::Message;
use serde::{Deserialize, Serialize};

/// Upstream's `runtime.Unknown`, which wraps every object.
#[derive(Message)]
pub struct Envelope {
    #[prost(message, tag = "1")]
    pub type_meta: Option<TypeMeta>,
    #[prost(bytes, tag = "2")]
    pub raw: Vec<u8>,
}

#[derive(Message)]
pub struct TypeMeta {
    #[prost(string, tag = "1")]
    pub api_version: String,
    #[prost(string, tag = "2")]
    pub kind: String,
}

#[derive(Message)]
pub struct ObjectMeta {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub generate_name: String,
}

/// A SubjectAccessReview or a SelfSubjectAccessReview, which share their field numbers.
#[derive(Message)]
pub struct Review {
    #[prost(message, tag = "1")]
    pub metadata: Option<ObjectMeta>,
    #[prost(message, tag = "2")]
    pub spec: Option<Spec>,
    #[prost(message, tag = "3")]
    pub status: Option<ReviewStatus>,
}

#[derive(Message)]
pub struct Spec {
    #[prost(message, tag = "1")]
    pub resource_attributes: Option<ResourceAttributes>,
    #[prost(message, tag = "2")]
    pub non_resource_attributes: Option<NonResourceAttributes>,
    #[prost(string, tag = "3")]
    pub user: String,
    #[prost(string, repeated, tag = "4")]
    pub groups: Vec<String>,
    #[prost(btree_map = "string, message", tag = "5")]
    pub extra: BTreeMap<String, ExtraValue>,
    #[prost(string, tag = "6")]
    pub uid: String,
}

#[derive(PartialEq, Message)]
pub struct ExtraValue {
    #[prost(string, repeated, tag = "1")]
    pub items: Vec<String>,
}

#[derive(Message)]
pub struct ResourceAttributes {
    #[prost(string, tag = "1")]
    pub namespace: String,
    #[prost(string, tag = "2")]
    pub verb: String,
    #[prost(string, tag = "3")]
    pub group: String,
    #[prost(string, tag = "4")]
    pub version: String,
    #[prost(string, tag = "5")]
    pub resource: String,
    #[prost(string, tag = "6")]
    pub subresource: String,
    #[prost(string, tag = "7")]
    pub name: String,
    #[prost(message, tag = "8")]
    pub field_selector: Option<Selector>,
    #[prost(message, tag = "9")]
    pub label_selector: Option<Selector>,
}

#[derive(Message)]
pub struct NonResourceAttributes {
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(string, tag = "2")]
    pub verb: String,
}

/// A field or label selector. The rest of the server keeps one as JSON, so it has that form too.
#[derive(Message, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    #[prost(string, tag = "1")]
    pub raw_selector: String,
    #[prost(message, repeated, tag = "2")]
    pub requirements: Vec<Requirement>,
}

#[derive(Message, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirement {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub operator: String,
    #[prost(string, repeated, tag = "3")]
    pub values: Vec<String>,
}

#[derive(Message)]
pub struct ReviewStatus {
    #[prost(bool, tag = "1")]
    pub allowed: bool,
    #[prost(string, tag = "2")]
    pub reason: String,
    #[prost(string, tag = "3")]
    pub evaluation_error: String,
    #[prost(bool, tag = "4")]
    pub denied: bool,
}

/// The `Status` object that reports a failed request.
#[derive(Message)]
pub struct Status {
    #[prost(string, tag = "2")]
    pub status: String,
    #[prost(string, tag = "3")]
    pub message: String,
    #[prost(string, tag = "4")]
    pub reason: String,
    #[prost(int32, tag = "6")]
    pub code: i32,
}
