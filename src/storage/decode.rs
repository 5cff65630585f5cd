//! An object once it has been through the server's Go types: less its empty values, with its
//! defaults, and with each quantity in one spelling.

use serde_json::{Map, Value};

use super::{Typing, defaults};
use crate::{quantity, schema::Shape};

/// Go tells an empty string from none only in these fields, which are pointers.
const KEPT_WHEN_EMPTY: [&str; 12] = [
    "ContainerRestartRule.action",
    "EndpointPort.name",
    "GRPCAction.service",
    "HostPathVolumeSource.type",
    "IngressSpec.ingressClassName",
    "PersistentVolumeClaimSpec.storageClassName",
    "PersistentVolumeClaimSpec.volumeAttributesClassName",
    "PodDNSConfigOption.value",
    "PodSpec.runtimeClassName",
    "ServicePort.appProtocol",
    "TypedLocalObjectReference.apiGroup",
    "TypedObjectReference.apiGroup",
];

/// Most flags and numbers are pointers. These are not, so `false` and `0` are dropped from them.
const DROPPED_WHEN_ZERO: [&str; 27] = [
    "chapAuthDiscovery",
    "chapAuthSession",
    "failureThreshold",
    "generation",
    "globalDefault",
    "healthCheckNodePort",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "initialDelaySeconds",
    "minReadySeconds",
    "nodePort",
    "number",
    "partition",
    "paused",
    "periodSeconds",
    "preserveUnknownFields",
    "publishNotReadyAddresses",
    "readOnly",
    "sslEnabled",
    "stdin",
    "stdinOnce",
    "successThreshold",
    "timeoutSeconds",
    "tty",
    "unschedulable",
];

/// Of those names, the ones that are pointers after all.
const KEPT_WHEN_ZERO: [&str; 2] = [
    "CSIVolumeSource.readOnly",
    "RollingUpdateStatefulSetStrategy.partition",
];

pub fn decode(mut object: Value, typing: Typing<'_>) -> Value {
    if let Typing::BuiltIn(shape) = typing {
        decode_value(&mut object, shape);
        return object;
    }
    if let (Some(metadata), Some(shape)) = (object.get_mut("metadata"), Shape::metadata()) {
        decode_value(metadata, shape);
    }
    if let Typing::Custom(definition) = typing {
        definition.fill_defaults(&mut object);
    }
    object
}

fn decode_value(value: &mut Value, shape: Shape<'_>) {
    if shape.is_quantity() {
        if let Some(text) = quantity::text_of(value).and_then(|text| quantity::canonical(&text)) {
            *value = text.into();
        }
        return;
    }
    match (&mut *value, shape.item()) {
        (Value::Array(items), Some(item)) => {
            items.iter_mut().for_each(|own| decode_value(own, item))
        }
        (Value::Object(fields), None) => {
            decode_fields(fields, shape);
            defaults::set(shape.name(), value);
        }
        _ => {}
    }
}

fn decode_fields(fields: &mut Map<String, Value>, shape: Shape<'_>) {
    fields.retain(|name, value| match shape.field(name) {
        Some(field) if shape.is_map() => !value.is_null() || !field.is_quantity(),
        Some(field) => !is_omitted(shape.name(), name, value, field),
        None => true,
    });
    // A field that is neither optional nor a pointer has Go's zero value for its default.
    for (name, field) in shape.fields() {
        if let Some(default) = field
            .default()
            .filter(|_| !DROPPED_WHEN_ZERO.contains(&name))
        {
            fields.entry(name).or_insert_with(|| default.clone());
        }
    }
    for (name, value) in fields {
        match shape.field(name) {
            // Only in a map, as a label with no value is.
            Some(_) if value.is_null() => *value = "".into(),
            Some(field) => decode_value(value, field),
            None => {}
        }
    }
}

fn is_omitted(parent: &str, name: &str, value: &Value, shape: Shape<'_>) -> bool {
    let is_among = |fields: &[&str]| {
        fields
            .iter()
            .any(|own| own.split_once('.') == Some((parent, name)))
    };
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty() && shape.is_map(),
        Value::String(text) => text.is_empty() && !is_among(&KEPT_WHEN_EMPTY),
        Value::Bool(_) | Value::Number(_) => {
            (*value == false || *value == 0)
                && DROPPED_WHEN_ZERO.contains(&name)
                && !is_among(&KEPT_WHEN_ZERO)
        }
    }
}
