//! Preconditions and deny conditions, as a plain list or under `any` and `all`.

use super::{Findings, Node, Rule, scopes};

const OPERATORS: &str = "Equals NotEquals Equal NotEqual In NotIn AnyIn AllIn AnyNotIn AllNotIn \
    GreaterThan GreaterThanOrEquals LessThan LessThanOrEquals \
    DurationGreaterThan DurationGreaterThanOrEquals DurationLessThan DurationLessThanOrEquals";

pub fn check(findings: &mut Findings, rule: &Node<'_>) {
    let images = rule.list("verifyImages");
    let of_images = images.flat_map(|verify| {
        let attested = verify.list("attestations").flat_map(|attestation| attestation.list("conditions"));
        attested.chain([verify.get("validate").get("deny").get("conditions")])
    });
    let own = scopes(rule)
        .into_iter()
        .chain([rule.get("validate")])
        .flat_map(|scope| [scope.get("preconditions"), scope.get("deny").get("conditions")]);
    for block in own.chain(of_images).filter(Node::is_set) {
        let sound = block.value.is_array() || block.value.is_object();
        findings.flag_if(!sound, Rule::MalformedPolicy, &block, "expected a list of conditions, or any and all");
        for (key, list) in block.fields() {
            findings.flag_if(
                !matches!(key, "any" | "all"),
                Rule::ConditionInvalid,
                &list,
                "conditions go under any or all",
            );
            findings.flag_if(
                matches!(key, "any" | "all") && list.is_set() && !list.value.is_array(),
                Rule::MalformedPolicy,
                &list,
                "expected array",
            );
        }
        block
            .items()
            .chain(block.list("any"))
            .chain(block.list("all"))
            .for_each(|condition| check_condition(findings, &condition));
    }
}

fn check_condition(findings: &mut Findings, condition: &Node<'_>) {
    for part in ["key", "operator", "value"].into_iter().filter(|part| condition.value[part].is_null()) {
        findings.flag(Rule::ConditionInvalid, condition, format!("{part} is required"));
    }
    let (operator, value) = (condition.get("operator"), condition.get("value"));
    if !operator.value.is_null() && !OPERATORS.split(' ').any(|known| known == operator.text()) {
        findings.flag(Rule::ConditionInvalid, &operator, format!("{} is not an operator", operator.value));
    }
    findings.flag_if(
        matches!(operator.text(), "In" | "NotIn"),
        Rule::DeprecatedValue,
        &operator,
        "this operator is deprecated",
    );
    if condition.text_of("key").replace(' ', "") == "{{request.operation}}" {
        let operands = if value.value.is_array() { value.items().collect() } else { vec![value] };
        for operand in operands.iter().filter(|operand| !operand.value.is_null()) {
            let text = operand.text().trim();
            let sound = matches!(text, "CREATE" | "UPDATE" | "DELETE" | "CONNECT")
                || (text.starts_with("{{") && text.ends_with("}}"));
            findings.flag_if(
                !sound,
                Rule::ConditionInvalid,
                operand,
                "an operation is CREATE, UPDATE, DELETE or CONNECT",
            );
        }
    }
}
