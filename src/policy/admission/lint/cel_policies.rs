//! ValidatingAdmissionPolicies and their bindings, and Kyverno's kinds that are modelled on them.

use std::sync::LazyLock;

use crate::{
    cel::{CompileError, Declared, Expression, lint::compile_all},
    finding::{Findings, Node, Rule},
    policy::admission::verdict::NAMES,
    schema::{Document, check_top_level},
};

/// What Kyverno adds is not known to us, so only what does not parse is flagged in its kinds.
const KYVERNO_UNSUPPORTED: Option<Rule> = None;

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
pub fn check_block(findings: &mut Findings, block: &Node<'_>, list: &str, unsupported: Option<Rule>) {
    let validations =
        block.list(list).flat_map(|validation| [validation.get("expression"), validation.get("messageExpression")]);
    let annotations = block.list("auditAnnotations").map(|annotation| annotation.get("valueExpression"));
    compile_all(findings, NAMES, &block.get("variables"), validations.chain(annotations), unsupported);
}

pub fn check_conditions(findings: &mut Findings, conditions: &Node<'_>, rule: Rule) {
    for expression in conditions.items().map(|condition| condition.get("expression")) {
        if let Err(CompileError::Invalid(why)) =
            Expression::compile(expression.text(), Declared { names: NAMES, variables: &[] })
        {
            findings.flag(rule, &expression, why);
        }
    }
}

pub fn check_native(findings: &mut Findings, root: &Node<'_>) {
    let spec = root.get("spec");
    check_top_level(findings, root);
    SHAPE.check_as(findings, &spec, "Native");
    findings.require(Rule::PolicySchema, &spec.get("matchConstraints"), &["resourceRules"]);
    check_conditions(findings, &spec.get("matchConditions"), Rule::CelInvalid);
    check_block(findings, &spec, "validations", Some(Rule::CelUnsupported));
}

pub fn check_binding(findings: &mut Findings, root: &Node<'_>) {
    let spec = root.get("spec");
    check_top_level(findings, root);
    SHAPE.check_as(findings, &spec, "Binding");
    let both =
        ["Deny", "Warn"].iter().all(|action| spec.list("validationActions").any(|listed| listed.text() == *action));
    findings.flag_if(both, Rule::PolicySchema, &spec.get("validationActions"), "Deny and Warn cannot be used together");
}

pub fn check_kyverno(findings: &mut Findings, root: &Node<'_>) {
    let spec = root.get("spec");
    check_top_level(findings, root);
    match root.text_of("kind").trim_start_matches("Namespaced") {
        "ValidatingPolicy" => SHAPE.check_as(findings, &spec, "Validating"),
        _ => SHAPE.check_as(findings, &spec.get("matchConstraints"), "Resources"),
    }
    // Unlike the native kind, these let match conditions read variables.
    let lists =
        ["matchConditions", "conditions", "validations", "generate"].into_iter().flat_map(|list| spec.list(list));
    let expressions = lists.flat_map(|entry| [entry.get("expression"), entry.get("messageExpression")]);
    let annotations = spec.list("auditAnnotations").map(|annotation| annotation.get("valueExpression"));
    let mutations = spec
        .list("mutations")
        .flat_map(|mutation| ["applyConfiguration", "jsonPatch"].map(|form| mutation.get(form).get("expression")));
    compile_all(
        findings,
        NAMES,
        &spec.get("variables"),
        expressions.chain(annotations).chain(mutations),
        KYVERNO_UNSUPPORTED,
    );
}
