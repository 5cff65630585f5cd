//! Kyverno's kinds that are modelled on ValidatingAdmissionPolicy, and the CEL in its older kinds.

use std::sync::LazyLock;

use super::{resource_rules, types};
use crate::{
    catalog::Catalog,
    cel::lint::{Compiler, Engine},
    finding::{Findings, Node, Rule},
    policy::admission::vap::NAMES,
    schema::{Document, check_top_level},
};

/// A row for each kind, without the `Namespaced` of its twin.
static SHAPE: LazyLock<Document> = LazyLock::new(|| {
    Document::from_table(
        "ValidatingPolicy = +Matching +Validating autogen:any
         ImageValidatingPolicy = +Matching +Validating autogen:any attestors!:[any] attestations:[any] credentials:any images:[Named] matchImageReferences:[any] validationConfigurations:any
         MutatingPolicy = +Matching auditAnnotations:[Annotation] autogen:any failurePolicy:Fail|Ignore mutations:[Mutation] reinvocationPolicy targetMatchConstraints:any targetMatchConditions:[Named]
         GeneratingPolicy = +Matching auditAnnotations:[Annotation] generate!:[any] useServerSideApply:bool
         DeletingPolicy = matchConstraints:Resources conditions:[Named] variables:[Named] schedule! deletionPropagationPolicy:Foreground|Background|Orphan
         PolicyException = policyRefs!:[Reference] matchConditions:[Named] images:[text] allowedValues:[text] reportResult:skip|pass expiresAt properties:{text} evaluationMode
         Matching = matchConstraints:Resources matchConditions:[Named] variables:[Named] evaluation:any webhookConfiguration:any
         Validating = validations:[Validation] auditAnnotations:[Annotation] failurePolicy:Fail|Ignore validationActions:[Deny|Audit|Warn]
         Resources = namespaceSelector:Selector objectSelector:Selector resourceRules:[Rule] excludeResourceRules:[Rule] matchPolicy:Exact|Equivalent
         Rule = apiGroups:[text] apiVersions:[text] operations:[CREATE|UPDATE|DELETE|CONNECT|*] resources:[text] resourceNames:[text] scope
         Selector = matchLabels:{text} matchExpressions:[Requirement]
         Requirement = key! operator!:In|NotIn|Exists|DoesNotExist values:[text]
         Named = name! expression!
         Reference = kind! name!
         Validation = expression! message messageExpression reason
         Annotation = key! valueExpression!
         Mutation = patchType! applyConfiguration:Patch jsonPatch:Patch
         Patch = expression",
    )
});

fn compiler<'a>() -> Compiler<'a> {
    Compiler::new(Engine::Kyverno, NAMES, types::of_kyverno())
}

fn kind_of<'a>(root: &Node<'a>) -> &'a str {
    root.text_of("kind").trim_start_matches("Namespaced")
}

pub fn is_known(root: &Node<'_>) -> bool {
    let kind = kind_of(root);
    kind.contains("Policy") && SHAPE.named(kind).is_some()
}

pub fn check_shape(findings: &mut Findings, root: &Node<'_>) {
    check_top_level(findings, root);
    findings.require(Rule::PolicySchema, root, &["spec"]);
    SHAPE.check_as(findings, &root.get("spec"), kind_of(root));
}

/// What Kyverno's webhook refuses, and what does nothing.
pub fn check(findings: &mut Findings, root: &Node<'_>, catalog: &Catalog) {
    let (kind, spec) = (kind_of(root), root.get("spec"));
    let constraints = spec.get("matchConstraints");
    let needs_resources = [
        "ValidatingPolicy",
        "MutatingPolicy",
        "GeneratingPolicy",
        "DeletingPolicy",
    ];
    // In JSON mode a policy is about no resource.
    if needs_resources.contains(&kind) && spec.get("evaluation").text_of("mode") != "JSON" {
        findings.require(Rule::PolicySchema, &constraints, &["resourceRules"]);
    }
    SHAPE.check_as(findings, &constraints, "Resources");
    resource_rules::check_existence(findings, &constraints, catalog);

    let compiler = compiler().with_variables(findings, &spec.get("variables"));
    check_validations(findings, &spec, &compiler);
    // Only a mutation's match conditions are compiled after its variables, and then not if they
    // are copied into a MutatingAdmissionPolicy.
    let is_copied = spec.value["autogen"]["mutatingAdmissionPolicy"]["enabled"] == true;
    if kind == "MutatingPolicy" && !is_copied {
        check_each(findings, &spec.get("matchConditions"), &compiler, &["bool"]);
    } else {
        check_conditions(findings, &spec.get("matchConditions"), Rule::CelInvalid);
    }
    for conditions in ["conditions", "targetMatchConditions"] {
        check_each(findings, &spec.get(conditions), &compiler, &["bool"]);
    }
    check_each(findings, &spec.get("generate"), &compiler, &[]);
    for mutation in spec.list("mutations") {
        for patch in ["applyConfiguration", "jsonPatch"] {
            compiler.check(findings, &mutation.get(patch).get("expression"), &[]);
        }
    }
}

fn check_each(findings: &mut Findings, list: &Node<'_>, compiler: &Compiler<'_>, types: &[&str]) {
    for entry in list.items() {
        compiler.check(findings, &entry.get("expression"), types);
    }
}

/// The `validate.cel` of a ClusterPolicy's rule.
pub fn check_block(findings: &mut Findings, block: &Node<'_>) {
    let compiler = compiler().with_variables(findings, &block.get("variables"));
    for entry in block
        .list("expressions")
        .chain(block.list("auditAnnotations"))
    {
        for field in ["expression", "messageExpression", "valueExpression"] {
            compiler.check(findings, &entry.get(field), &[]);
        }
    }
}

fn check_validations(findings: &mut Findings, spec: &Node<'_>, compiler: &Compiler<'_>) {
    for validation in spec.list("validations") {
        compiler.check(findings, &validation.get("expression"), &["bool"]);
        compiler.check(findings, &validation.get("messageExpression"), &["string"]);
    }
    for annotation in spec.list("auditAnnotations") {
        compiler.check(
            findings,
            &annotation.get("valueExpression"),
            &["string", "null"],
        );
    }
}

/// Conditions that can read no variables.
pub fn check_conditions(findings: &mut Findings, conditions: &Node<'_>, rule: Rule) {
    let compiler = compiler();
    for condition in conditions.items() {
        compiler.check_as(findings, rule, &condition.get("expression"), &["bool"]);
    }
}
