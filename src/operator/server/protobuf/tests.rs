//! The expected bytes are built from field numbers, so a wrong tag in `messages` fails here.

use super::*;
use crate::rbac::Action;

const API_VERSION: &str = "authorization.k8s.io/v1";
const KIND: &str = "SubjectAccessReview";

/// A string or a message, short enough for its length to take one byte.
fn field(number: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    assert!(content.len() < 128);
    let mut bytes = vec![(number << 3) | 2, content.len() as u8];
    bytes.extend(content);
    bytes
}

fn message(number: u8, fields: &[Vec<u8>]) -> Vec<u8> {
    field(number, fields.concat())
}

fn envelope(api_version: &str, kind: &str, fields: &[Vec<u8>]) -> Vec<u8> {
    let type_meta = message(1, &[field(1, api_version), field(2, kind)]);
    [b"k8s\0".to_vec(), type_meta, message(2, fields)].concat()
}

fn read_spec(fields: &[Vec<u8>]) -> wire::Spec {
    let body = envelope(API_VERSION, KIND, &[message(2, fields)]);
    review(&body).unwrap().spec.unwrap()
}

fn resource_attributes() -> Vec<u8> {
    let fields = [
        field(1, "shop"),
        field(2, "get"),
        field(3, "apps"),
        field(4, "v1"),
        field(5, "deployments"),
        field(6, "scale"),
        field(7, "web"),
    ];
    message(1, &fields)
}

#[test]
fn a_review_keeps_its_type_and_name() {
    let body = envelope(API_VERSION, KIND, &[message(1, &[field(1, "mine")])]);
    let review = review(&body).unwrap();
    assert_eq!(review.api_version.as_deref(), Some(API_VERSION));
    assert_eq!(review.kind.as_deref(), Some(KIND));
    assert_eq!(review.metadata["name"], "mine");
}

#[test]
fn resource_attributes_are_read() {
    let expected = Action::resource("get", "apps", "deployments")
        .namespace("shop")
        .subresource("scale")
        .name("web");
    let expected = Action {
        version: "v1".into(),
        ..expected
    };
    assert_eq!(read_spec(&[resource_attributes()]).action(), Some(expected));
}

#[test]
fn a_path_is_read() {
    let spec = read_spec(&[message(2, &[field(1, "/metrics"), field(2, "get")])]);
    assert_eq!(spec.action(), Some(Action::path("get", "/metrics")));
}

#[test]
fn the_user_is_read() {
    let extra = message(5, &[field(1, "team"), message(2, &[field(1, "red")])]);
    let spec = read_spec(&[field(3, "jane"), field(4, "dev"), extra, field(6, "7")]);
    let expected =
        json!({"user": "jane", "groups": ["dev"], "extra": {"team": ["red"]}, "uid": "7"});
    assert_eq!(json!(spec), expected);
}

#[test]
fn selectors_take_their_json_form() {
    let by_field = message(8, &[field(1, "a=b")]);
    let requirement = message(2, &[field(1, "app"), field(2, "In"), field(3, "web")]);
    let spec = read_spec(&[message(1, &[by_field, message(9, &[requirement])])]);
    let attributes = &json!(spec)["resourceAttributes"];
    assert_eq!(attributes["fieldSelector"]["rawSelector"], "a=b");
    assert_eq!(
        attributes["labelSelector"]["requirements"],
        json!([{"key": "app", "operator": "In", "values": ["web"]}])
    );
}

#[test]
fn a_body_without_the_prefix_is_refused() {
    let body = envelope(API_VERSION, KIND, &[]);
    assert!(review(&body[MAGIC.len()..]).is_err());
}

#[test]
fn a_body_that_is_cut_short_is_refused() {
    let body = envelope(API_VERSION, KIND, &[message(2, &[resource_attributes()])]);
    assert!(review(&body[..body.len() - 1]).is_err());
}

#[test]
fn a_reply_repeats_the_spec_beside_the_status() {
    let spec = [resource_attributes(), field(3, "jane")];
    let status = wire::Status {
        allowed: true,
        denied: false,
        reason: "RBAC".into(),
        evaluation_error: "slow".into(),
    };
    let allowed = vec![1 << 3, 1];
    let expected = [
        message(2, &spec),
        message(3, &[allowed, field(2, "RBAC"), field(3, "slow")]),
    ];
    assert_eq!(
        reply(API_VERSION, KIND, read_spec(&spec), status),
        envelope(API_VERSION, KIND, &expected)
    );
}

#[test]
fn a_failure_is_a_status_object() {
    // 403 is 3 * 128 + 19, written low group first.
    let code = vec![6 << 3, 0x80 | 19, 3];
    let fields = [
        field(2, "Failure"),
        field(3, "no"),
        field(4, "Forbidden"),
        code,
    ];
    assert_eq!(
        failure(403, "Forbidden".into(), "no".into()),
        envelope("v1", "Status", &fields)
    );
}
