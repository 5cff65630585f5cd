//! Obeys `Retry-After`: until the time is up, nothing more is sent to the path that asked for it.

use std::time::Duration;

use http::{Request, Response, StatusCode, header::RETRY_AFTER};
use kube::{Client, client::Body};
use moka::sync::Cache;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

/// So that one reply of a broken proxy cannot silence us for a day.
const LONGEST_HOLD: Duration = Duration::from_secs(60);
const MAX_HOLDS: u64 = 16_384;

/// A request waits and is sent again for at most `patience`. Past that it is refused at once, which
/// a watch needs: while it waited, its kind would pass for current.
pub fn obeying<F>(
    patience: Duration,
    send: impl Fn(Request<Body>) -> F + Clone + Send + Sync + 'static,
) -> Client
where
    F: Future<Output = kube::Result<Response<Body>>> + Send + 'static,
{
    let holds = Cache::builder()
        .max_capacity(MAX_HOLDS)
        .time_to_live(LONGEST_HOLD)
        .build();
    let service = tower::service_fn(move |request| {
        exchange(
            request,
            Instant::now() + patience,
            holds.clone(),
            send.clone(),
        )
    });
    Client::new(service, "default")
}

async fn exchange<F: Future<Output = kube::Result<Response<Body>>>>(
    request: Request<Body>,
    last_start: Instant,
    holds: Cache<String, Instant>,
    send: impl Fn(Request<Body>) -> F,
) -> kube::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body = body.collect_bytes().await?;
    let path = head.uri.path();
    loop {
        match holds.get(path).filter(|until| *until > Instant::now()) {
            Some(until) if until > last_start => return Ok(still_held(until - Instant::now())),
            Some(until) => sleep_until(until).await,
            None => {}
        }
        let reply = send(Request::from_parts(head.clone(), body.clone().into())).await?;
        let Some(until) = wait_asked_for(&reply).map(|wait| Instant::now() + wait) else {
            return Ok(reply);
        };
        holds.insert(path.into(), until);
        if until > last_start {
            return Ok(reply);
        }
    }
}

fn wait_asked_for(reply: &Response<Body>) -> Option<Duration> {
    let status = reply.status();
    let header = reply.headers().get(RETRY_AFTER);
    let header =
        header.filter(|_| status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error())?;
    let seconds: u64 = header.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.max(1)).min(LONGEST_HOLD))
}

/// What the server would say, if it were asked.
fn still_held(left: Duration) -> Response<Body> {
    let seconds = left.as_secs() + 1;
    let status = json!({
        "status": "Failure",
        "code": 429,
        "reason": "TooManyRequests",
        "message": format!("the server asked us to wait, for another {seconds} s"),
        "details": {"retryAfterSeconds": seconds},
    });
    let mut reply = Response::new(status.to_string().into_bytes().into());
    *reply.status_mut() = StatusCode::TOO_MANY_REQUESTS;
    reply
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;

    use super::*;

    /// A client of a server that refuses `/busy`, and the seconds at which that was asked for.
    fn refused(retry_after: &'static str, patience: u64) -> (Client, Arc<Mutex<Vec<u64>>>) {
        let (start, asked) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
        let seen = asked.clone();
        let client = obeying(Duration::from_secs(patience), move |request| {
            let mut reply = Response::builder();
            if request.uri() == "/busy" {
                seen.lock().push(start.elapsed().as_secs());
                reply = reply.status(429).header(RETRY_AFTER, retry_after);
            }
            std::future::ready(Ok(reply.body(Body::empty()).unwrap()))
        });
        (client, asked)
    }

    async fn get(client: &Client, path: &str) -> u16 {
        let request = Request::get(path).body(Body::empty()).unwrap();
        client.send(request).await.unwrap().status().as_u16()
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_is_sent_again_for_as_long_as_patience_lasts() {
        let (client, asked) = refused("3", 8);
        assert_eq!(get(&client, "/busy").await, 429);
        assert_eq!(*asked.lock(), [0, 3, 6]);
    }

    #[tokio::test(start_paused = true)]
    async fn with_no_patience_a_held_path_is_refused_at_once_and_others_are_not() {
        let (client, asked) = refused("3", 0);
        let start = Instant::now();
        let mut codes = Vec::new();
        for path in ["/busy", "/busy?watch=true", "/other"] {
            codes.push(get(&client, path).await);
        }
        assert_eq!(
            (codes, start.elapsed()),
            (vec![429, 429, 200], Duration::ZERO)
        );
        assert_eq!(*asked.lock(), [0]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_is_at_least_a_second_and_at_most_a_minute() {
        for (retry_after, patience, times) in [("0", 2, [0, 1, 2]), ("86400", 120, [0, 60, 120])] {
            let (client, asked) = refused(retry_after, patience);
            get(&client, "/busy").await;
            assert_eq!(*asked.lock(), times);
        }
    }
}
