//! Reviews in Kubernetes' protobuf encoding, which kubectl and client-go send by default.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::reviews;
use crate::access::wire::{self, text};

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";

/// Declares messages by field number. Both review kinds share theirs.
macro_rules! messages {
    ($($(#[$attribute:meta])* $name:ident { $($field:ident: $type:ty = ($($encoding:tt)*),)* })*) => {$(
        #[derive(Clone, PartialEq, Message)]
        $(#[$attribute])*
        struct $name { $(#[prost($($encoding)*)] $field: $type,)* }
    )*};
}

messages! {
    Envelope { kind: Option<Pair> = (message, tag = "1"), raw: Vec<u8> = (bytes, tag = "2"), }
    Pair { first: String = (string, tag = "1"), second: String = (string, tag = "2"), }
    Review { metadata: Option<Pair> = (message, tag = "1"), spec: Option<Spec> = (message, tag = "2"), status: Option<Decision> = (message, tag = "3"), }
    Spec {
        resource: Option<Attributes> = (message, tag = "1"),
        path_and_verb: Option<Pair> = (message, tag = "2"),
        user: String = (string, tag = "3"),
        groups: Vec<String> = (string, repeated, tag = "4"),
        extra: BTreeMap<String, Values> = (btree_map = "string, message", tag = "5"),
        uid: String = (string, tag = "6"),
    }
    Values { items: Vec<String> = (string, repeated, tag = "1"), }
    Attributes {
        namespace: String = (string, tag = "1"),
        verb: String = (string, tag = "2"),
        group: String = (string, tag = "3"),
        version: String = (string, tag = "4"),
        resource: String = (string, tag = "5"),
        subresource: String = (string, tag = "6"),
        name: String = (string, tag = "7"),
        field_selector: Option<Selector> = (message, tag = "8"),
        label_selector: Option<Selector> = (message, tag = "9"),
    }
    #[derive(Serialize, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    Selector { raw_selector: String = (string, tag = "1"), requirements: Vec<Requirement> = (message, repeated, tag = "2"), }
    #[derive(Serialize, Deserialize)]
    #[serde(default)]
    Requirement { key: String = (string, tag = "1"), operator: String = (string, tag = "2"), values: Vec<String> = (string, repeated, tag = "3"), }
    Decision {
        allowed: bool = (bool, tag = "1"),
        reason: String = (string, tag = "2"),
        evaluation_error: String = (string, tag = "3"),
        denied: bool = (bool, tag = "4"),
    }
    Failure {
        status: String = (string, tag = "2"),
        message: String = (string, tag = "3"),
        reason: String = (string, tag = "4"),
        code: i32 = (int32, tag = "6"),
    }
}

fn seal(api_version: &str, kind: &str, message: &impl Message) -> Vec<u8> {
    let envelope =
        Envelope { kind: Some(Pair { first: api_version.into(), second: kind.into() }), raw: message.encode_to_vec() };
    [MAGIC, &envelope.encode_to_vec()].concat()
}

pub fn review(body: &[u8]) -> Result<reviews::Review<'static>> {
    let envelope = Envelope::decode(
        body.strip_prefix(MAGIC).context("the body does not start with the Kubernetes protobuf prefix")?,
    )?;
    let (Pair { first: api_version, second: kind }, review) =
        (envelope.kind.unwrap_or_default(), Review::decode(&envelope.raw[..])?);
    let spec = review.spec.unwrap_or_default();
    let spec = wire::Spec {
        resource_attributes: spec.resource.map(|attributes| wire::ResourceAttributes {
            namespace: text(&attributes.namespace),
            verb: text(&attributes.verb),
            group: text(&attributes.group),
            version: text(&attributes.version),
            resource: text(&attributes.resource),
            subresource: text(&attributes.subresource),
            name: text(&attributes.name),
            field_selector: attributes.field_selector.map(|selector| json!(selector)),
            label_selector: attributes.label_selector.map(|selector| json!(selector)),
        }),
        non_resource_attributes: spec
            .path_and_verb
            .map(|attributes| wire::PathAttributes { path: text(&attributes.first), verb: text(&attributes.second) }),
        user: text(&spec.user),
        groups: Some(spec.groups.into_iter().map(Into::into).collect()),
        extra: Some(spec.extra.into_iter().map(|(key, values)| (key, values.items)).collect()),
        uid: text(&spec.uid),
    };
    let metadata = json!({"name": review.metadata.unwrap_or_default().first});
    Ok(reviews::Review { api_version: Some(api_version.into()), kind: Some(kind.into()), metadata, spec: Some(spec) })
}

pub fn reply(api_version: &str, kind: &str, spec: wire::Spec, status: wire::Status) -> Vec<u8> {
    let own = |text: Option<crate::base::Name>| text.map(String::from).unwrap_or_default();
    let selector = |json: Option<serde_json::Value>| serde_json::from_value(json?).ok();
    let spec = Spec {
        resource: spec.resource_attributes.map(|attributes| Attributes {
            namespace: own(attributes.namespace),
            verb: own(attributes.verb),
            group: own(attributes.group),
            version: own(attributes.version),
            resource: own(attributes.resource),
            subresource: own(attributes.subresource),
            name: own(attributes.name),
            field_selector: selector(attributes.field_selector),
            label_selector: selector(attributes.label_selector),
        }),
        path_and_verb: spec
            .non_resource_attributes
            .map(|attributes| Pair { first: own(attributes.path), second: own(attributes.verb) }),
        user: own(spec.user),
        groups: spec.groups.into_iter().flatten().map(String::from).collect(),
        extra: spec.extra.into_iter().flatten().map(|(key, items)| (key, Values { items })).collect(),
        uid: own(spec.uid),
    };
    let wire::Status { allowed, denied, reason, evaluation_error } = status;
    let status = Decision { allowed, denied, reason: reason.into(), evaluation_error: evaluation_error.into() };
    seal(api_version, kind, &Review { metadata: None, spec: Some(spec), status: Some(status) })
}

pub fn failure(code: u16, reason: String, message: String) -> Vec<u8> {
    seal("v1", "Status", &Failure { status: "Failure".into(), message, reason, code: code.into() })
}
