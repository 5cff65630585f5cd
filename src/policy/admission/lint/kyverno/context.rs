//! Context entries.

use super::{Findings, Node, Rule, has_variable, scopes, variables::parse_jmespath};

const RESERVED: [&str; 6] =
    ["images", "request", "serviceAccountName", "serviceAccountNamespace", "element", "elementIndex"];
const SOURCES: [&str; 5] = ["configMap", "apiCall", "variable", "imageRegistry", "globalReference"];

pub fn check(findings: &mut Findings, rule: &Node<'_>) {
    for entry in scopes(rule).into_iter().flat_map(|scope| scope.list("context")) {
        let name = entry.get("name");
        let first = name.text().split('.').next().unwrap_or_default();
        findings.flag_if(!name.is_set(), Rule::ContextName, &name, "a context entry needs a name");
        findings.flag_if(RESERVED.contains(&first), Rule::ContextName, &name, &format!("{first} is reserved"));
        findings.one_of(Rule::ContextSource, &entry, &SOURCES, true);
        for (kind, source) in entry.fields().filter(|(kind, source)| SOURCES.contains(kind) && source.is_set()) {
            check_source(findings, kind, &source);
        }
    }
}

fn check_source(findings: &mut Findings, kind: &str, source: &Node<'_>) {
    let (rule, path) = (Rule::ContextSource, source.get("jmesPath"));
    match kind {
        "configMap" => findings.require(Rule::ContextConfigmap, source, &["name", "namespace"]),
        "imageRegistry" => findings.require(rule, source, &["reference"]),
        "globalReference" => findings.require(rule, source, &["name"]),
        "apiCall" => {
            findings.one_of(rule, source, &["urlPath", "service"], true);
            findings.require(rule, &source.get("service"), if source.has("service") { &["url"] } else { &[] });
        }
        _ => {
            findings.flag_if(
                source.value["value"].is_null() && !path.is_set(),
                rule,
                source,
                "needs value or jmesPath",
            );
            findings.flag_if(
                !source.value["default"].is_null() && !path.is_set(),
                rule,
                source,
                "default goes with jmesPath",
            );
        }
    }
    if let (true, Err(why)) = (path.is_set() && !has_variable(path.text()), parse_jmespath(path.text())) {
        findings.flag(rule, &path, format!("this is not JMESPath: {why}"));
    }
}
