//! Where Kyverno's ClusterPolicies and Policies apply. Each rule is followed one matched kind at a time.

use super::{Applicability, Coverage, KindPattern, glob, honours_exception};
use crate::{
    base::{Key, Labels, Name},
    crd::effective_policy::Action,
    model::{
        core::Namespace,
        kyverno::{Config, Exception, FailureAction, Filter, GlobSelector, Match, Override, Policy, Rule, Spec},
    },
    snapshot::{Kind, Snapshot},
};

pub fn applicabilities(snapshot: &Snapshot, namespace: &Namespace) -> Vec<Applicability> {
    let honoured = snapshot.all::<Exception>(Kind::Exception).filter(|(key, _)| honours_exception(snapshot, key));
    let place = Place { snapshot, namespace, exceptions: honoured.collect() };
    let applicabilities = |kind: Kind, scope: &str| {
        let policies = snapshot.within::<Policy>(kind, scope);
        policies
            .map(|(key, it)| Applicability { kind: kind.name(), name: key.name.clone(), parts: place.parts(key, it) })
            .collect::<Vec<_>>()
    };
    let mut found = applicabilities(Kind::ClusterPolicy, "");
    found.extend(applicabilities(Kind::Policy, &namespace.name));
    found
}

/// What Kyverno's ConfigMap lets through to admission, of one kind in the namespace.
pub fn gate(snapshot: &Snapshot, namespace: &Namespace, kind: &KindPattern) -> Coverage {
    let Some(config) = snapshot.only::<Config>(Kind::KyvernoConfig) else { return Coverage::Full };
    if !config.namespace_selector.matches(&namespace.labels) {
        return Coverage::Exempt("the webhooks selector in Kyverno's ConfigMap leaves this namespace out".into());
    }
    let by_request = config.exempts_requests.map(|key| format!("{key} in Kyverno's ConfigMap exempts some requests"));
    let filters = config.filters.iter().filter(|it| it.kind.covers(kind) && glob(&it.namespace, &namespace.name));
    filters.fold(by_request.map_or(Coverage::Full, |why| Coverage::Partial(why.into())), |coverage, filter| {
        let skips = match filter.name.as_str() {
            "*" => Coverage::Full,
            name if kind.kind == "Namespace" => Coverage::only_if(glob(name, &namespace.name), ""),
            name => Coverage::only_if(!name.is_empty(), "").and(Coverage::partly_if(true, "")),
        };
        coverage.minus(&skips, || format!("resourceFilters in Kyverno's ConfigMap skips {}", kind.kind).into())
    })
}

struct Place<'a> {
    snapshot: &'a Snapshot,
    namespace: &'a Namespace,
    exceptions: Vec<(&'a Key, &'a Exception)>,
}

impl Place<'_> {
    fn parts(&self, key: &Key, policy: &Policy) -> Vec<(Action, Coverage)> {
        let spec = &policy.spec;
        let admits = spec.admission != Some(false);
        let active = Coverage::only_if(!policy.unready, "Kyverno reports that it is not Ready")
            .and(Coverage::only_if(
                !policy.generated,
                "the ValidatingAdmissionPolicy that Kyverno made from it stands in for it",
            ))
            .and(Coverage::only_if(admits || spec.background != Some(false), "admission and background are both off"))
            .and(Coverage::partly_if(spec.webhook_configuration.match_conditions.0, "it has match conditions"));
        let mut parts = Vec::new();
        for (index, rule) in spec.rules.iter().enumerate() {
            let action = match () {
                () if rule.mutate.0 => Action::Mutate,
                () if rule.generate.0 => Action::Generate,
                () if rule.validate.is_none() && rule.verify_images.is_empty() => continue,
                () if admits && self.enforces(spec, rule) => Action::Deny,
                () => Action::Audit,
            };
            let coverage = (active.clone().and(self.rule(key, policy, rule)))
                .and(Coverage::only_if(admits || action == Action::Audit, "admission is off"))
                .and(Coverage::partly_if(rule.preconditions.0 || rule.cel_preconditions.0, "a rule has preconditions"))
                .and(Coverage::partly_if(index > 0 && spec.apply_rules == "One", "an earlier rule may apply instead"));
            parts.extend(
                (action == Action::Audit && admits && spec.emit_warning).then(|| (Action::Warn, coverage.clone())),
            );
            parts.push((action, coverage));
        }
        parts
    }

    fn rule(&self, key: &Key, policy: &Policy, rule: &Rule) -> Coverage {
        let per_kind = rule.r#match.filters().flat_map(|filter| &filter.resources.kinds).flat_map(|kind| {
            let in_scope = kind.kind == "Namespace" || kind.is_namespaced(&self.snapshot.catalog) != Some(false);
            let coverage = Coverage::only_if(in_scope, "it matches only cluster-scoped kinds")
                .and(self.selects(&rule.r#match, kind));
            let coverage = match self.selects(&rule.exclude, kind) {
                Coverage::Full if rule.exclude.filters().all(|it| it.resources.kinds.is_empty()) => {
                    coverage.and(Coverage::None("its exclude covers this namespace".into()))
                }
                excluded => coverage.minus(&excluded, || "its exclude covers requests here".into()),
            };
            let copies = if kind.kind == "Pod" && !coverage.is_none() { autogen(policy, rule) } else { Vec::new() };
            [(kind.clone(), rule.name.clone())].into_iter().chain(copies).map(move |(kind, name)| {
                match coverage.clone() {
                    coverage if coverage.is_none() => coverage,
                    // Background reports disregard the ConfigMap's filters.
                    coverage if policy.spec.admission == Some(false) => self.except(coverage, key, &name, &kind),
                    coverage => {
                        self.except(coverage.and(gate(self.snapshot, self.namespace, &kind)), key, &name, &kind)
                    }
                }
            })
        });
        Coverage::across(per_kind)
    }

    fn except(&self, coverage: Coverage, policy: &Key, rule: &str, kind: &KindPattern) -> Coverage {
        self.exceptions.iter().fold(coverage, |coverage, (key, exception)| {
            let mut named = exception.exceptions.iter().filter(|it| it.names(policy)).flat_map(|it| &it.rule_names);
            if !named.any(|pattern| glob(pattern, rule)) {
                return coverage;
            }
            let conditional = Coverage::partly_if(exception.conditions.0 || exception.pod_security.0, "");
            coverage.minus(&self.selects(&exception.r#match, kind).and(conditional), || {
                format!("PolicyException {key} exempts requests").into()
            })
        })
    }

    fn selects(&self, block: &Match, kind: &KindPattern) -> Coverage {
        let each = |filter: &Filter| self.filter(filter, kind);
        let listed = block
            .any
            .iter()
            .map(each)
            .reduce(Coverage::or)
            .or_else(|| block.all.iter().map(each).reduce(Coverage::and));
        listed.unwrap_or_else(|| each(&block.flat))
    }

    fn filter(&self, filter: &Filter, kind: &KindPattern) -> Coverage {
        let (it, Namespace { name, labels, .. }) = (&filter.resources, self.namespace);
        let kinds = match () {
            () if *filter == Filter::default() => return Coverage::None("its match is empty".into()),
            () if it.kinds.is_empty()
                || it.kinds.iter().any(|own| own.covers(kind) && kind.stays_in(own, &self.snapshot.catalog)) =>
            {
                Coverage::Full
            }
            () if it.kinds.iter().any(|own| kind.covers(own)) => Coverage::Partial("it covers some kinds only".into()),
            () => return Coverage::None("its match selects no kind here".into()),
        };
        let mut names = it.names.iter().chain(&it.name).filter(|it| !it.is_empty()).peekable();
        let named = names.peek().is_some();
        let object = if kind.kind == "Namespace" {
            Coverage::only_if(it.namespace_selector.is_none(), "a namespaceSelector never matches a Namespace itself")
                .and(Coverage::only_if(!named || names.any(|it| glob(it, name)), "its names leave this namespace out"))
                .and(Coverage::only_if(
                    matches(it.selector.as_ref(), labels),
                    "its selector does not match this namespace",
                ))
        } else {
            Coverage::only_if(matches(it.namespace_selector.as_ref(), labels), "its namespaceSelector does not match")
                .and(Coverage::partly_if(named && names.all(|it| it != "*"), "it selects objects by name"))
                .and(Coverage::partly_if(it.selector.is_some(), "it selects objects by label"))
        };
        kinds
            .and(Coverage::only_if(
                it.namespaces.is_empty() || self.is_among(&it.namespaces),
                "its namespaces leave this one out",
            ))
            .and(object)
            .and(Coverage::partly_if(it.annotations.0, "it selects objects by annotation"))
            .and(Coverage::partly_if((1..4).contains(&it.operations.len()), "it selects by operation"))
            .and(Coverage::partly_if(
                filter.subjects.0 || filter.roles.0 || filter.cluster_roles.0,
                "it selects by requester",
            ))
    }

    fn is_among(&self, patterns: &[Name]) -> bool {
        patterns.iter().any(|pattern| glob(pattern, &self.namespace.name))
    }

    /// Kyverno's engine and its policy cache each work out an action, and a request is blocked only if both enforce.
    fn enforces(&self, spec: &Spec, rule: &Rule) -> bool {
        let first = |overrides: &[Override], either: bool| {
            let applies = |it: &&Override| {
                let by_name = (!it.namespaces.is_empty()).then(|| self.is_among(&it.namespaces));
                match (by_name, it.namespace_selector.as_ref().map(|it| matches(Some(it), &self.namespace.labels))) {
                    (Some(by_name), Some(by_labels)) if either => by_name || by_labels,
                    (by_name, by_labels) => by_name != Some(false) && by_labels != Some(false),
                }
            };
            overrides.iter().filter(applies).find_map(|it| it.action)
        };
        let (shared, fallback) = (&spec.validation_failure_action_overrides, spec.validation_failure_action);
        let enforce = Some(FailureAction::Enforce);
        let Some(validate) = &rule.validate else {
            let own =
                rule.verify_images.iter().filter_map(|it| it.failure_action).max_by_key(|it| Some(*it) == enforce);
            return own.or(first(shared, false)).or(fallback) == enforce;
        };
        let own = &validate.failure_action_overrides;
        let engine = first(own, false).or(validate.failure_action).or(first(shared, false)).or(fallback);
        let cache = first(if own.is_empty() { shared } else { own }, true).or(validate.failure_action).or(fallback);
        engine == enforce && cache == enforce
    }
}

fn matches(selector: Option<&GlobSelector>, labels: &Labels) -> bool {
    selector.is_none_or(|it| {
        let carried = |(key, value): (&String, &String)| labels.iter().any(|(k, v)| glob(key, k) && glob(value, v));
        it.globs.iter().all(carried) && it.expressions.as_ref().is_some_and(|expressions| expressions.matches(labels))
    })
}

/// The copies of a Pod rule that Kyverno makes for pod controllers: their kinds, and their names.
fn autogen(policy: &Policy, rule: &Rule) -> Vec<(KindPattern, Name)> {
    let plain = rule.r#match.filters().chain(rule.exclude.filters()).map(|it| &it.resources).all(|it| {
        let picks_objects = it.name.is_some() || !it.names.is_empty() || it.selector.is_some() || it.annotations.0;
        !picks_objects && it.kinds.iter().all(|kind| kind.kind == "Pod" && kind.subresource.is_empty())
    });
    let controllers = policy.autogen.as_deref().unwrap_or("DaemonSet,Deployment,Job,StatefulSet,CronJob");
    let copy = |kind: &str| {
        (
            kind.into(),
            smol_str::format_smolstr!("autogen-{}{}", if kind == "CronJob" { "cronjob-" } else { "" }, rule.name),
        )
    };
    controllers.split(',').map(str::trim).filter(|it| plain && !rule.generate.0 && *it != "none").map(copy).collect()
}
