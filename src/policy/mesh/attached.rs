//! AuthorizationPolicies and RequestAuthentications. They add up, so there is no winner.

use std::collections::BTreeSet;

use super::{
    AUTHORIZATION_POLICIES, Member, REQUEST_AUTHENTICATIONS, Revision, coverage,
    resolver::{self, is_discovered, root_namespace},
};
use crate::{
    base::{LabelIndex, Labels, Name, SelectorIndex, requirements, selects, text::join},
    crd::effective_policy::{Attached, Authorization, DataPlane, Effect},
    finding::ObjectRef,
    model::{
        core::Namespace,
        istio::{
            Attachment, AuthorizationPolicy, JwtRule, RequestAuthentication,
            authorization::{Action, Rule},
        },
        workload::GATEWAY_LABEL,
    },
    policy::workloads,
    snapshot::{Body, Input, Inputs, Kind, Place, Snapshot, Table},
};

/// What decides which policies attach to a given pod.
pub fn policy_inputs() -> Inputs {
    let kinds = [
        AUTHORIZATION_POLICIES.kind(),
        REQUEST_AUTHENTICATIONS.kind(),
    ];
    resolver::inputs().and([
        Input::new(Place::Own, kinds),
        Input::new(Place::Root(root_namespace), kinds),
    ])
}

/// What decides which are listed for a namespace.
pub fn attached_inputs() -> Inputs {
    let workloads = workloads::input(Place::Own).when(hangs_on_workloads);
    policy_inputs().and([workloads.unless_forbidden()])
}

fn hangs_on_workloads(snapshot: &Snapshot, namespace: &str) -> bool {
    let root = root_namespace(snapshot);
    let mut inherited = attachments(snapshot, root).filter(|_| root != namespace);
    inherited.any(|own| !own.selector.is_empty() || own.revision.is_some())
        || attachments(snapshot, namespace).any(|own| own.revision.is_some())
}

/// Those of both kinds in one namespace.
pub fn attachments<'a>(
    snapshot: &'a Snapshot,
    namespace: &str,
) -> impl Iterator<Item = &'a Attachment> + use<'a> {
    let authorizing = snapshot.within(&AUTHORIZATION_POLICIES, namespace);
    let authenticating = snapshot.within(&REQUEST_AUTHENTICATIONS, namespace);
    let authorizing = authorizing.map(|(_, own)| &own.attachment);
    authorizing.chain(authenticating.map(|(_, own)| &own.attachment))
}

/// The policies of one kind that istiod takes into account for a namespace, the root's first.
pub struct InScope<'a, T> {
    pub all: Vec<&'a T>,
    index: SelectorIndex,
}

impl<'a, T: AsRef<Attachment> + Body> InScope<'a, T> {
    pub fn new(snapshot: &'a Snapshot, table: &'static Table<T>, namespace: &str) -> Self {
        let root = root_namespace(snapshot);
        let inherits = root != namespace && is_discovered(snapshot, root);
        let inherited = snapshot.within(table, root);
        let inherited = inherited.filter(|(_, policy)| inherits && reaches_out(policy.as_ref()));
        let mut all = Vec::new();
        if is_discovered(snapshot, namespace) {
            all.extend(
                inherited
                    .chain(snapshot.within(table, namespace))
                    .map(|(_, own)| own),
            );
        }
        let selectors = all.iter().map(|own| requirements(&own.as_ref().selector));
        Self {
            index: SelectorIndex::new(selectors),
            all,
        }
    }

    /// Those that would attach to the workload, if it is in the mesh.
    pub fn on(&self, member: &Member<'_>) -> Vec<&'a T> {
        let candidates = self.index.candidates(&member.pod.labels).into_iter();
        let candidates = candidates.map(|position| self.all[position]);
        candidates
            .filter(|own| attaches(own.as_ref(), member))
            .collect()
    }
}

/// A target is in its policy's own namespace, except the class of all waypoints.
fn reaches_out(policy: &Attachment) -> bool {
    let mut targets = policy.targets.iter();
    policy.targets.is_empty() || targets.any(|target| target.kind == "GatewayClass")
}

fn attaches(policy: &Attachment, member: &Member<'_>) -> bool {
    let gateway = member.pod.label(GATEWAY_LABEL);
    let mut targets = policy.targets.iter();
    let is_aimed_at = match member.plane {
        DataPlane::Ambient => policy.targets.is_empty() && !policy.blank_selector,
        _ if policy.targets.is_empty() => true,
        _ => targets.any(|target| target.kind == "Gateway" && Some(&*target.name) == gateway),
    };
    is_aimed_at
        && selects(&policy.selector, &member.pod.labels)
        && policy
            .revision
            .as_ref()
            .is_none_or(|own| *own == member.revision.name)
}

/// What a namespace's status lists.
pub struct Listed<'a> {
    authorizing: Vec<&'a AuthorizationPolicy>,
    authenticating: Vec<&'a RequestAuthentication>,
    revision: Name,
    is_ambient: bool,
}

impl<'a> Listed<'a> {
    /// `also` are the labels of pods to count beside the namespace's workloads.
    pub fn new(snapshot: &'a Snapshot, namespace: &Namespace, also: &[Labels]) -> Self {
        let name = &namespace.name;
        let knows_pods = hangs_on_workloads(snapshot, name)
            && snapshot.refusals(workloads::kinds()).is_empty()
            && workloads::are_known(snapshot, name);
        let members = match knows_pods {
            true => coverage::members(snapshot, namespace),
            false => Vec::new(),
        };
        let pods = Vec::from_iter(members.iter().map(|own| &own.pod.labels).chain(also));
        let index = LabelIndex::new(pods.iter().copied());
        let revision = |labels| Revision::of(snapshot, namespace, labels).name;
        let mut revisions =
            BTreeSet::from_iter(members.iter().map(|own| own.revision.name.clone()));
        revisions.extend(also.iter().map(Some).chain([None]).map(revision));

        let is_listed = |policy: &Attachment| {
            let selector = &policy.selector;
            let is_picky = knows_pods && policy.key.namespace != *name && !selector.is_empty();
            let mut candidates = index.candidates(&requirements(selector));
            policy
                .revision
                .as_ref()
                .is_none_or(|own| revisions.contains(own))
                && (!is_picky || candidates.any(|position| selects(selector, pods[position])))
        };
        let mut authorizing = InScope::new(snapshot, &AUTHORIZATION_POLICIES, name).all;
        let mut authenticating = InScope::new(snapshot, &REQUEST_AUTHENTICATIONS, name).all;
        authorizing.retain(|policy| is_listed(&policy.attachment));
        authenticating.retain(|policy| is_listed(&policy.attachment));
        Self {
            authorizing,
            authenticating,
            revision: revision(None),
            is_ambient: super::ambient::is_ambient(namespace),
        }
    }

    pub fn entries(&self) -> Vec<(ObjectRef, Attached)> {
        let authorizing = self.authorizing.iter().map(|policy| {
            let (object, entry) = entry(AUTHORIZATION_POLICIES.kind(), &policy.attachment);
            let is_told_by_rules = !policy.matches_everything();
            let rules = policy.rules.iter().filter(|_| is_told_by_rules);
            let entry = Attached {
                action: Some(policy.action.to_string()),
                dry_run: policy.dry_run,
                effect: effect(policy),
                rules: rules.map(Rule::show_discreetly).collect(),
                matches_everything: !is_told_by_rules,
                ..entry
            };
            (object, entry)
        });
        let authenticating = self.authenticating.iter().map(|policy| {
            let (object, entry) = entry(REQUEST_AUTHENTICATIONS.kind(), &policy.attachment);
            let entry = Attached {
                effect: "checks tokens".into(),
                rules: policy.rules.iter().map(show_jwt).collect(),
                ..entry
            };
            (object, entry)
        });
        authorizing.chain(authenticating).collect()
    }

    pub fn authorization(&self) -> Authorization {
        let with = |action| {
            let policies = self.authorizing.iter().copied();
            policies.filter(move |own| own.is_enforced() && own.action == action)
        };
        let is_for_all = |policy: &&AuthorizationPolicy| {
            let own = &policy.attachment;
            own.is_for_every_pod()
                && !(own.blank_selector && self.is_ambient)
                && own
                    .revision
                    .as_ref()
                    .is_none_or(|own| *own == self.revision)
        };
        let sweeps = |action| {
            with(action)
                .filter(is_for_all)
                .any(|own| own.matches_everything())
        };
        let has_rules = |action| with(action).any(|own| !own.rules.is_empty());
        let is_closed = with(Action::Allow).any(|own| is_for_all(&own)) && !sweeps(Action::Allow);
        let admits_all =
            with(Action::Allow).all(|own| own.matches_everything()) || sweeps(Action::Allow);
        let lets_anyone_in = with(Action::Allow)
            .filter(is_for_all)
            .flat_map(|own| &own.rules)
            .any(Rule::is_sweeping);
        let effect = if sweeps(Action::Deny) || (is_closed && !has_rules(Action::Allow)) {
            Effect::DeniesAll
        } else if admits_all && !has_rules(Action::Deny) && !has_rules(Action::Custom) {
            Effect::AllowsAll
        } else {
            Effect::Rules
        };
        Authorization {
            denies_by_default: (is_closed && !lets_anyone_in) || effect == Effect::DeniesAll,
            effect,
        }
    }
}

fn entry(kind: Kind, policy: &Attachment) -> (ObjectRef, Attached) {
    let targets = policy.targets.iter();
    let entry = Attached {
        kind: kind.name().into(),
        policy: policy.key.to_string(),
        selector: policy.selector.clone(),
        targets: targets
            .map(|own| format!("{}/{}", own.kind, own.name))
            .collect(),
        ..Attached::default()
    };
    (kind.object(&policy.key), entry)
}

fn effect(policy: &AuthorizationPolicy) -> String {
    let what = match &policy.rules[..] {
        [] => "nothing",
        _ if policy.matches_everything() => "everything",
        _ => "what matches",
    };
    match policy.action {
        Action::Allow if policy.dry_run => format!("only logs; would allow {what}"),
        Action::Deny | Action::Custom if policy.dry_run => {
            format!("only logs; would refuse {what}")
        }
        Action::Allow if policy.rules.is_empty() => "denies all that no other policy allows".into(),
        Action::Allow => format!("allows {what}"),
        Action::Deny => format!("denies {what}"),
        Action::Audit => format!("logs {what}"),
        Action::Custom => format!("asks {} about {what}", policy.provider),
    }
}

fn show_jwt(rule: &JwtRule) -> String {
    let issuer = if rule.issuer.is_empty() {
        "any issuer"
    } else {
        &rule.issuer
    };
    match &rule.audiences[..] {
        [] => format!("from {issuer}"),
        audiences => format!("from {issuer} for {}", join(audiences, ", ")),
    }
}
