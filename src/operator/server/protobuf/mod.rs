//! Reviews in Kubernetes' protobuf encoding, which kubectl and client-go send by default.
//!
//! See <https://kubernetes.io/docs/reference/using-api/api-concepts/#protobuf-encoding>.

mod messages;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result};
use prost::Message;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::messages::{
    Envelope, ExtraValue, NonResourceAttributes, ResourceAttributes, Review, ReviewStatus, Spec,
    Status, TypeMeta,
};
use super::reviews;
use crate::{
    access::wire::{self, text},
    base::Name,
};

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";

pub fn review(body: &[u8]) -> Result<reviews::Review<'static>> {
    let envelope = open_envelope(body)?;
    let TypeMeta { api_version, kind } = envelope.type_meta.unwrap_or_default();
    let review = Review::decode(envelope.raw.as_slice())?;
    Ok(reviews::Review {
        api_version: Some(api_version.into()),
        kind: Some(kind.into()),
        metadata: json!({"name": review.metadata.unwrap_or_default().name}),
        spec: Some(decode_spec(review.spec.unwrap_or_default())),
    })
}

pub fn reply(api_version: &str, kind: &str, spec: wire::Spec, status: wire::Status) -> Vec<u8> {
    let status = ReviewStatus {
        allowed: status.allowed,
        denied: status.denied,
        reason: status.reason.into(),
        evaluation_error: status.evaluation_error.into(),
    };
    let review = Review {
        metadata: None,
        spec: Some(encode_spec(spec)),
        status: Some(status),
    };
    in_envelope(api_version, kind, &review)
}

pub fn failure(code: u16, reason: String, message: String) -> Vec<u8> {
    let status = Status {
        status: "Failure".into(),
        message,
        reason,
        code: code.into(),
    };
    in_envelope("v1", "Status", &status)
}

fn open_envelope(body: &[u8]) -> Result<Envelope> {
    let encoded = body
        .strip_prefix(MAGIC)
        .context("the body does not start with the Kubernetes protobuf prefix")?;
    Ok(Envelope::decode(encoded)?)
}

fn in_envelope(api_version: &str, kind: &str, message: &impl Message) -> Vec<u8> {
    let envelope = Envelope {
        type_meta: Some(TypeMeta {
            api_version: api_version.into(),
            kind: kind.into(),
        }),
        raw: message.encode_to_vec(),
    };
    [MAGIC, &envelope.encode_to_vec()].concat()
}

fn decode_spec(spec: Spec) -> wire::Spec {
    let extra = spec
        .extra
        .into_iter()
        .map(|(key, values)| (key, values.items));
    wire::Spec {
        resource_attributes: spec.resource_attributes.map(decode_resource),
        non_resource_attributes: spec.non_resource_attributes.map(decode_path),
        user: text(&spec.user),
        groups: Some(spec.groups.into_iter().map(Name::from).collect()),
        extra: Some(extra.collect()),
        uid: text(&spec.uid),
    }
}

fn decode_resource(attributes: ResourceAttributes) -> wire::ResourceAttributes {
    wire::ResourceAttributes {
        namespace: text(&attributes.namespace),
        verb: text(&attributes.verb),
        group: text(&attributes.group),
        version: text(&attributes.version),
        resource: text(&attributes.resource),
        subresource: text(&attributes.subresource),
        name: text(&attributes.name),
        field_selector: attributes.field_selector.map(|selector| json!(selector)),
        label_selector: attributes.label_selector.map(|selector| json!(selector)),
    }
}

fn decode_path(attributes: NonResourceAttributes) -> wire::PathAttributes {
    wire::PathAttributes {
        path: text(&attributes.path),
        verb: text(&attributes.verb),
    }
}

fn encode_spec(spec: wire::Spec) -> Spec {
    let extra = spec.extra.into_iter().flatten();
    Spec {
        resource_attributes: spec.resource_attributes.map(encode_resource),
        non_resource_attributes: spec.non_resource_attributes.map(encode_path),
        user: or_empty(spec.user),
        groups: spec
            .groups
            .into_iter()
            .flatten()
            .map(String::from)
            .collect(),
        extra: extra
            .map(|(key, items)| (key, ExtraValue { items }))
            .collect(),
        uid: or_empty(spec.uid),
    }
}

fn encode_resource(attributes: wire::ResourceAttributes) -> ResourceAttributes {
    ResourceAttributes {
        namespace: or_empty(attributes.namespace),
        verb: or_empty(attributes.verb),
        group: or_empty(attributes.group),
        version: or_empty(attributes.version),
        resource: or_empty(attributes.resource),
        subresource: or_empty(attributes.subresource),
        name: or_empty(attributes.name),
        field_selector: attributes.field_selector.and_then(encode_selector),
        label_selector: attributes.label_selector.and_then(encode_selector),
    }
}

fn encode_selector<T: DeserializeOwned>(json: Value) -> Option<T> {
    serde_json::from_value(json).ok()
}

fn encode_path(attributes: wire::PathAttributes) -> NonResourceAttributes {
    NonResourceAttributes {
        path: or_empty(attributes.path),
        verb: or_empty(attributes.verb),
    }
}

fn or_empty(text: Option<Name>) -> String {
    text.map(String::from).unwrap_or_default()
}
