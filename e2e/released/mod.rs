//! What version 0.1.0 released. These tests allow additions and refuse losses.
//!
//! `recorded/` holds what that version gave for `inputs/`. Neither is ever regenerated: a failure
//! here means that somebody's script, dashboard or stored object would break.

mod chart;
mod commands;
mod compare;
mod crds;
mod flags;
mod library;
mod schema;
mod served;
mod stored;
mod upgrade;

use serde_json::Value;

use crate::support::ROOT;

const INPUTS: &str = "e2e/released/inputs";

fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap()
}

fn recorded(name: &str) -> Value {
    serde_json::from_str(&read(&format!("e2e/released/recorded/{name}.json"))).unwrap()
}

fn from_yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

#[track_caller]
fn assert_none(losses: &[String]) {
    assert!(
        losses.is_empty(),
        "lost since the release:\n{}",
        losses.join("\n")
    );
}
