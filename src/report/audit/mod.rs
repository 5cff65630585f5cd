//! Everything that is wrong in a cluster or a repository, worst first.

mod baseline;
mod cis;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use rayon::prelude::*;
use serde::Serialize;

pub use baseline::Baseline;
pub use cis::CONTROLS;

use super::{
    executors::{self, Checked, Executors, State},
    lint::selectors,
    status,
    who_can::Step,
};
use crate::{
    base::{
        Gap, Gaps, Key, Name, Selector, Truth,
        text::{counted, join, some_of},
    },
    crd::{effective_policy::GuardrailResult, guardrail::Verdict},
    effective::Facts,
    finding::{Finding, Rule, Severity},
    guardrail::{self, GUARDRAILS},
    model::core::{NAME_LABEL, Namespace},
    policy::{
        Context,
        grants::{self, knows_accounts, knows_namespaces},
        workloads,
    },
    rbac::Action,
    routes::{self, Holder, SECRETS},
    snapshot::{Authority, CLUSTER_FINDINGS_NAMESPACE, Kind, NAMESPACES, Scope, Snapshot, home_of},
};

const SHOWN_DENIALS: usize = 4;

/// What no audit looks at.
const NEVER_EXAMINED: [&str; 4] = [
    "Authorizers other than RBAC, and who is in each group.",
    "Whether an admission policy closes a route, and routes through other operators or the credentials in Secrets.",
    "Nodes, images, and the flags of the control plane.",
    "Controls 5.1.3 (wildcards) and 5.1.6 (mounted tokens) of the CIS benchmark. The others count only where they lead to cluster-admin, or are granted to everyone.",
];

/// Every kind that is read of a cluster.
pub fn kinds() -> Vec<Kind> {
    status::kinds(Authority::LocalRbac).to_vec()
}

/// Those that are kept of files.
pub fn kinds_of_files() -> Vec<Kind> {
    let mut kinds = kinds();
    for kind in executors::kinds().into_iter().chain([SECRETS.kind()]) {
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    kinds
}

#[derive(Default)]
pub struct Audit {
    pub findings: Vec<Entry>,
    /// Those that the baseline has.
    pub accepted: Vec<Entry>,
    /// What should have been examined, and could not be.
    pub gaps: Gaps,
    /// What is outside this audit.
    pub not_examined: Vec<String>,
}

pub struct Entry {
    pub finding: Finding,
    /// The controls of the CIS Kubernetes Benchmark that it goes against.
    pub cis: BTreeSet<&'static str>,
    /// To cluster-admin.
    pub route: Vec<Step>,
    /// The routes and bindings behind it, in words.
    pub details: Vec<String>,
    pub place: Option<Place>,
}

/// Where the object was written.
#[derive(Clone, Serialize)]
pub struct Place {
    pub file: String,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl From<Finding> for Entry {
    fn from(finding: Finding) -> Self {
        Self {
            finding,
            cis: BTreeSet::new(),
            route: Vec::new(),
            details: Vec::new(),
            place: None,
        }
    }
}

impl Audit {
    /// `more` are findings that the snapshot does not show: those of lint, about the manifests.
    pub fn of(
        context: Context<'_>,
        scope: &Scope,
        executors: &Executors,
        more: &[Finding],
    ) -> Self {
        let snapshot = context.snapshot;
        // Findings about the whole cluster need a namespace to be at home in.
        let of_cluster = Namespace::implied(CLUSTER_FINDINGS_NAMESPACE);
        let mut namespaces = Vec::from_iter(snapshot.namespaces());
        namespaces.extend(
            snapshot
                .namespace(&of_cluster.name)
                .is_none()
                .then_some(&of_cluster),
        );
        namespaces.retain(|own| {
            NAMESPACES
                .kind()
                .is_in(scope, &Key::cluster(own.name.clone()))
        });

        let parts = namespaces
            .par_iter()
            .map(|own| Self::of_namespace(context, own));
        let (parts, admins) = rayon::join(|| Vec::from_par_iter(parts), || of_admins(snapshot));
        let mut audit = Self::default();
        for part in parts {
            audit.findings.extend(part.findings);
            audit.gaps.extend(part.gaps);
        }
        let others = of_guardrails(snapshot)
            .into_iter()
            .chain(more.iter().cloned());
        let mut others = Vec::from_iter(admins.into_iter().chain(others.map(Entry::from)));
        if let Scope::Namespace(name) = scope {
            others.retain(|own| home_of(&own.finding.object.key) == name);
        }
        audit.findings.extend(others);
        audit.add_executors(executors);
        audit.gaps.extend(snapshot.gaps(&kinds(), &Scope::All));
        audit.gaps.extend(snapshot.unparsed.iter().cloned());
        audit.not_examined.extend(left_out(snapshot, scope));
        audit.finish()
    }

    fn of_namespace(context: Context<'_>, namespace: &Namespace) -> Self {
        let snapshot = context.snapshot;
        let facts = Facts::new(context, namespace);
        let mut audit = Self::default();
        audit
            .findings
            .extend(facts.findings().iter().cloned().map(Entry::from));
        for finding in grants::findings(snapshot, &snapshot.catalog, &namespace.name) {
            audit.findings.push(Entry {
                cis: cis::of_grant(snapshot, &finding),
                ..finding.into()
            });
        }
        // Files need not declare kube-system for a guardrail that names it to hold there.
        let is_real = snapshot.namespace(&namespace.name).is_some();
        let names_it = |selector: &Selector| selector.keys().any(|key| key == NAME_LABEL);
        let selecting = guardrail::selecting(snapshot, namespace);
        for guardrail in selecting.filter(|own| is_real || own.selector().is_some_and(names_it)) {
            for result in guardrail.evaluate(&facts) {
                audit.add_result(&namespace.name, result);
            }
        }
        audit
    }

    fn add_result(&mut self, namespace: &Name, result: GuardrailResult) {
        let GuardrailResult {
            name, assertion, ..
        } = &result;
        let why = result.message.as_deref().unwrap_or_default();
        let rule = match result.result {
            Verdict::Pass => return,
            Verdict::Fail => Rule::GuardrailFailed,
            Verdict::Exempt => Rule::GuardrailExempt,
            Verdict::Error => {
                let gap = format_args!("Guardrail {name} could not evaluate {assertion}: {why}");
                self.gaps.insert(Gap::new(gap));
                return;
            }
        };
        let object = GUARDRAILS.kind().object(&Key::cluster(name.clone()));
        let finding = Finding::new(
            rule,
            object,
            format!("{assertion} fails in {namespace}: {why}"),
        );
        self.findings.push(Entry {
            details: result.bindings,
            ..finding.into()
        });
    }

    fn add_executors(&mut self, executors: &Executors) {
        for checked in &executors.executors {
            match &checked.authorized {
                Truth::Yes => {}
                Truth::No => self.findings.push(denied(checked).into()),
                Truth::Unknown(gap) => {
                    let source = &checked.source;
                    self.gaps.insert(Gap::new(format_args!(
                        "{source} is not fully checked: {gap}"
                    )));
                }
            }
        }
        let others = executors.without_executor.iter();
        let remote = Vec::from_iter(others.filter(|own| own.state == State::OtherCluster));
        if !remote.is_empty() {
            let count = counted(remote.len(), "sync");
            self.not_examined
                .push(format!("{count} to other clusters."));
        }
    }

    fn finish(mut self) -> Self {
        let unchecked = self
            .findings
            .iter()
            .filter(|own| own.finding.rule == Rule::CheckFailed);
        self.gaps
            .extend(unchecked.map(|own| Gap::new(&own.finding.message)));
        self.findings
            .sort_by(|one, other| one.finding.cmp(&other.finding));
        self.findings
            .dedup_by(|one, other| one.finding == other.finding);
        self
    }

    /// The findings of each rule and severity.
    pub fn by_rule(&self) -> impl Iterator<Item = &[Entry]> {
        let class = |entry: &Entry| (entry.finding.severity, entry.finding.rule);
        self.findings
            .chunk_by(move |one, other| class(one) == class(other))
    }

    pub fn count(&self, severity: Severity) -> usize {
        let findings = self.findings.iter();
        findings
            .filter(|own| own.finding.severity == severity)
            .count()
    }

    /// Whether nothing as bad as this was found. A finding is an answer, whatever else is unknown.
    pub fn is_clean_of(&self, severity: Option<Severity>) -> Truth {
        let worst = self.findings.first().map(|own| own.finding.severity);
        let is_found = worst
            .zip(severity)
            .is_some_and(|(worst, limit)| worst <= limit);
        Truth::from(!is_found).and(Truth::Yes.unless(&self.gaps))
    }
}

fn of_admins(snapshot: &Snapshot) -> Vec<Entry> {
    let holders = routes::findings::question(snapshot).holders(Some(""));
    let holders = Vec::from_iter(holders.iter());
    let entry = |holder: Holder<'_>| {
        let (finding, route) = routes::findings::about(holder)?;
        let is_indirect = finding.rule == Rule::RouteToClusterAdmin;
        Some(Entry {
            cis: cis::of_route(&route),
            details: Vec::from_iter(is_indirect.then(|| routes::sentence(holder.subject, &route))),
            route: route.into_iter().map(Step::from).collect(),
            ..finding.into()
        })
    };
    holders.into_par_iter().filter_map(entry).collect()
}

/// What is wrong with the Guardrails themselves.
fn of_guardrails(snapshot: &Snapshot) -> Vec<Finding> {
    let mut found = Vec::new();
    for (key, guardrail) in snapshot.all(&GUARDRAILS) {
        found.extend(selectors::selecting_nothing(
            snapshot,
            GUARDRAILS.kind(),
            key,
        ));
        // Of files, lint says it with the place.
        if snapshot.catalog.is_live() {
            let object = GUARDRAILS.kind().object(key);
            let errors = guardrail.errors().into_iter();
            found.extend(errors.map(|why| Finding::new(Rule::CelInvalid, object.clone(), why)));
        }
    }
    found
}

fn denied(checked: &Checked) -> Finding {
    let mut verbs_by_resource: BTreeMap<Action, BTreeSet<&Name>> = BTreeMap::new();
    for denial in &checked.denials {
        let verbs = verbs_by_resource.entry(denial.target()).or_default();
        verbs.insert(&denial.verb);
    }
    let rights = verbs_by_resource
        .into_iter()
        .map(|(resource, verbs)| Action {
            verb: join(verbs, ", ").into(),
            ..resource
        });
    let Checked {
        namespace,
        service_account_name: name,
        ..
    } = checked;
    let rights = some_of(rights, SHOWN_DENIALS, "; ");
    let message = format!("ServiceAccount {namespace}/{name} may not {rights}");
    Finding::new(Rule::ExecutorDenied, checked.source.clone(), message)
}

fn left_out(snapshot: &Snapshot, scope: &Scope) -> Vec<String> {
    let mut left_out = Vec::new();
    if let Scope::Namespace(name) = scope {
        left_out.push(format!(
            "Every namespace but {name}, and the cluster's own objects."
        ));
    }
    if !snapshot.catalog.is_live() {
        left_out.push("Whatever the cluster has beside these files.".into());
    }
    if !knows_accounts(snapshot) {
        left_out.push(
            "Whether the service accounts of bindings exist, since the files have none.".into(),
        );
    }
    if !knows_namespaces(snapshot) {
        left_out
            .push("Whether the namespaces of bindings exist, since the files declare none.".into());
    }
    if !workloads::exist(snapshot) {
        left_out
            .push("Routes by way of a node or a running pod, since there is no workload.".into());
    }
    left_out.extend(NEVER_EXAMINED.map(String::from));
    left_out
}
