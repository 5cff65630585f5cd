//! The manual's commands that run from a checkout.

use std::fs;

use regex::Regex;

use super::offline;
use crate::support::*;

fn page(name: &str) -> String {
    fs::read_to_string(format!("{ROOT}/docs/{name}.md")).unwrap()
}

/// A line of three dots stands for any lines, and a time for any time.
fn pattern(shown: &str) -> Regex {
    let time = Regex::new(r"\d{4}\\-\d\d\\-\d\dT[\d:]+Z").unwrap();
    let parts = Vec::from_iter(shown.split("...\n").map(regex::escape));
    let text = time.replace(&parts.join("(?s:.*)"), r"\S+").into_owned();
    Regex::new(&format!("^{text}$")).unwrap()
}

#[test]
fn the_task_pages_show_what_the_commands_print() {
    for (name, count) in [("access", 3), ("audit", 1), ("refused", 5)] {
        let page = page(name);
        let blocks = Vec::from_iter(page.split("```console\n$ inforce ").skip(1));
        assert_eq!(blocks.len(), count);
        for block in blocks {
            let (args, shown) = block.split("```").next().unwrap().split_once('\n').unwrap();
            let printed = offline(args, "").out;
            assert!(pattern(shown).is_match(&printed), "{args}\n{printed}");
        }
    }
}

#[test]
fn each_example_of_the_command_line_gives_an_answer() {
    let page = page("cli");
    let commands = Vec::from_iter(
        page.lines()
            .filter_map(|line| line.strip_prefix("inforce ")),
    );
    assert!(commands.len() > 10);
    for args in commands {
        let output = offline(args, "");
        assert!(output.code < 2, "{args}: {output:#?}");
    }
}

#[test]
fn the_guardrail_of_its_page_lints_clean_and_holds_in_the_examples() {
    let page = page("guardrails");
    let blocks = page.split("```yaml\n").skip(1);
    let manifest = String::from_iter(blocks.map(|block| block.split("```").next().unwrap()));
    assert!(manifest.contains("exemptions:"));
    assert!(
        offline("lint -f -", &manifest)
            .ok()
            .contains("0 errors, 0 warnings")
    );
    offline("audit --from examples --from - --fail-on error", &manifest).ok();
}
