//! Kubernetes Events, sent in the background at a modest rate so that they never slow a status
//! down.

use std::{convert::Infallible, time::Duration};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Client,
    runtime::events::{Event, EventType, Recorder},
};
use prometheus::IntCounter;
use tokio::{sync::mpsc, time::timeout};
use tracing::{debug, info};

use super::{Priority, Work};
use crate::{
    base::{
        Truth,
        rate::RateLimiter,
        text::{clip, escape_controls},
    },
    crd::{
        API_VERSION,
        status::{Condition, Published, truth_of},
    },
    kube_io::Failure,
};

const QUEUE_LENGTH: usize = 10_000;
const PER_SECOND: u32 = 40;
const MAX_NOTE_BYTES: usize = 1000;
const DEADLINE: Duration = Duration::from_secs(5);

pub struct Events {
    /// By priority, so that a mesh-wide change does not bury a denial.
    queues: [mpsc::Sender<Box<(Event, ObjectReference)>>; 2],
    dropped: IntCounter,
}

/// Each event gets a recorder of its own, since one merges events by reason and would lose the
/// later note.
pub async fn publish(
    client: &Client,
    event: &Event,
    about: &ObjectReference,
) -> anyhow::Result<()> {
    Ok(timeout(
        DEADLINE,
        Recorder::new(client.clone(), "inforce".into()).publish(event, about),
    )
    .await?
    .map_err(Failure::from)?)
}

pub fn event(level: EventType, reason: &str, note: &str) -> Event {
    Event {
        type_: level,
        reason: reason.into(),
        note: Some(clip(&escape_controls(note), MAX_NOTE_BYTES)),
        action: "Evaluate".into(),
        secondary: None,
    }
}

/// The event for an Executor's new `Authorized`.
pub fn authorization(authorized: &Condition) -> Event {
    let (level, reason) = match truth_of(authorized) {
        Truth::Yes => (EventType::Normal, "Authorized"),
        Truth::No => (EventType::Warning, "Denied"),
        Truth::Unknown(_) => (EventType::Warning, "AuthorizationUnknown"),
    };
    event(level, reason, &authorized.message)
}

impl Events {
    /// The queue, and the task that empties it.
    pub fn new(client: Client, dropped: IntCounter) -> (Self, impl Future<Output = Infallible>) {
        let (routine, mut routine_events) = mpsc::channel(QUEUE_LENGTH);
        let (urgent, mut urgent_events) = mpsc::channel(QUEUE_LENGTH);
        let events = Self {
            queues: [routine, urgent],
            dropped: dropped.clone(),
        };
        let sender = async move {
            let limiter = RateLimiter::new(PER_SECOND, PER_SECOND);
            loop {
                let (event, about) = *tokio::select! {
                    biased;
                    Some(next) = urgent_events.recv() => next,
                    Some(next) = routine_events.recv() => next,
                    else => std::future::pending().await,
                };
                limiter.wait().await;
                if let Err(error) = publish(&client, &event, &about).await {
                    dropped.inc();
                    debug!(error = error.to_string(), "could not send an event");
                }
            }
        };
        (events, sender)
    }

    pub fn send(&self, priority: Priority, work: &Work, published: &Published, event: Event) {
        info!(
            object = work.object().to_string(),
            reason = event.reason,
            note = event.note,
            "transition"
        );
        let key = work.key();
        let about = ObjectReference {
            api_version: Some(API_VERSION.into()),
            kind: Some(work.kind().name().into()),
            namespace: (!key.is_cluster()).then(|| key.namespace.to_string()),
            name: Some(key.name.to_string()),
            uid: Some(published.uid.to_string()),
            ..ObjectReference::default()
        };
        if self.queues[priority as usize]
            .try_send(Box::new((event, about)))
            .is_err()
        {
            self.dropped.inc();
        }
    }
}
