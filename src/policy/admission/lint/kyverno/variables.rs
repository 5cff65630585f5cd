//! `{{ }}` variables: where they may stand, and what they may read.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Findings, Node, Policy, Rule, filters, has_variable};
use crate::base::text::clip;

const MAX_NESTING: usize = 16;
const MAX_JMESPATH_BYTES: usize = 16 * 1024;
/// What an inner variable becomes for the one around it: valid as a name, and as JSON.
const BLANK: &str = "null";
const REQUESTER: [&str; 5] =
    ["serviceAccountName", "serviceAccountNamespace", "request.userInfo", "request.roles", "request.clusterRoles"];

/// The text with its variables blanked, and each variable's own text, the inner ones first.
pub fn extract(text: &str) -> (String, Vec<String>) {
    static VARIABLE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(\\?)\{\{((?:\{[^{}]*\}|[^{}])*)\}\}").ok());
    let (mut text, mut found) = (text.to_owned(), Vec::new());
    for variable in std::iter::repeat_n(VARIABLE.iter(), MAX_NESTING).flatten() {
        if !has_variable(&text) {
            break;
        }
        let blank = |captures: &Captures<'_>| {
            found.extend(captures[1].is_empty().then(|| captures[2].trim_start_matches('-').trim().to_owned()));
            BLANK
        };
        text = variable.replace_all(&text, blank).into_owned();
    }
    (text, found)
}

pub fn parse_jmespath(text: &str) -> Result<(), String> {
    if text.len() > MAX_JMESPATH_BYTES {
        return Err("it is longer than the limit of 16 KiB".into());
    }
    // The parser recurses once for each bracket.
    let stack = (1 << 20) + text.len() * (8 << 10);
    stacker::maybe_grow(stack, stack, || {
        jmespath::parse(text).map(drop).map_err(|error| clip(&error.reason.to_string(), 120))
    })
}

#[derive(Clone)]
struct Scope<'a> {
    /// What a variable may start with, from the context entries in reach.
    defined: Vec<String>,
    in_foreach: bool,
    sees_target: bool,
    policy: &'a Policy<'a>,
}

pub fn check(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>) {
    let mut scope = Scope { defined: Vec::new(), in_foreach: false, sees_target: false, policy };
    scope.define(rule);
    rule.get("mutate").list("targets").for_each(|target| scope.define(&target));
    let attestations = rule.list("verifyImages").flat_map(|verify| verify.list("attestations"));
    scope.defined.extend(
        attestations
            .filter(|attestation| attestation.has("name"))
            .map(|attestation| attestation.text_of("name").to_owned()),
    );
    for (key, part) in rule.fields() {
        match key {
            "match" | "exclude" => forbid(findings, &part),
            _ => Scope { sees_target: key == "mutate" && part.has("targets"), ..scope.clone() }
                .scan(findings, key, &part),
        }
    }
    for filter in ["match", "exclude"].iter().filter(|_| policy.background).flat_map(|block| filters(&rule.get(block)))
    {
        for field in ["subjects", "roles", "clusterRoles"].into_iter().filter(|field| filter.has(field)) {
            findings.flag(Rule::BackgroundUserInfo, &filter.get(field), "a background scan has no requester to match");
        }
    }
}

fn forbid(findings: &mut Findings, node: &Node<'_>) {
    let wrong = |text: &str| has_variable(text) && !extract(text).1.is_empty();
    findings.flag_if(wrong(node.text()), Rule::VariableForbiddenHere, node, "variables are not substituted here");
    for (key, child) in node.fields() {
        findings.flag_if(wrong(key), Rule::VariableForbiddenHere, &child, "variables are not substituted here");
        forbid(findings, &child);
    }
    node.items().for_each(|item| forbid(findings, &item));
}

impl Scope<'_> {
    fn define(&mut self, block: &Node<'_>) {
        for entry in block.list("context").filter(|entry| entry.has("name")) {
            let suffixes = if entry.has("configMap") { &[".data", ".metadata"][..] } else { &[""] };
            self.defined.extend(suffixes.iter().map(|suffix| format!("{}{suffix}", entry.text_of("name"))));
        }
    }

    fn scan(&self, findings: &mut Findings, key: &str, node: &Node<'_>) {
        self.check_text(findings, key, node);
        self.check_text(findings, node.text(), node);
        match key {
            "imageReferences" => return forbid(findings, node),
            "foreach" => {
                for entry in node.items() {
                    let mut inner = Self { in_foreach: true, ..self.clone() };
                    inner.define(&entry);
                    inner.scan(findings, "", &entry);
                }
            }
            // An attestation's conditions read the attestation, whatever it holds.
            "attestations" => {
                let fields = node.items().flat_map(|attestation| attestation.fields());
                fields
                    .filter(|(key, _)| *key != "conditions")
                    .for_each(|(key, field)| self.scan(findings, key, &field));
            }
            "targets" => {
                for (key, field) in node.items().flat_map(|target| target.fields()) {
                    Self { sees_target: matches!(key, "context" | "preconditions"), ..self.clone() }
                        .scan(findings, key, &field);
                }
            }
            _ => node.items().for_each(|item| self.scan(findings, "", &item)),
        }
        node.fields().for_each(|(key, field)| self.scan(findings, key, &field));
    }

    fn check_text(&self, findings: &mut Findings, text: &str, at: &Node<'_>) {
        if !has_variable(text) {
            return;
        }
        for variable in extract(text).1 {
            let shown = format!("{{{{ {} }}}}", clip(&variable, 80));
            let reads = |word: &&str| variable.match_indices(word).any(|(at, _)| !variable[..at].ends_with('.'));
            if let Err(why) = parse_jmespath(&variable) {
                findings.flag(Rule::InvalidVariable, at, format!("{shown} is not JMESPath: {why}"));
            } else if self.policy.background && !self.policy.has_targets && REQUESTER.iter().any(reads) {
                findings.flag(
                    Rule::BackgroundUserInfo,
                    at,
                    format!("{shown} reads the requester, and a background scan has none"),
                );
            } else if variable.starts_with("element") && !self.in_foreach && !self.is_defined(&variable) {
                findings.flag(Rule::ElementOutsideForeach, at, format!("{shown} has a value only inside a foreach"));
            } else if !self.is_defined(&variable) && !self.is_built_in(&variable) {
                findings.flag(Rule::InvalidVariable, at, format!("{shown} reads nothing that is defined here"));
            }
        }
    }

    fn is_defined(&self, variable: &str) -> bool {
        let unquoted = variable.replace('"', "");
        unquoted.strip_prefix(BLANK).is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
            || self.defined.iter().any(|name| unquoted.starts_with(name))
    }

    /// Kyverno only looks for these words somewhere in the text, and we must not refuse what it accepts.
    fn is_built_in(&self, variable: &str) -> bool {
        let words = match self.policy.background && !self.policy.has_targets {
            true => &["request.", "element", "@", "images", "image."][..],
            false => &["request", "element", "@", "image", "serviceAccountName"],
        };
        let is_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        let calls = variable.match_indices('(').any(|(at, _)| variable[..at].ends_with(is_name));
        let reads_target = variable.starts_with("target.");
        if reads_target {
            self.sees_target
        } else {
            calls
                || words.iter().any(|word| variable.contains(word))
                || (self.sees_target && variable.contains("target."))
        }
    }
}
