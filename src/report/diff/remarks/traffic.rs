//! NetworkPolicies and AuthorizationPolicies. The first one that selects a pod shuts out all that it
//! does not allow, and each further one can only allow more.

use serde_json::Value;

use super::{
    NOT_WORKED_OUT, Remark,
    isolation::{Isolation, match_labels},
    width::{self, Width},
};
use crate::{
    base::{json::items, show_labels},
    model::istio::{DRY_RUN_ANNOTATION, is_dry_run},
    report::diff::{
        Risk,
        objects::{Difference, Id, differences, form},
    },
};

/// The fields that hold what is allowed. Istio's policies have only the last.
const LISTS: [&str; 3] = ["ingress", "egress", MESH_LIST];
pub const MESH_LIST: &str = "rules";

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Allow,
    Deny,
    /// It only logs.
    Nothing,
    Custom,
}

struct Policy<'a>(&'a Value);

impl<'a> Policy<'a> {
    fn action(&self) -> Action {
        match self.0["spec"]["action"].as_str() {
            _ if is_dry_run(&self.0[DRY_RUN_ANNOTATION]) => Action::Nothing,
            None => Action::Allow,
            Some("DENY") => Action::Deny,
            Some("AUDIT") => Action::Nothing,
            Some(_) => Action::Custom,
        }
    }

    /// Null for every pod of the namespace.
    fn subject(&self) -> &'a Value {
        let spec = &self.0["spec"];
        let fields = ["podSelector", "selector", "targetRef", "targetRefs"];
        fields
            .iter()
            .find_map(|name| spec.get(name))
            .unwrap_or(&Value::Null)
    }

    /// Those of the [`LISTS`] that it is about.
    fn lists(&self) -> impl Iterator<Item = &'static str> {
        let types = items(&self.0["spec"]["policyTypes"]);
        LISTS.into_iter().filter(move |list| match *list {
            MESH_LIST => types.is_empty(),
            list => types
                .iter()
                .filter_map(Value::as_str)
                .any(|own| own.eq_ignore_ascii_case(list)),
        })
    }

    fn pods(&self) -> String {
        let labels = match_labels(self.subject());
        match self.subject() {
            Value::Null => "every pod".into(),
            _ if labels.is_empty() => "the pods that it selects".into(),
            _ => format!("pods with {}", show_labels(&labels)),
        }
    }
}

/// The lists by which a policy shuts pods off, each with those pods.
pub fn limits(id: &Id, object: &Value) -> Vec<(&'static str, Value)> {
    let form = form(id, object, false);
    let policy = Policy(&form);
    let lists = policy.lists().filter(|_| policy.action() == Action::Allow);
    lists.map(|list| (list, policy.subject().clone())).collect()
}

/// A policy that comes is set beside those that were there, and one that goes beside those that will
/// be.
pub fn remarks(
    id: &Id,
    forms: [Option<Value>; 2],
    [before, after]: &[Isolation<'_>; 2],
) -> Vec<Remark> {
    // One that does nothing is as good as none.
    let in_force = |form: &&Value| Policy(form).action() != Action::Nothing;
    match forms.each_ref().map(|form| form.as_ref().filter(in_force)) {
        [Some(old), Some(new)] => {
            let actions = [old, new].map(|form| Policy(form).action());
            let is_still_isolated =
                |list| after.holds(&id.key.namespace, list, Policy(old).subject()) == Some(true);
            let is_taken_over = Policy(old).lists().all(is_still_isolated);
            let mut changed = differences(old, new);
            changed.retain(|own| {
                !(is_taken_over && own.field() == "policyTypes" && own.added().is_empty())
            });
            changed.iter().map(|own| of_edit(own, actions)).collect()
        }
        [None, Some(new)] => coming_or_going(id, &Policy(new), true, before),
        [Some(old), None] => coming_or_going(id, &Policy(old), false, after),
        [None, None] if forms[0] == forms[1] => Vec::new(),
        [None, None] => vec![Remark::new(Risk::Neutral, "changes only what is logged").evaluated()],
    }
}

fn coming_or_going(
    id: &Id,
    policy: &Policy<'_>,
    is_coming: bool,
    isolation: &Isolation<'_>,
) -> Vec<Remark> {
    let pods = policy.pods();
    let say = |risk: Risk, coming: String, going: String| match is_coming {
        true => Remark::new(risk, coming).evaluated(),
        false => Remark::new(risk.reversed(), going).evaluated(),
    };
    let of_list = |list: &'static str| {
        let traffic = match list {
            "ingress" => "connections to",
            "egress" => "connections from",
            _ => "requests to",
        };
        let allows = !items(&policy.0["spec"][list]).is_empty();
        let opens = || {
            say(
                Risk::Weakens,
                format!("allows more {traffic} {pods}"),
                format!("allows fewer {traffic} {pods}"),
            )
        };
        let isolates = || {
            let how = if allows { "limits" } else { "denies all" };
            say(
                Risk::Tightens,
                format!("{how} {traffic} {pods}"),
                format!("lifts the limits on {traffic} {pods}"),
            )
        };
        match (
            policy.action(),
            isolation.holds(&id.key.namespace, list, policy.subject()),
        ) {
            (Action::Deny, _) => say(
                Risk::Tightens,
                format!("denies {traffic} {pods}"),
                format!("stops denying {traffic} {pods}"),
            ),
            (Action::Allow, Some(true)) if allows => opens(),
            (Action::Allow, Some(true)) => say(
                Risk::Neutral,
                "denies what was denied already".into(),
                "leaves another policy that does the same".into(),
            ),
            (Action::Allow, is_isolated) if !allows || is_isolated == Some(false) => isolates(),
            // It takes in whichever pods were shut off.
            (Action::Allow, None) if is_coming && policy.subject().is_null() => opens(),
            (Action::Allow, _) => {
                let text =
                    format!("changes which {traffic} {pods} are allowed, beside other policies");
                say(Risk::Unknown, text.clone(), text)
            }
            _ => say(Risk::Unknown, NOT_WORKED_OUT.into(), NOT_WORKED_OUT.into()),
        }
    };
    policy.lists().map(of_list).collect()
}

fn of_edit(difference: &Difference<'_>, actions: [Action; 2]) -> Remark {
    let path = difference.path.strip_prefix(&["spec"]).unwrap_or_default();
    let width =
        width::of(difference, path).filter(|_| LISTS.iter().any(|list| path.starts_with(&[list])));
    let (risk, effect) = match (actions, width) {
        ([Action::Allow, Action::Allow], Some(Width::Wider)) => (Risk::Weakens, "allows more"),
        ([Action::Allow, Action::Allow], Some(Width::Narrower)) => (Risk::Tightens, "allows less"),
        ([Action::Deny, Action::Deny], Some(Width::Wider)) => (Risk::Tightens, "denies more"),
        ([Action::Deny, Action::Deny], Some(Width::Narrower)) => (Risk::Weakens, "denies less"),
        ([Action::Deny, Action::Allow], _) if path == ["action"] => {
            (Risk::Weakens, "allows what it denied")
        }
        _ if path == ["policyTypes"] && !difference.removed().is_empty() => {
            (Risk::Weakens, "limits less")
        }
        _ => return Remark::new(Risk::Unknown, difference.to_string()),
    };
    Remark::new(risk, format!("{effect}: it {difference}"))
}
