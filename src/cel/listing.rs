//! The functions by which a Guardrail lists subjects and callers.
//!
//! Their arguments are literals, so what an expression reads is known from its text. Each call
//! becomes a variable, which whoever evaluates the expression binds.

use ::cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, Expr, LiteralValue, operators as op},
};

use super::tree::literal_text;
use crate::{
    base::{
        Name,
        text::{did_you_mean, join},
    },
    catalog::Catalog,
    rbac::{Action, VERBS},
};

pub const WHO_CAN: &str = "whoCan";
pub const CLUSTER_ADMINS: &str = "clusterAdmins";
pub const WHO_CAN_REACH: &str = "whoCanReach";
pub const DIRECT: &str = "direct";
pub const FUNCTIONS: [&str; 3] = [WHO_CAN, CLUSTER_ADMINS, WHO_CAN_REACH];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listing {
    /// Those who can do any one of these, which differ only in their verbs.
    Holders(Vec<Action>),
    ClusterAdmins,
    /// Those who can connect to the object of this kind and name, or with `None` to any workload.
    Callers(Option<(Name, Name)>),
}

impl Listing {
    pub(super) fn parse(call: &CallExpr) -> Result<Self, String> {
        let texts: Option<Vec<&str>> = call.args.iter().map(literal_text).collect();
        match (call.func_name.as_str(), texts.as_deref()) {
            (CLUSTER_ADMINS, Some([])) => Ok(Self::ClusterAdmins),
            (CLUSTER_ADMINS, _) => Err(format!("{CLUSTER_ADMINS} takes no argument")),
            (WHO_CAN_REACH, Some([])) => Ok(Self::Callers(None)),
            (WHO_CAN_REACH, Some([object])) => destination(object).map(Some).map(Self::Callers),
            (WHO_CAN_REACH, _) => Err(format!(
                "{WHO_CAN_REACH} takes nothing, or one literal such as 'deployment/db'"
            )),
            _ => actions(&call.args).map(Self::Holders),
        }
    }

    /// A name that no source text can spell.
    pub fn variable(&self) -> String {
        match self {
            Self::Holders(actions) => format!("@{WHO_CAN}({})", join(actions, ", ")),
            other => format!("@{other:?}"),
        }
    }
}

fn destination(text: &str) -> Result<(Name, Name), String> {
    let Some((kind, name)) = text.split_once('/') else {
        return Err(format!(
            "write {text} with its kind, as in deployment/{text}"
        ));
    };
    let catalog = Catalog::built_in();
    let kind = match catalog.resolve(kind) {
        Ok(resource) => resource.kind.clone(),
        Err(_) if kind.eq_ignore_ascii_case("rollout") => "Rollout".into(),
        Err(unresolved) => return Err(unresolved.to_string()),
    };
    Ok((kind, name.into()))
}

fn actions(arguments: &[IdedExpr]) -> Result<Vec<Action>, String> {
    let usage = || {
        format!(
            "{WHO_CAN} takes literals: a verb or a list of them, a resource, and optionally a name"
        )
    };
    let (verbs, rest) = arguments.split_first().ok_or_else(usage)?;
    let verbs: Option<Vec<&str>> = match &verbs.expr {
        Expr::List(list) => list.elements.iter().map(literal_text).collect(),
        _ => literal_text(verbs).map(|verb| vec![verb]),
    };
    let verbs = verbs.filter(|own| !own.is_empty()).ok_or_else(usage)?;
    let rest: Option<Vec<&str>> = rest.iter().map(literal_text).collect();
    let (written, name) = match rest.as_deref() {
        Some([resource]) => (*resource, ""),
        Some([resource, name]) => (*resource, *name),
        _ => return Err(usage()),
    };

    let catalog = Catalog::built_in();
    let (resource, subresource) = written.split_once('/').unwrap_or((written, ""));
    let target = catalog
        .target(resource)
        .map_err(|error| error.to_string())?;
    let resource = &target.resource;
    if let Some(unresolved) = target
        .unresolved
        .as_ref()
        .filter(|_| catalog.knows_all_of(&resource.group))
    {
        return Err(unresolved.to_string());
    }
    // The kubelet has subresources that the API server does not serve.
    let is_built_in = !resource.versions.is_empty();
    let served = || resource.subresources.iter().map(Name::as_str);
    if is_built_in
        && resource.plural != "nodes"
        && !subresource.is_empty()
        && !served().any(|own| own == subresource)
    {
        let guess = did_you_mean(subresource, served());
        let cure = if guess.is_empty() {
            "; a name is the third argument"
        } else {
            &guess
        };
        return Err(format!(
            "{} has no subresource {subresource}{cure}",
            resource.plural
        ));
    }
    let action = |verb: &&str| {
        let guess = did_you_mean(verb, VERBS.into_iter().filter(|own| *own != "*"));
        if !VERBS.contains(verb) && (is_built_in || !guess.is_empty()) {
            return Err(format!(
                "{verb:?} is not a verb that Kubernetes uses{guess}"
            ));
        }
        let action = Action::resource(verb, &resource.group, &resource.plural);
        Ok(action.subresource(subresource).name(name))
    };
    verbs.iter().map(action).collect()
}

/// How many listings the expression tests entry by entry, if that is all that it does: as in
/// `whoCan(...).all(s, ...)` and `!whoCan(...).filter(s, ...).exists(s, ...)`, or several joined by `&&`.
pub(super) fn tested_one_by_one(expr: &IdedExpr) -> Option<usize> {
    let is_loop_from = |expr: &IdedExpr, start: bool| match &expr.expr {
        Expr::Comprehension(fold) => {
            fold.accu_init.expr == Expr::Literal(LiteralValue::Boolean(start.into()))
                && ranges_over_a_listing(fold)
        }
        _ => false,
    };
    match &expr.expr {
        Expr::Call(call) if call.func_name == op::LOGICAL_AND => {
            call.args.iter().map(tested_one_by_one).sum()
        }
        Expr::Call(call) if call.func_name == op::LOGICAL_NOT => {
            is_loop_from(call.args.first()?, false).then_some(1)
        }
        _ => is_loop_from(expr, true).then_some(1),
    }
}

fn ranges_over_a_listing(fold: &ComprehensionExpr) -> bool {
    match &fold.iter_range.expr {
        Expr::Call(call) => call.target.is_none() && FUNCTIONS.contains(&call.func_name.as_str()),
        // A filter or a map.
        Expr::Comprehension(inner) => {
            matches!(inner.accu_init.expr, Expr::List(_)) && ranges_over_a_listing(inner)
        }
        _ => false,
    }
}
