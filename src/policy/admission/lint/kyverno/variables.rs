//! `{{ }}` variables: where they may stand, and what they may read.

use super::{
    Findings, Node, Policy, Rule, filters,
    substitution::{INNER_VARIABLE, has_variable, parse_jmespath, variables_in},
};
use crate::base::text::clip;

const REQUESTER: [&str; 5] = [
    "serviceAccountName",
    "serviceAccountNamespace",
    "request.userInfo",
    "request.roles",
    "request.clusterRoles",
];
const BUILT_IN_AT_ADMISSION: [&str; 5] = ["request", "element", "@", "image", "serviceAccountName"];
const BUILT_IN_IN_BACKGROUND: [&str; 5] = ["request.", "element", "@", "images", "image."];

pub fn check(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>) {
    let scope = Scope::of_rule(policy, rule);
    for (key, part) in rule.fields() {
        if matches!(key, "match" | "exclude") {
            forbid(findings, &part);
        } else {
            let sees_target = key == "mutate" && part.has("targets");
            Scope {
                sees_target,
                ..scope.clone()
            }
            .scan(findings, key, &part);
        }
    }
    if policy.background {
        forbid_requester(findings, &rule.get("match"));
        forbid_requester(findings, &rule.get("exclude"));
    }
}

pub fn forbid_requester(findings: &mut Findings, block: &Node<'_>) {
    for filter in filters(block) {
        for field in ["subjects", "roles", "clusterRoles"] {
            if filter.has(field) {
                let message = "a background scan has no requester to match";
                findings.flag(Rule::BackgroundUserInfo, &filter.get(field), message);
            }
        }
    }
}

/// Flags every variable in the node, in keys and in values, at any depth.
fn forbid(findings: &mut Findings, node: &Node<'_>) {
    forbid_in_text(findings, node.text(), node);
    for (key, child) in node.fields() {
        forbid_in_text(findings, key, &child);
        forbid(findings, &child);
    }
    for item in node.items() {
        forbid(findings, &item);
    }
}

fn forbid_in_text(findings: &mut Findings, text: &str, at: &Node<'_>) {
    if has_variable(text) && !variables_in(text).is_empty() {
        let message = "variables are not substituted here";
        findings.flag(Rule::VariableForbiddenHere, at, message);
    }
}

/// What a variable may read at one place in a rule.
#[derive(Clone)]
struct Scope {
    /// What a variable may start with, from the context entries in reach.
    defined: Vec<String>,
    /// The same, from a foreach within a foreach, whose context Kyverno's check does not see.
    nested: Vec<String>,
    in_foreach: bool,
    sees_target: bool,
    sees_requester: bool,
}

impl Scope {
    fn of_rule(policy: &Policy<'_>, rule: &Node<'_>) -> Self {
        let mut scope = Self {
            defined: Vec::new(),
            nested: Vec::new(),
            in_foreach: false,
            sees_target: false,
            sees_requester: !policy.background || policy.has_targets,
        };
        scope.define_context(rule);
        for target in rule.get("mutate").list("targets") {
            scope.define_context(&target);
        }
        for verify in rule.list("verifyImages") {
            for attestation in verify.list("attestations") {
                if attestation.has("name") {
                    scope.defined.push(attestation.text_of("name").to_owned());
                }
            }
        }
        scope
    }

    fn define_context(&mut self, block: &Node<'_>) {
        for entry in block.list("context").filter(|entry| entry.has("name")) {
            let name = entry.text_of("name");
            if entry.has("configMap") {
                self.defined.push(format!("{name}.data"));
                self.defined.push(format!("{name}.metadata"));
            } else {
                self.defined.push(name.to_owned());
            }
        }
    }

    /// Checks a field's key and all that is under it. A list's item has an empty key.
    fn scan(&self, findings: &mut Findings, key: &str, node: &Node<'_>) {
        self.check_text(findings, key, node);
        self.check_text(findings, node.text(), node);
        if key == "imageReferences" {
            forbid(findings, node);
            return;
        }
        for item in node.items() {
            match key {
                "foreach" => self.scan_foreach_entry(findings, &item),
                "attestations" => self.scan_attestation(findings, &item),
                "targets" => self.scan_target(findings, &item),
                _ => self.scan(findings, "", &item),
            }
        }
        for (key, field) in node.fields() {
            self.scan(findings, key, &field);
        }
    }

    fn scan_foreach_entry(&self, findings: &mut Findings, entry: &Node<'_>) {
        let mut inner = Self {
            in_foreach: true,
            ..self.clone()
        };
        inner.define_context(entry);
        if self.in_foreach {
            let own = inner.defined.split_off(self.defined.len());
            inner.nested.extend(own);
        }
        inner.scan(findings, "", entry);
    }

    fn scan_attestation(&self, findings: &mut Findings, attestation: &Node<'_>) {
        for (key, field) in attestation.fields() {
            // Its conditions read the attestation's own fields, which may have any name.
            if key != "conditions" {
                self.scan(findings, key, &field);
            }
        }
    }

    fn scan_target(&self, findings: &mut Findings, target: &Node<'_>) {
        for (key, field) in target.fields() {
            // The other fields say which object the target is, so they cannot read it.
            let sees_target = matches!(key, "context" | "preconditions");
            Self {
                sees_target,
                ..self.clone()
            }
            .scan(findings, key, &field);
        }
    }

    fn check_text(&self, findings: &mut Findings, text: &str, at: &Node<'_>) {
        if !has_variable(text) {
            return;
        }
        for variable in variables_in(text) {
            if let Some((rule, why)) = self.fault(&variable) {
                findings.flag(rule, at, format!("{{{{ {} }}}} {why}", clip(&variable, 80)));
            }
        }
    }

    /// The first rule that the variable breaks here, and how.
    fn fault(&self, variable: &str) -> Option<(Rule, String)> {
        if let Err(why) = parse_jmespath(variable) {
            return Some((Rule::InvalidVariable, format!("is not JMESPath: {why}")));
        }
        if !self.sees_requester && reads_requester(variable) {
            let why = "reads the requester, and a background scan has none";
            return Some((Rule::BackgroundUserInfo, why.into()));
        }
        if is_among(&self.defined, variable) {
            return None;
        }
        if is_among(&self.nested, variable) {
            let why = "reads the context of a nested foreach, so Kyverno will refuse it; move the entry out, or write its value here";
            return (!self.is_built_in(variable)).then(|| (Rule::KyvernoRefuses, why.into()));
        }
        if variable.starts_with("element") && !self.in_foreach {
            let why = "has a value only inside a foreach";
            return Some((Rule::ElementOutsideForeach, why.into()));
        }
        if !self.is_built_in(variable) {
            let why = "reads nothing that is defined here";
            return Some((Rule::InvalidVariable, why.into()));
        }
        None
    }

    /// Kyverno only looks for these words somewhere in the text, and we must not refuse what it
    /// accepts.
    fn is_built_in(&self, variable: &str) -> bool {
        if variable.starts_with("target.") {
            return self.sees_target;
        }
        let words = if self.sees_requester {
            BUILT_IN_AT_ADMISSION
        } else {
            BUILT_IN_IN_BACKGROUND
        };
        calls_a_function(variable)
            || words.iter().any(|word| variable.contains(word))
            || (self.sees_target && variable.contains("target."))
    }
}

fn is_among(defined: &[String], variable: &str) -> bool {
    let unquoted = variable.replace('"', "");
    // A name that another variable computes may be any, so it passes.
    let is_computed = unquoted
        .strip_prefix(INNER_VARIABLE)
        .is_some_and(|rest| !rest.starts_with(char::is_alphabetic));
    is_computed || defined.iter().any(|name| unquoted.starts_with(name))
}

/// After a dot, the same word is a field of something else, such as a pod's `serviceAccountName`.
fn reads_requester(variable: &str) -> bool {
    let mut mentions = REQUESTER
        .iter()
        .flat_map(|word| variable.match_indices(word));
    mentions.any(|(start, _)| !variable[..start].ends_with('.'))
}

fn calls_a_function(variable: &str) -> bool {
    variable
        .match_indices('(')
        .any(|(bracket, _)| variable[..bracket].ends_with(is_function_name_char))
}

fn is_function_name_char(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_'
}
