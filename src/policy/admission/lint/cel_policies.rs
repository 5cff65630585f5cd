//! ValidatingAdmissionPolicies and their bindings, and Kyverno's kinds that are modelled on them.

use std::sync::LazyLock;

use crate::{
    cel::{CompileError, Declared, Expression, lint::compile_all},
    finding::{Findings, Node, Rule},
    policy::admission::vap::NAMES,
    schema::{Document, check_top_level},
};

/// Kyverno adds names and functions that we do not know, so no rule flags an unknown one there.
pub const KYVERNO_UNSUPPORTED: Option<Rule> = None;

static SHAPE: LazyLock<Document> = LazyLock::new(|| {
    Document::from_table(
        "Shared = matchConstraints:Resources matchConditions:[Named] variables:[Named] validations:[Validation] auditAnnotations:[Annotation] failurePolicy:Fail|Ignore
         Native = +Shared paramKind:ParamKind
         Validating = +Shared validationActions:[Deny|Audit|Warn] autogen:any evaluation:any webhookConfiguration:any
         Resources = namespaceSelector:Selector objectSelector:Selector resourceRules:[Rule] excludeResourceRules:[Rule] matchPolicy:Exact|Equivalent
         Rule = apiGroups:[text] apiVersions:[text] operations:[CREATE|UPDATE|DELETE|CONNECT|*] resources:[text] resourceNames:[text] scope
         Selector = matchLabels:{text} matchExpressions:[Requirement]
         Requirement = key! operator!:In|NotIn|Exists|DoesNotExist values:[text]
         Named = name! expression!
         Validation = expression! message messageExpression reason
         Annotation = key! valueExpression!
         Binding = policyName! validationActions!:[Deny|Warn|Audit] matchResources:Resources paramRef:ParamRef
         ParamRef = name namespace selector:Selector parameterNotFoundAction!:Allow|Deny
         ParamKind = apiVersion! kind!",
    )
});

/// The validations, messages and annotations of a block that lists its validations under `list`.
pub fn check_block(
    findings: &mut Findings,
    block: &Node<'_>,
    list: &str,
    unsupported: Option<Rule>,
) {
    let expressions = list_expressions(block, list).chain(annotation_expressions(block));
    compile_all(
        findings,
        NAMES,
        &block.get("variables"),
        expressions,
        unsupported,
    );
}

fn list_expressions<'a>(block: &Node<'a>, list: &str) -> impl Iterator<Item = Node<'a>> + use<'a> {
    block
        .list(list)
        .flat_map(|entry| [entry.get("expression"), entry.get("messageExpression")])
}

fn annotation_expressions<'a>(block: &Node<'a>) -> impl Iterator<Item = Node<'a>> + use<'a> {
    block
        .list("auditAnnotations")
        .map(|annotation| annotation.get("valueExpression"))
}

pub fn check_conditions(findings: &mut Findings, conditions: &Node<'_>, rule: Rule) {
    let declared = Declared {
        names: NAMES,
        variables: &[],
    };
    for condition in conditions.items() {
        let expression = condition.get("expression");
        if let Err(CompileError::Invalid(why)) = Expression::compile(expression.text(), declared) {
            findings.flag(rule, &expression, why);
        }
    }
}

pub fn check_native(findings: &mut Findings, root: &Node<'_>) {
    let spec = root.get("spec");
    check_top_level(findings, root);
    SHAPE.check_as(findings, &spec, "Native");
    findings.require(
        Rule::PolicySchema,
        &spec.get("matchConstraints"),
        &["resourceRules"],
    );
    check_conditions(findings, &spec.get("matchConditions"), Rule::CelInvalid);
    check_block(findings, &spec, "validations", Some(Rule::CelUnsupported));
}

pub fn check_binding(findings: &mut Findings, root: &Node<'_>) {
    let spec = root.get("spec");
    check_top_level(findings, root);
    SHAPE.check_as(findings, &spec, "Binding");
    let actions = spec.get("validationActions");
    let listed: Vec<&str> = actions.items().map(|action| action.text()).collect();
    if listed.contains(&"Deny") && listed.contains(&"Warn") {
        let message = "Deny and Warn cannot be used together";
        findings.flag(Rule::PolicySchema, &actions, message);
    }
}

pub fn check_kyverno(findings: &mut Findings, root: &Node<'_>) {
    let spec = root.get("spec");
    check_top_level(findings, root);
    match root.text_of("kind").trim_start_matches("Namespaced") {
        "ValidatingPolicy" => SHAPE.check_as(findings, &spec, "Validating"),
        _ => SHAPE.check_as(findings, &spec.get("matchConstraints"), "Resources"),
    }
    // Unlike the native kind, these let match conditions read variables.
    let mut expressions = Vec::new();
    for list in ["matchConditions", "conditions", "validations", "generate"] {
        expressions.extend(list_expressions(&spec, list));
    }
    expressions.extend(annotation_expressions(&spec));
    for mutation in spec.list("mutations") {
        expressions.push(mutation.get("applyConfiguration").get("expression"));
        expressions.push(mutation.get("jsonPatch").get("expression"));
    }
    let variables = spec.get("variables");
    compile_all(
        findings,
        NAMES,
        &variables,
        expressions.into_iter(),
        KYVERNO_UNSUPPORTED,
    );
}
