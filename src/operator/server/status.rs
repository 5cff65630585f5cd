//! Errors as the API server reports them: a `Status` object, in the format that the client accepts.

use http::{HeaderMap, HeaderValue, StatusCode, header};
use serde::Serialize;
use serde_json::{Map, Value};

use super::{JSON, Response, protobuf, respond};
use crate::{access, base::text::clip};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Protobuf,
}

impl Format {
    fn of(media_type: &str) -> Option<Self> {
        match media_type.split(';').next().unwrap_or_default().trim() {
            "" | JSON | "*/*" | "application/*" => Some(Self::Json),
            protobuf::MEDIA_TYPE => Some(Self::Protobuf),
            _ => None,
        }
    }

    pub fn accepted_by(headers: &HeaderMap) -> Option<Self> {
        text(headers, header::ACCEPT).split(',').find_map(Self::of)
    }

    pub fn of_body(headers: &HeaderMap) -> Option<Self> {
        Self::of(text(headers, header::CONTENT_TYPE))
    }
}

pub fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// A failure in JSON.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    api_version: &'static str,
    code: u16,
    kind: &'static str,
    message: String,
    metadata: Map<String, Value>,
    reason: String,
    status: &'static str,
}

#[derive(Clone, Debug)]
pub struct Refusal {
    code: StatusCode,
    message: String,
}

impl Refusal {
    pub fn new(code: StatusCode, message: impl ToString) -> Self {
        Self { code, message: clip(&message.to_string(), 2000) }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// A client that accepts neither format gets JSON.
    pub fn respond(self, format: Option<Format>) -> Response {
        let Self { code, message } = self;
        let reason = reason(code);
        let mut response = match format {
            Some(Format::Protobuf) => {
                let body = protobuf::failure(code.as_u16(), reason, message);
                respond(code, protobuf::MEDIA_TYPE, body)
            }
            Some(Format::Json) | None => respond(code, JSON, json_failure(code, reason, message)),
        };
        if code == StatusCode::TOO_MANY_REQUESTS {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

/// Kubernetes' name for the code, which clients branch on. Mostly it is HTTP's name without the spaces.
fn reason(code: StatusCode) -> String {
    match code {
        StatusCode::UNPROCESSABLE_ENTITY => "Invalid".into(),
        StatusCode::PAYLOAD_TOO_LARGE => "RequestEntityTooLarge".into(),
        StatusCode::REQUEST_TIMEOUT => "Timeout".into(),
        StatusCode::INTERNAL_SERVER_ERROR => "InternalError".into(),
        _ => code.canonical_reason().unwrap_or_default().replace(' ', ""),
    }
}

fn json_failure(code: StatusCode, reason: String, message: String) -> Vec<u8> {
    let status = Status {
        api_version: "v1",
        code: code.as_u16(),
        kind: "Status",
        message,
        metadata: Map::new(),
        reason,
        status: "Failure",
    };
    // Strings and numbers always serialize.
    serde_json::to_vec(&status).unwrap_or_default()
}

impl From<access::Error> for Refusal {
    fn from(error: access::Error) -> Self {
        let code = match error {
            access::Error::Overloaded => StatusCode::TOO_MANY_REQUESTS,
            access::Error::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(code, error)
    }
}
