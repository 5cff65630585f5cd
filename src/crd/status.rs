//! What the statuses of our kinds share: conditions, caps, and a memory of what is published.

use anyhow::Result;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde::Serialize;
use serde_json::Value;

use crate::base::{
    Gap, Gaps, Key, Name, Read, Truth, field,
    json::digest,
    text::{clip, join},
};

pub const READY: &str = "Ready";
const MAX_MESSAGE_BYTES: usize = 1000;
const MAX_LIST_ITEMS: usize = 200;
const MAX_LIST_BYTES: usize = 48 * 1024;

/// A condition that is `True` or `False`. Its time and generation are filled in when it is written.
pub fn condition(kind: &str, holds: bool, reason: &str, message: &str) -> Condition {
    Condition {
        status: if holds { "True" } else { "False" }.into(),
        ..unknown(kind, reason, message)
    }
}

/// A condition that is `Unknown`.
pub fn unknown(kind: &str, reason: &str, message: &str) -> Condition {
    Condition {
        type_: kind.into(),
        status: "Unknown".into(),
        reason: reason.into(),
        message: clip(message, MAX_MESSAGE_BYTES),
        observed_generation: None,
        last_transition_time: Time(Timestamp::UNIX_EPOCH),
    }
}

/// `Ready`, which is false when an input could not be read.
pub fn ready(gaps: &Gaps) -> Condition {
    if gaps.is_empty() {
        condition(READY, true, "Current", "computed from current inputs")
    } else {
        condition(READY, false, "InputsIncomplete", &join(gaps, "; "))
    }
}

pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}

/// The new condition of this type, if it is news. Starting out true is none.
pub fn changed_condition<'a>(
    published: &Published,
    conditions: &'a [Condition],
    kind: &str,
) -> Option<&'a Condition> {
    let before = published
        .condition(kind)
        .map_or(Some(true), |old| old.holds);
    find(conditions, kind).filter(|new| truth_of(new).known() != before)
}

pub fn truth_of(condition: &Condition) -> Truth {
    match condition.status.as_str() {
        "True" => Truth::Yes,
        "False" => Truth::No,
        _ => Truth::Unknown(Gap::new(&condition.message)),
    }
}

/// Cuts a list by count and by size, since one entry can be large. Returns whether it was cut.
pub fn cap<T: Serialize>(list: &mut Vec<T>) -> bool {
    let mut bytes = 0;
    let fits = |item: &&T| {
        bytes += serde_json::to_vec(item).map_or(0, |json| json.len());
        bytes <= MAX_LIST_BYTES
    };
    let kept = list.iter().take(MAX_LIST_ITEMS).take_while(fits).count();
    list.drain(kept..).count() > 0
}

/// The status of one of our kinds.
pub trait Status: Serialize + Sized {
    /// The observed generation and the conditions, for the writer to stamp.
    fn stamps(&mut self) -> (&mut Option<i64>, &mut Vec<Condition>);

    /// Ever smaller forms, for an object whose spec leaves too little room in etcd.
    fn abridgements(&self) -> Vec<Self> {
        Vec::new()
    }
}

/// What is on the server for one of our objects, without the bulk of its status.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Published {
    pub uid: Name,
    pub resource_version: Name,
    pub generation: i64,
    digest: u64,
    conditions: Box<[Shown]>,
}

/// A published condition, without its reason and message.
#[derive(Clone, Debug, PartialEq)]
struct Shown {
    kind: Name,
    holds: Option<bool>,
    since: Time,
}

impl From<Condition> for Shown {
    fn from(condition: Condition) -> Self {
        Self {
            holds: truth_of(&condition).known(),
            kind: condition.type_.into(),
            since: condition.last_transition_time,
        }
    }
}

impl Published {
    fn condition(&self, kind: &str) -> Option<&Shown> {
        self.conditions.iter().find(|shown| shown.kind == kind)
    }

    pub fn has(&self, kind: &str) -> bool {
        self.condition(kind).is_some()
    }

    pub fn is_true(&self, kind: &str) -> bool {
        self.condition(kind)
            .is_some_and(|shown| shown.holds == Some(true))
    }

    pub fn stamp(&self, status: &mut impl Status, now: Timestamp) {
        let (observed_generation, conditions) = status.stamps();
        *observed_generation = Some(self.generation);
        for new in conditions {
            self.stamp_condition(new, now);
        }
    }

    /// A condition that did not change keeps its time.
    pub fn stamp_condition(&self, new: &mut Condition, now: Timestamp) {
        let unchanged = self
            .condition(&new.type_)
            .filter(|old| old.holds == truth_of(new).known());
        new.last_transition_time = unchanged.map_or(Time(now), |old| old.since.clone());
        new.observed_generation = Some(self.generation);
    }

    /// Whether this stamped status is the one that is published.
    pub fn shows(&self, status: &impl Status) -> bool {
        serde_json::to_value(status).is_ok_and(|status| digest(&status) == self.digest)
    }
}

impl Read for Published {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        // A status that somebody mangled is simply overwritten.
        let conditions: Vec<Condition> = field(object, "status.conditions").unwrap_or_default();
        Ok(Self {
            uid: field(object, "metadata.uid")?,
            resource_version: field(object, "metadata.resourceVersion")?,
            generation: field(object, "metadata.generation")?,
            digest: digest(&object["status"]),
            conditions: conditions.into_iter().map(Shown::from).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_capped_by_count_and_by_size() {
        let mut few = vec![1; 200];
        let mut many = vec![1; 201];
        let mut large = vec!["x".repeat(20_000); 3];
        assert_eq!(
            [cap(&mut few), cap(&mut many), cap(&mut large)],
            [false, true, true]
        );
        assert_eq!([few.len(), many.len(), large.len()], [200, 200, 2]);
    }
}
