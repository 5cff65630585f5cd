//! Admission policies, their bindings and exceptions, webhooks and guardrails.

use serde_json::Value;

use super::{
    NOT_WORKED_OUT, Remark,
    width::{self, Width},
};
use crate::{
    base::{json::items, text::join},
    report::diff::{
        Risk,
        objects::{Difference, Family, Id, differences},
    },
};

/// Each item is a check of its own.
const CHECKS: [&str; 5] = [
    "assertions",
    "expressions",
    "rules",
    "validations",
    "webhooks",
];

pub fn remarks(id: &Id, forms: [Option<Value>; 2]) -> Vec<Remark> {
    let is_exception = id.family() == Family::Exception;
    let remark = match &forms {
        [Some(old), Some(new)] => {
            let only_validates = only_validates(id, old) && only_validates(id, new);
            let judge = |own| match (is_exception, only_validates) {
                (true, _) => of_exception(own),
                (_, true) => of_validation(id, own),
                _ => None,
            };
            let changed = differences(old, new);
            let unknown = |own: &Difference<'_>| Remark::new(Risk::Unknown, own.to_string());
            return changed
                .iter()
                .map(|own| judge(own).unwrap_or_else(|| unknown(own)))
                .collect();
        }
        [None, _] if is_exception => Remark::new(Risk::Weakens, "is new, and exempts requests"),
        [_, None] if is_exception => Remark::new(Risk::Tightens, "ends its exemptions"),
        [None, Some(new)] if only_validates(id, new) => {
            Remark::new(Risk::Tightens, "is new, and adds checks")
        }
        [Some(old), None] if validates(id, old) => Remark::new(Risk::Weakens, "drops its checks"),
        [None, _] => Remark::new(Risk::Unknown, format!("is new, and {NOT_WORKED_OUT}")),
        [_, None] => Remark::new(Risk::Unknown, NOT_WORKED_OUT),
    };
    vec![remark.evaluated()]
}

fn is_validating_kind(id: &Id) -> bool {
    id.kind.contains("Validating") || id.kind == "Guardrail" || id.group.ends_with("gatekeeper.sh")
}

fn is_validation(rule: &Value) -> bool {
    rule["mutate"].is_null() && rule["generate"].is_null()
}

fn validates(id: &Id, form: &Value) -> bool {
    is_validating_kind(id) || items(&form["spec"]["rules"]).iter().any(is_validation)
}

/// More of such a policy can only refuse more. More of a mutation can do anything.
fn only_validates(id: &Id, form: &Value) -> bool {
    let spec = &form["spec"];
    let has_only_validations =
        spec["applyRules"] != "One" && items(&spec["rules"]).iter().all(is_validation);
    is_validating_kind(id)
        || (matches!(&*id.kind, "Policy" | "ClusterPolicy") && has_only_validations)
}

fn of_exception(difference: &Difference<'_>) -> Option<Remark> {
    let (risk, how) = match width::of(difference, difference.path.strip_prefix(&["spec"])?)? {
        Width::Wider => (Risk::Weakens, "more"),
        Width::Narrower => (Risk::Tightens, "fewer"),
    };
    Some(Remark::new(
        risk,
        format!("exempts {how} requests: it {difference}"),
    ))
}

fn of_validation(id: &Id, difference: &Difference<'_>) -> Option<Remark> {
    let Difference { path, old, new, .. } = difference;
    let path = path.strip_prefix(&["spec"]).unwrap_or(path);
    let by_strictness = |is_lax: &dyn Fn(&Value) -> bool, lax: &str, strict: &str| {
        let risk = Risk::of_strictness(!is_lax(old), !is_lax(new));
        (risk != Risk::Neutral)
            .then(|| Remark::new(risk, if risk == Risk::Weakens { lax } else { strict }))
    };
    match path {
        ["action" | "enforcementAction" | "validationActions" | "validationFailureAction"]
        | ["rules", "validate" | "verifyImages", "failureAction"] => of_action(id, difference),
        ["failurePolicy"] | ["webhooks" | "webhookConfiguration", "failurePolicy"] => {
            by_strictness(
                &|own| own == "Ignore",
                "lets requests through when it fails",
                "refuses requests when it fails",
            )
        }
        ["paramRef", "parameterNotFoundAction"] => by_strictness(
            &|own| own == "Allow",
            "lets requests through when its params are missing",
            "refuses requests when its params are missing",
        ),
        ["admission"] => by_strictness(
            &|own| *own == false,
            "no longer runs at admission",
            "now runs at admission",
        ),
        [list] | ["rules", "validate", "cel", list] if CHECKS.contains(list) => {
            match (difference.removed().len(), difference.added().len()) {
                (0, _) => Some(Remark::new(Risk::Tightens, format!("adds to its {list}"))),
                (_, 0) => Some(Remark::new(
                    Risk::Weakens,
                    format!("drops {} of its {list}", difference.removed().len()),
                )),
                _ => None,
            }
        }
        ["rules" | "webhooks" | "webhookConfiguration", scope @ ..] | scope => {
            let (risk, how) = match width::of(difference, scope)? {
                Width::Wider => (Risk::Tightens, "more"),
                Width::Narrower => (Risk::Weakens, "fewer"),
            };
            Some(Remark::new(
                risk,
                format!("covers {how} requests: it {difference}"),
            ))
        }
    }
}

fn of_action(id: &Id, difference: &Difference<'_>) -> Option<Remark> {
    let named = |value: &Value| match value {
        Value::Null => match difference.field() {
            "validationActions" | "enforcementAction" => Some("Deny".to_owned()),
            // It is then the policy's.
            "failureAction" => None,
            _ => Some("Audit".to_owned()),
        },
        Value::String(action) => Some(action.clone()),
        list => Some(join(items(list).iter().filter_map(Value::as_str), " and ")),
    };
    let (old, new) = (named(difference.old)?, named(difference.new)?);
    let strictness = |actions: &str| {
        let actions = actions.to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| actions.contains(word));
        let known = [
            has(&["deny", "enforce"]),
            has(&["warn"]),
            has(&["audit", "dryrun"]),
        ];
        known.contains(&true).then_some(known)
    };
    let remark = Remark::new(
        Risk::of_strictness(strictness(&old)?, strictness(&new)?),
        format!("goes from {old} to {new}"),
    );
    // The sections show a guardrail's results, but not what is done about them.
    Some(if id.kind == "Guardrail" {
        remark
    } else {
        remark.evaluated()
    })
}
