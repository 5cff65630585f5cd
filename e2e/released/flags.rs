//! Each command's flags and arguments, as its help states them.

use regex::Regex;
use serde_json::{Value, json};

use super::{assert_none, compare::losses, recorded};
use crate::support::*;

/// What follows a label in brackets, as in `[default: table]`.
fn annotation<'a>(entry: &'a str, label: &str) -> Option<&'a str> {
    let (_, rest) = entry.split_once(&format!("[{label}: "))?;
    rest.split(']').next()
}

fn sorted(list: Option<&str>) -> Vec<&str> {
    let mut items: Vec<&str> = list.into_iter().flat_map(|list| list.split(", ")).collect();
    items.sort_unstable();
    items
}

fn flags(subcommand: &str) -> Value {
    let help = run(&mut command(INFORCE, &format!("{subcommand} -h")), "").ok();
    let unwrapped = Regex::new(r"\n {8,}").unwrap().replace_all(&help, " ");
    let flag = Regex::new(
        r"^  (?:(?<short>-\w), |    )(?<long>--[\w-]+)(?<value> <[^>]+>(?<many>\.\.\.)?)?",
    )
    .unwrap();
    let mut flags = json!({});
    let mut arguments = 0;
    for entry in unwrapped.lines() {
        let mut facts = json!({
            "default": annotation(entry, "default"),
            "values": sorted(annotation(entry, "possible values")),
            "aliases": sorted(annotation(entry, "alias").or(annotation(entry, "aliases"))),
        });
        if let Some(parts) = flag.captures(entry) {
            facts["short"] = json!(parts.name("short").map(|short| short.as_str()));
            facts["value"] = json!(parts.name("value").is_some());
            facts["many"] = json!(parts.name("many").is_some());
            flags[&parts["long"]] = facts;
        } else if entry.starts_with("  [") || entry.starts_with("  <") {
            arguments += 1;
            facts["optional"] = json!(entry.starts_with("  ["));
            flags[format!("argument {arguments}")] = facts;
        }
    }
    flags
}

#[test]
fn every_command_keeps_its_flags_values_and_defaults() {
    let mut lost = Vec::new();
    for (subcommand, released) in recorded("flags").as_object().unwrap() {
        lost.extend(losses(
            &format!("inforce {subcommand}"),
            released,
            &flags(subcommand),
        ));
    }
    assert_none(&lost);
}
