//! Where ClusterPolicies and Policies apply. Each rule is followed one matched kind at a time.

use super::{
    EXCEPTIONS, POLICIES, action, autogen, config, exceptions, key_namespace, matching::Requests,
};
use crate::{
    base::Key,
    crd::effective_policy::Action,
    model::{
        core::Namespace,
        kyverno::{Exception, KindPattern, Policy, Rule},
    },
    policy::admission::{Applicability, Coverage, Request, unasked::Unasked},
    snapshot::{Kind, Snapshot},
};

pub fn applicabilities(snapshot: &Snapshot, namespace: &Namespace) -> Vec<Applicability> {
    each_placed(snapshot, namespace, None, |placed| {
        Some(Applicability {
            kind: placed.kind.name(),
            name: placed.key.name.clone(),
            parts: placed.parts(),
        })
    })
}

/// Those with a rule that may refuse or change the request.
pub fn selecting(
    snapshot: &Snapshot,
    namespace: &Namespace,
    request: &Request<'_>,
    kind: &KindPattern,
) -> Vec<Unasked> {
    each_placed(snapshot, namespace, Some(request), |placed| {
        let spec = &placed.policy.spec;
        let acts = |rule: &&Rule| {
            matches!(
                action::of_rule(spec, rule, namespace),
                Some(Action::Deny | Action::Mutate)
            ) && placed.sees(rule, kind)
        };
        let rules: Vec<&Rule> = spec.rules.iter().filter(acts).collect();
        // Verifying an image also pins it to its digest.
        let mutates = rules
            .iter()
            .any(|rule| rule.mutate.is_present || !rule.verify_images.is_empty());
        (!rules.is_empty()).then(|| Unasked::policy(placed.kind.object(placed.key), mutates))
    })
}

fn each_placed<T>(
    snapshot: &Snapshot,
    namespace: &Namespace,
    only: Option<&Request<'_>>,
    judge: impl Fn(Placed<'_>) -> Option<T>,
) -> Vec<T> {
    let mut exceptions = snapshot.reaching(&EXCEPTIONS, &namespace.labels);
    exceptions.retain(|(key, _)| exceptions::is_honoured(snapshot, EXCEPTIONS.kind(), key));
    let mut judged = Vec::new();
    for table in POLICIES {
        for (key, policy) in snapshot.within(table, key_namespace(table.kind(), namespace)) {
            judged.extend(judge(Placed {
                snapshot,
                namespace,
                only,
                exceptions: &exceptions,
                kind: table.kind(),
                key,
                policy,
                controllers: autogen::controllers(policy),
            }));
        }
    }
    judged
}

/// One policy in one namespace.
struct Placed<'a> {
    only: Option<&'a Request<'a>>,
    kind: Kind,
    snapshot: &'a Snapshot,
    namespace: &'a Namespace,
    exceptions: &'a [(&'a Key, &'a Exception)],
    key: &'a Key,
    policy: &'a Policy,
    controllers: Vec<&'static str>,
}

impl Placed<'_> {
    fn admits(&self) -> bool {
        self.policy.spec.admission != Some(false)
    }

    fn parts(&self) -> Vec<(Action, Coverage)> {
        let spec = &self.policy.spec;
        let mut parts = Vec::new();
        for (index, rule) in spec.rules.iter().enumerate() {
            let Some(action) = action::of_rule(spec, rule, self.namespace) else {
                continue;
            };
            let coverage = self
                .as_a_whole()
                .and(self.matched_by(rule))
                .and(Coverage::only_if(
                    self.admits() || action == Action::Audit,
                    "admission is off",
                ))
                .and(Coverage::partly_if(
                    rule.preconditions.0 || rule.cel_preconditions.0,
                    "a rule has preconditions",
                ))
                .and(Coverage::partly_if(
                    index > 0 && spec.apply_rules == "One",
                    "an earlier rule may apply instead",
                ));
            if action == Action::Audit && self.admits() && spec.emit_warning {
                parts.push((Action::Warn, coverage.clone()));
            }
            parts.push((action, coverage));
        }
        parts
    }

    /// Whether the rule, or a copy of it, may run on a request of this kind.
    fn sees(&self, rule: &Rule, kind: &KindPattern) -> bool {
        let copies = autogen::copies(rule, &self.controllers).into_iter();
        let of_copies = copies
            .filter(|copy| copy.kind.covers(kind))
            .map(|copy| (copy.rule, "Pod".into()));
        let mut forms = of_copies.chain([(rule.name.clone(), kind.clone())]);
        let runs = self.admits() && !self.as_a_whole().is_none();
        runs && forms.any(|(name, matched)| {
            self.less_exemptions(self.selected_by(rule, &matched), &name, kind)
                .takes_any()
        })
    }

    fn as_a_whole(&self) -> Coverage {
        let Policy {
            spec,
            unready,
            generated,
            ..
        } = self.policy;
        let stand_in = "the ValidatingAdmissionPolicy that Kyverno made from it stands in for it";
        let runs = self.admits() || spec.background != Some(false);
        Coverage::only_if(!unready, "Kyverno reports that it is not Ready")
            .and(Coverage::only_if(!generated, stand_in))
            .and(Coverage::only_if(
                runs,
                "admission and background are both off",
            ))
            .and(Coverage::partly_if(
                spec.webhook_configuration.match_conditions.0,
                "it has match conditions",
            ))
    }

    fn requests<'r>(&'r self, kind: &'r KindPattern) -> Requests<'r> {
        Requests {
            kind,
            namespace: self.namespace,
            catalog: &self.snapshot.catalog,
            only: self.only,
        }
    }

    fn matched_by(&self, rule: &Rule) -> Coverage {
        let mut per_kind = Vec::new();
        for kind in rule
            .r#match
            .filters()
            .flat_map(|filter| &filter.resources.kinds)
        {
            let selected = self.selected_by(rule, kind);
            if selected.is_none() {
                per_kind.push(selected);
                continue;
            }
            per_kind.push(self.less_exemptions(selected.clone(), &rule.name, kind));
            if kind.kind == "Pod" {
                let copies = autogen::copies(rule, &self.controllers).into_iter();
                let of_copies = copies
                    .filter(|copy| !self.is_skipped_as_usual(&copy.kind))
                    .map(|copy| self.less_exemptions(selected.clone(), &copy.rule, &copy.kind));
                per_kind.extend(of_copies);
            }
        }
        Coverage::across(per_kind)
    }

    /// Kyverno's chart filters ReplicaSets out. If that counted, every Pod rule would be partial.
    fn is_skipped_as_usual(&self, kind: &KindPattern) -> bool {
        kind.kind == "ReplicaSet"
            && self.admits()
            && matches!(
                config::admitted(self.snapshot, self.namespace, kind),
                Coverage::Exempt(_)
            )
    }

    fn selected_by(&self, rule: &Rule, kind: &KindPattern) -> Coverage {
        let in_scope = self.only.is_some()
            || kind.kind == "Namespace"
            || kind.is_namespaced(&self.snapshot.catalog) != Some(false);
        let may_exist = !kind.is_known_to_be_absent(&self.snapshot.catalog);
        let matched = Coverage::only_if(in_scope, "it matches only cluster-scoped kinds")
            .and(Coverage::only_if(
                may_exist,
                "it names a kind that does not exist",
            ))
            .and(self.requests(kind).selected_by(&rule.r#match));
        let excluded = self.requests(kind).selected_by(&rule.exclude);
        let of_any_kind = rule
            .exclude
            .filters()
            .all(|filter| filter.resources.kinds.is_empty());
        if excluded == Coverage::Full && of_any_kind {
            matched.and(Coverage::None("its exclude covers this namespace".into()))
        } else {
            matched.minus(&excluded, || "its exclude covers requests here".into())
        }
    }

    /// What is left once the ConfigMap and the exceptions have taken their share.
    fn less_exemptions(&self, mut coverage: Coverage, rule: &str, kind: &KindPattern) -> Coverage {
        // Background reports disregard the ConfigMap's filters.
        if self.admits() {
            coverage = coverage.and(config::admitted(self.snapshot, self.namespace, kind));
        }
        for (key, exception) in self.exceptions {
            if exception.names(self.key, rule) {
                let share = self.requests(kind).exempted_by(exception);
                coverage = exceptions::cut(coverage, key, &share);
            }
        }
        coverage
    }
}
