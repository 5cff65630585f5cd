//! The node ports that a Service asks for. A dry run checks only that none is taken today.

use std::ops::RangeInclusive;

use serde_json::Value;

use super::{Outcome, judge::Versions, outcome::Cause, world::World};
use crate::base::{
    Gap, Key,
    json::{group_and_kind, items},
};

const DEFAULT_RANGE: RangeInclusive<i64> = 30000..=32767;

pub fn of(object: &Value) -> Vec<i64> {
    if group_and_kind(object) != ("", "Service") {
        return Vec::new();
    }
    let ports = items(&object["spec"]["ports"]).iter();
    ports.filter_map(|own| own["nodePort"].as_i64()).collect()
}

impl World<'_> {
    pub(super) fn check_node_ports(
        &self,
        key: &Key,
        versions: &Versions<'_>,
        outcome: &mut Outcome,
    ) {
        if self.is_dry_run {
            return;
        }
        let held = versions.old.as_ref().map(of).unwrap_or_default();
        for port in of(&versions.new)
            .into_iter()
            .filter(|own| !held.contains(own))
        {
            if let Some(other) = self.node_ports.get(&port).filter(|own| *own != key) {
                outcome.refuse(
                    Cause::State,
                    format!("the node port {port} is taken by Service {other}"),
                );
            } else if !DEFAULT_RANGE.contains(&port) {
                outcome.unknown.push(Gap::new(format_args!(
                    "the node port {port} is refused unless the server's range is wider than the usual 30000-32767"
                )));
            } else if !self.apply.has_dry_runs() {
                outcome
                    .assumed
                    .push(format!("the node port {port} is taken to be free"));
            }
        }
    }
}
