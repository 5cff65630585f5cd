//! ValidatingAdmissionPolicies and their bindings, as the API server validates them.
//!
//! <https://github.com/kubernetes/kubernetes/blob/master/pkg/apis/admissionregistration/validation/validation.go>

use std::{collections::HashSet, sync::LazyLock};

use super::{resource_rules, types};
use crate::{
    base::{
        names::{is_dns_subdomain, is_dns1035_label, is_qualified_name},
        split_api_version,
    },
    catalog::Catalog,
    cel::{
        is_reserved,
        lint::{Compiler, Engine},
    },
    finding::{Findings, Node, Rule},
    policy::admission::vap::NAMES,
    schema::{Document, check_selector, check_top_level, is_path_segment},
};

const MAX_MATCH_CONDITIONS: usize = 64;
const MAX_AUDIT_ANNOTATIONS: usize = 20;
const MAX_VALUE_EXPRESSION_BYTES: usize = 5 * 1024;

static SHAPE: LazyLock<Document> = LazyLock::new(|| {
    Document::from_table(
        "Policy = matchConstraints:Resources matchConditions:[Named] variables:[Named] validations:[Validation] auditAnnotations:[Annotation] failurePolicy:Fail|Ignore paramKind:ParamKind
         Resources = namespaceSelector:Selector objectSelector:Selector resourceRules:[Rule] excludeResourceRules:[Rule] matchPolicy:Exact|Equivalent
         Rule = apiGroups:[text] apiVersions:[text] operations:[CREATE|UPDATE|DELETE|CONNECT|*] resources:[text] resourceNames:[text] scope:Cluster|Namespaced|*
         Selector = matchLabels:{text} matchExpressions:[Requirement]
         Requirement = key! operator! values:[text]
         Named = name expression
         Validation = expression message messageExpression reason:Forbidden|Invalid|RequestEntityTooLarge
         Annotation = key valueExpression
         Binding = policyName validationActions:[Deny|Warn|Audit] matchResources:Resources paramRef:ParamRef
         ParamRef = name namespace selector:Selector parameterNotFoundAction!:Allow|Deny
         ParamKind = apiVersion kind",
    )
});

pub fn check_policy(findings: &mut Findings, root: &Node<'_>, catalog: &Catalog) {
    let spec = root.get("spec");
    check_top_level(findings, root);
    SHAPE.check_as(findings, &spec, "Policy");
    let constraints = spec.get("matchConstraints");
    findings.require(Rule::PolicySchema, &constraints, &["resourceRules"]);
    resource_rules::check(findings, &constraints);
    resource_rules::check_existence(findings, &constraints, catalog);
    check_param_kind(findings, &spec.get("paramKind"));
    if !spec.has("validations") && !spec.has("auditAnnotations") {
        let message = "needs validations or auditAnnotations";
        findings.flag(Rule::PolicySchema, &spec, message);
    }

    let mut names = NAMES.to_vec();
    names.retain(|&name| name != "params" || spec.has("paramKind"));
    let compiler = Compiler::new(Engine::Kubernetes, &names, types::of_server(catalog));
    check_match_conditions(findings, &spec.get("matchConditions"), &compiler);
    for variable in spec.list("variables") {
        findings.require(Rule::PolicySchema, &variable, &["name", "expression"]);
        check_spelling(
            findings,
            &variable.get("name"),
            is_identifier,
            "CEL identifier",
        );
    }
    let compiler = compiler.with_variables(findings, &spec.get("variables"));
    for validation in spec.list("validations") {
        check_validation(findings, &validation, &compiler);
    }
    check_audit_annotations(findings, &spec.get("auditAnnotations"), &compiler);
}

pub fn check_binding(findings: &mut Findings, root: &Node<'_>, catalog: &Catalog) {
    let spec = root.get("spec");
    check_top_level(findings, root);
    SHAPE.check_as(findings, &spec, "Binding");
    findings.require(
        Rule::PolicySchema,
        &spec,
        &["policyName", "validationActions"],
    );
    check_spelling(findings, &spec.get("policyName"), is_dns_subdomain, "name");
    resource_rules::check(findings, &spec.get("matchResources"));
    resource_rules::check_existence(findings, &spec.get("matchResources"), catalog);

    let actions = spec.get("validationActions");
    check_unique(findings, actions.items());
    resource_rules::forbid_nulls(findings, &actions);
    let listed: Vec<&str> = actions.items().map(|action| action.text()).collect();
    if listed.contains(&"Deny") && listed.contains(&"Warn") {
        let message = "Deny and Warn cannot be used together";
        findings.flag(Rule::PolicySchema, &actions, message);
    }
    let reference = spec.get("paramRef");
    if reference.value.is_object() {
        findings.one_of(Rule::PolicySchema, &reference, &["name", "selector"], true);
        check_spelling(findings, &reference.get("name"), is_path_segment, "name");
        check_selector(findings, &reference.get("selector"), |_| false);
    }
}

fn check_param_kind(findings: &mut Findings, kind: &Node<'_>) {
    if !kind.value.is_object() {
        return;
    }
    findings.require(Rule::PolicySchema, kind, &["apiVersion", "kind"]);
    let is_api_version = |text: &str| {
        let (group, version) = split_api_version(text);
        (group.is_empty() || is_dns_subdomain(group)) && is_dns1035_label(version)
    };
    check_spelling(
        findings,
        &kind.get("apiVersion"),
        is_api_version,
        "apiVersion",
    );
    check_spelling(
        findings,
        &kind.get("kind"),
        |text| is_dns1035_label(&text.to_lowercase()),
        "kind",
    );
}

/// They are compiled before the variables, and so cannot read them.
fn check_match_conditions(findings: &mut Findings, list: &Node<'_>, compiler: &Compiler<'_>) {
    check_count(findings, list, MAX_MATCH_CONDITIONS);
    check_unique(
        findings,
        list.items().map(|condition| condition.get("name")),
    );
    for condition in list.items() {
        findings.require(Rule::PolicySchema, &condition, &["name", "expression"]);
        check_spelling(findings, &condition.get("name"), is_qualified_name, "name");
        compiler.check(findings, &condition.get("expression"), &["bool"]);
    }
}

fn check_validation(findings: &mut Findings, validation: &Node<'_>, compiler: &Compiler<'_>) {
    findings.require(Rule::PolicySchema, validation, &["expression"]);
    compiler.check(findings, &validation.get("expression"), &["bool"]);

    let message = validation.get("message");
    let text = message.text().trim();
    if message.is_set() && (text.is_empty() || text.contains(['\n', '\r'])) {
        findings.flag(
            Rule::PolicySchema,
            &message,
            "a message must be one line of text",
        );
    }
    let computed = validation.get("messageExpression");
    if computed.is_set()
        && let Some(expression) = compiler.check(findings, &computed, &["string"])
        && expression.reads.authorizer
        // Through a variable it may.
        && computed.text().contains("authorizer")
    {
        findings.flag(
            Rule::CelInvalid,
            &computed,
            "a message cannot read authorizer",
        );
    }
}

fn check_audit_annotations(findings: &mut Findings, list: &Node<'_>, compiler: &Compiler<'_>) {
    check_count(findings, list, MAX_AUDIT_ANNOTATIONS);
    check_unique(
        findings,
        list.items().map(|annotation| annotation.get("key")),
    );
    for annotation in list.items() {
        findings.require(Rule::PolicySchema, &annotation, &["key", "valueExpression"]);
        // The policy's name goes before it.
        let is_key = |text: &str| !text.contains('/') && is_qualified_name(text);
        check_spelling(findings, &annotation.get("key"), is_key, "key");
        let value = annotation.get("valueExpression");
        if value.text().trim().len() > MAX_VALUE_EXPRESSION_BYTES {
            let message = format!("may have at most {MAX_VALUE_EXPRESSION_BYTES} bytes");
            findings.flag(Rule::PolicySchema, &value, message);
        }
        compiler.check(findings, &value, &["string", "null"]);
    }
}

fn is_identifier(text: &str) -> bool {
    !text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !is_reserved(text)
}

pub(super) fn check_spelling(
    findings: &mut Findings,
    node: &Node<'_>,
    is_valid: fn(&str) -> bool,
    what: &str,
) {
    if !node.text().is_empty() && !is_valid(node.text()) {
        let message = format!("{:?} is not a valid {what}", node.text());
        findings.flag(Rule::PolicySchema, node, message);
    }
}

pub(super) fn check_unique<'a>(findings: &mut Findings, names: impl Iterator<Item = Node<'a>>) {
    let mut seen = HashSet::new();
    for name in names {
        if !seen.insert(name.text()) {
            let message = format!("{:?} is listed twice", name.text());
            findings.flag(Rule::PolicySchema, &name, message);
        }
    }
}

fn check_count(findings: &mut Findings, list: &Node<'_>, most: usize) {
    if list.items().count() > most {
        findings.flag(
            Rule::PolicySchema,
            list,
            format!("may have at most {most} items"),
        );
    }
}
