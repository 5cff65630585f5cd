//! Errors as the API server reports them: a `Status` object, in the format that the client accepts.

use http::{HeaderMap, HeaderValue, StatusCode, header};
use serde::Serialize;
use serde_json::{Map, Value};

use super::{JSON, Response, protobuf, respond};
use crate::{access, base::text::clip};

#[derive(Clone, Copy, Debug, PartialEq)]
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
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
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
    pub message: String,
}

impl Refusal {
    pub fn new(code: StatusCode, message: impl ToString) -> Self {
        Self {
            code,
            message: clip(&message.to_string(), 2000),
        }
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
            response
                .headers_mut()
                .insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

/// Kubernetes' name for the code, which clients branch on. Mostly it is HTTP's name without the
/// spaces.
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

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    fn accepted(accept: &'static str) -> Option<Format> {
        let mut headers = HeaderMap::new();
        headers.insert(header::ACCEPT, HeaderValue::from_static(accept));
        Format::accepted_by(&headers)
    }

    async fn body(response: Response) -> Vec<u8> {
        response
            .into_body()
            .collect()
            .await
            .unwrap()
            .to_bytes()
            .into()
    }

    #[test]
    fn the_first_known_media_type_is_chosen() {
        let accept = "text/html, application/vnd.kubernetes.protobuf;q=0.9, application/json";
        assert_eq!(accepted(accept), Some(Format::Protobuf));
        assert_eq!(accepted("text/html, */*"), Some(Format::Json));
        assert_eq!(accepted("text/html"), None);
    }

    #[test]
    fn a_missing_header_means_json() {
        assert_eq!(Format::accepted_by(&HeaderMap::new()), Some(Format::Json));
        assert_eq!(Format::of_body(&HeaderMap::new()), Some(Format::Json));
    }

    #[tokio::test]
    async fn a_refusal_is_a_status_in_json_by_default() {
        let response = Refusal::bad_request("no").respond(None);
        assert_eq!(response.status(), StatusCode::BAD_REQUEST);
        assert_eq!(response.headers()[header::CONTENT_TYPE], JSON);
        let expected = concat!(
            r#"{"apiVersion":"v1","code":400,"kind":"Status","message":"no","#,
            r#""metadata":{},"reason":"BadRequest","status":"Failure"}"#,
        );
        assert_eq!(String::from_utf8(body(response).await).unwrap(), expected);
    }

    #[tokio::test]
    async fn a_protobuf_client_is_refused_in_protobuf() {
        let response = Refusal::bad_request("no").respond(Some(Format::Protobuf));
        assert_eq!(
            response.headers()[header::CONTENT_TYPE],
            protobuf::MEDIA_TYPE
        );
        let expected = protobuf::failure(400, "BadRequest".into(), "no".into());
        assert_eq!(body(response).await, expected);
    }

    #[test]
    fn reasons_have_the_names_that_kubernetes_gives_them() {
        assert_eq!(reason(StatusCode::UNPROCESSABLE_ENTITY), "Invalid");
        assert_eq!(
            reason(StatusCode::PAYLOAD_TOO_LARGE),
            "RequestEntityTooLarge"
        );
        assert_eq!(reason(StatusCode::REQUEST_TIMEOUT), "Timeout");
        assert_eq!(reason(StatusCode::INTERNAL_SERVER_ERROR), "InternalError");
        assert_eq!(reason(StatusCode::TOO_MANY_REQUESTS), "TooManyRequests");
    }

    #[test]
    fn only_an_overload_says_when_to_retry() {
        let overloaded = Refusal::from(access::Error::Overloaded).respond(None);
        assert_eq!(overloaded.status(), StatusCode::TOO_MANY_REQUESTS);
        assert_eq!(overloaded.headers()[header::RETRY_AFTER], "1");
        let other = Refusal::bad_request("no").respond(None);
        assert!(!other.headers().contains_key(header::RETRY_AFTER));
    }
}
