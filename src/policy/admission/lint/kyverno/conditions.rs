//! Preconditions and deny conditions, as a plain list or under `any` and `all`.

use super::{Findings, Node, Rule, scopes};

const OPERATORS: &str = "Equals NotEquals Equal NotEqual In NotIn AnyIn AllIn AnyNotIn AllNotIn \
    GreaterThan GreaterThanOrEquals LessThan LessThanOrEquals \
    DurationGreaterThan DurationGreaterThanOrEquals DurationLessThan DurationLessThanOrEquals";

pub fn check(findings: &mut Findings, rule: &Node<'_>) {
    for scope in scopes(rule).into_iter().chain([rule.get("validate")]) {
        check_block(findings, &scope.get("preconditions"));
        check_block(findings, &scope.get("deny").get("conditions"));
    }
    for verify in rule.list("verifyImages") {
        for attestation in verify.list("attestations") {
            for block in attestation.list("conditions") {
                check_block(findings, &block);
            }
        }
        let deny = verify.get("validate").get("deny");
        check_block(findings, &deny.get("conditions"));
    }
}

fn check_block(findings: &mut Findings, block: &Node<'_>) {
    if !block.is_set() {
        return;
    }
    if !block.value.is_array() && !block.value.is_object() {
        let message = "expected a list of conditions, or any and all";
        findings.flag(Rule::MalformedPolicy, block, message);
    }
    for (key, list) in block.fields() {
        if !matches!(key, "any" | "all") {
            let message = "conditions go under any or all";
            findings.flag(Rule::ConditionInvalid, &list, message);
        } else if list.is_set() && !list.value.is_array() {
            findings.flag(Rule::MalformedPolicy, &list, "expected array");
        }
    }
    for condition in block
        .items()
        .chain(block.list("any"))
        .chain(block.list("all"))
    {
        check_condition(findings, &condition);
    }
}

fn check_condition(findings: &mut Findings, condition: &Node<'_>) {
    for part in ["key", "operator", "value"] {
        if condition.value[part].is_null() {
            let message = format!("{part} is required");
            findings.flag(Rule::ConditionInvalid, condition, message);
        }
    }
    check_operator(findings, &condition.get("operator"));
    if condition.text_of("key").replace(' ', "") == "{{request.operation}}" {
        let value = condition.get("value");
        if value.value.is_array() {
            for item in value.items() {
                check_operation(findings, &item);
            }
        } else {
            check_operation(findings, &value);
        }
    }
}

fn check_operator(findings: &mut Findings, operator: &Node<'_>) {
    let is_known = OPERATORS.split(' ').any(|known| known == operator.text());
    if !operator.value.is_null() && !is_known {
        let message = format!("{} is not an operator", operator.value);
        findings.flag(Rule::ConditionInvalid, operator, message);
    }
    if matches!(operator.text(), "In" | "NotIn") {
        let message = "this operator is deprecated";
        findings.flag(Rule::DeprecatedValue, operator, message);
    }
}

fn check_operation(findings: &mut Findings, operation: &Node<'_>) {
    let text = operation.text().trim();
    let is_known = matches!(text, "CREATE" | "UPDATE" | "DELETE" | "CONNECT");
    let is_variable = text.starts_with("{{") && text.ends_with("}}");
    if !operation.value.is_null() && !is_known && !is_variable {
        let message = "an operation is CREATE, UPDATE, DELETE or CONNECT";
        findings.flag(Rule::ConditionInvalid, operation, message);
    }
}
