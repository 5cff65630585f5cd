//! Who holds a right, and who can obtain it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::rights::{Grant, RBAC_ONLY, one_per_binding};
use crate::{
    base::{Key, Name},
    finding::ObjectRef,
    policy::{executor::derived::loans, workloads},
    rbac::{
        self, Action, Binding, Power, Rbac, Rule, Subject, SubjectKind, allows, allows_some,
        role_title,
    },
    routes::{self, Goal, Holders},
    snapshot::Snapshot,
};

pub const NOT_FOLLOWED: &str = "An admission policy may close a route. Other authorizers, operators and stored credentials may open more.";

/// A goal, and where it is wanted.
pub struct Asked {
    pub goal: Goal,
    /// Empty for cluster-wide, and `None` for any namespace.
    pub namespace: Option<Name>,
}

impl std::fmt::Display for Asked {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.goal.words(self.namespace.as_deref()))
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WhoCan<'a> {
    action: String,
    pub subjects: Vec<Holder<'a>>,
    /// Those who hold the right for some objects only. The rules say which.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub named_only: Vec<Holder<'a>>,
    note: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder<'a> {
    kind: &'a SubjectKind,
    name: &'a Name,
    namespace: &'a Name,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub built_in: bool,
    /// Which of them it holds, if several were asked about.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub verbs: BTreeSet<&'a Name>,
    pub grants: Vec<Grant<'a>>,
}

/// The grants of each subject.
type Granted<'a> = BTreeMap<&'a Subject, Vec<rbac::Grant<'a>>>;

pub fn who_can<'a>(rbac: &'a Rbac, asked: &'a Asked) -> WhoCan<'a> {
    let actions = match &asked.goal {
        Goal::ClusterAdmin => Power::Everything.actions(),
        Goal::Any(actions) => actions,
    };
    let bindings: Vec<_> = match asked.namespace.as_deref() {
        None => rbac.bindings().collect(),
        Some("") => rbac.bindings_in("").collect(),
        Some(own) => rbac.bindings_in("").chain(rbac.bindings_in(own)).collect(),
    };
    let granted = |fits: fn(&Rule, &Action) -> bool| {
        let mut granted = Granted::new();
        for &binding in &bindings {
            let mut rules = rbac.rules(binding).iter();
            let Some(rule) = rules.find(|rule| actions.iter().any(|own| fits(rule, own))) else {
                continue;
            };
            for subject in &binding.subjects {
                let grant = rbac::Grant {
                    binding,
                    subject,
                    rule,
                };
                granted.entry(subject).or_default().push(grant);
            }
        }
        granted
    };
    let holders = |granted: Granted<'a>, fits| {
        let holders = granted.into_iter();
        Vec::from_iter(
            holders.map(|(subject, grants)| holder(rbac, subject, grants, actions, fits)),
        )
    };
    let whole = granted(allows);
    let mut named = Granted::new();
    if actions.iter().all(|action| action.name.is_empty()) {
        named = granted(allows_some);
        named.retain(|subject, _| !whole.contains_key(subject));
    }
    WhoCan {
        action: asked.to_string(),
        subjects: holders(whole, allows as fn(&Rule, &Action) -> bool),
        named_only: holders(named, allows_some),
        note: RBAC_ONLY,
    }
}

fn holder<'a>(
    rbac: &'a Rbac,
    subject: &'a Subject,
    grants: Vec<rbac::Grant<'a>>,
    actions: &'a [Action],
    fits: fn(&Rule, &Action) -> bool,
) -> Holder<'a> {
    let is_held = |action: &&Action| {
        let mut rules = grants.iter().flat_map(|grant| rbac.rules(grant.binding));
        actions.len() > 1 && rules.any(|rule| fits(rule, action))
    };
    let is_default = |&rbac::Grant { binding, .. }: &rbac::Grant<'_>| {
        actions.iter().all(|action| {
            let mut rules = rbac.rules(binding).iter().filter(|rule| fits(rule, action));
            rules.all(|rule| binding.gives_by_default(subject, rule, action))
        })
    };
    Holder {
        kind: &subject.kind,
        name: &subject.name,
        namespace: &subject.namespace,
        built_in: !subject.is_everyone() && grants.iter().all(is_default),
        verbs: actions
            .iter()
            .filter(is_held)
            .map(|own| &own.verb)
            .collect(),
        grants: one_per_binding(grants),
    }
}

#[derive(Serialize)]
pub struct WhoCanIndirectly {
    action: String,
    /// Those with the shortest routes come first.
    pub subjects: Vec<Route>,
    note: &'static str,
    /// Who was left out, and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    kind: SubjectKind,
    name: Name,
    namespace: Name,
    #[serde(skip)]
    pub subject: Subject,
    /// It holds the right itself.
    direct: bool,
    /// It gets the right for some objects only.
    named_only: bool,
    pub built_in: bool,
    pub path: Vec<Step>,
    /// The objects of Flux and Argo CD that sync as it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub used_by: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct Step {
    pub subject: Subject,
    /// Such as `create pods in shop`.
    pub right: String,
    /// `None` where the step before has made it.
    pub binding: Option<String>,
    pub role: Option<String>,
    pub rule: Option<Rule>,
    /// What is done with the right. Empty if it is the one that is wanted, or is used together with
    /// the next.
    pub then: String,
}

impl From<routes::Step> for Step {
    fn from(step: routes::Step) -> Self {
        Self {
            right: step.does(),
            then: step.then(),
            binding: step.binding.as_deref().map(Binding::to_string),
            role: step.role.as_ref().map(role_title),
            rule: step.right.map(|right| right.rule),
            subject: step.subject,
        }
    }
}

fn routes(snapshot: &Snapshot, holders: &Holders<'_>) -> Vec<Route> {
    let syncs = loans::syncs_by_account(snapshot);
    let route = |holder: routes::Holder<'_>| {
        let Subject {
            kind,
            namespace,
            name,
        } = holder.subject.clone();
        let steps = holder.route();
        let used_by = syncs.get(&Key::new(namespace.clone(), name.clone()));
        Route {
            direct: matches!(&steps[..], [only] if only.is_the_goal()),
            named_only: holder.goal().is_only_partly_met_by(&steps),
            used_by: used_by
                .into_iter()
                .flatten()
                .map(ObjectRef::to_string)
                .collect(),
            built_in: holder.is_built_in,
            path: steps.into_iter().map(Step::from).collect(),
            subject: holder.subject.clone(),
            kind,
            name,
            namespace,
        }
    };
    let mut routes = Vec::from_iter(holders.iter().map(route));
    routes.sort_by_cached_key(|own| (!own.direct, own.path.len(), own.subject.clone()));
    routes
}

pub fn who_can_indirectly(
    snapshot: &Snapshot,
    asked: &Asked,
    holders: &Holders<'_>,
) -> WhoCanIndirectly {
    WhoCanIndirectly {
        action: asked.to_string(),
        subjects: routes(snapshot, holders),
        note: NOT_FOLLOWED,
        notes: Vec::from_iter(without_pods(snapshot, asked)),
    }
}

/// Says that the routes through pods are missing where the reason may be that the workloads are.
pub fn without_pods(snapshot: &Snapshot, asked: &Asked) -> Option<String> {
    let kinds = workloads::kinds();
    let (is_empty, place) = match asked.namespace.as_deref().unwrap_or_default() {
        "" => (!workloads::exist(snapshot), "the cluster"),
        own => {
            let mut keys = kinds
                .iter()
                .flat_map(|&kind| snapshot.keys_within(kind, own));
            (keys.next().is_none(), own)
        }
    };
    let verb = if snapshot.catalog.is_live() {
        "There is"
    } else {
        "The files have"
    };
    is_empty.then(|| {
        format!(
            "{verb} no workload in {place}. With one, whoever can take over a node may count too."
        )
    })
}
