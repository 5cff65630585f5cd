//! Assembles a namespace's effective policy. The operator publishes this, and the CLI prints it.

use std::{cell::OnceCell, collections::BTreeSet};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::{
    base::Name,
    crd::{
        effective_policy::{EffectivePolicyStatus, ExecutorSummary, FindingEntry, Mtls, Summary},
        executor::{self, ExecutorStatus},
        guardrail::Verdict,
        status::ready,
    },
    finding::{Finding, Findings, Node, ObjectRef, Rule},
    guardrail,
    model::{core::Namespace, kyverno},
    policy::{
        admission::{self, lint},
        mesh::{self, Membership},
    },
    rbac::SharedOracle,
    schema::Schemas,
    snapshot::{Kind, Snapshot, Unreadable},
};

/// Cluster-scoped objects have no EffectivePolicy, so findings about them appear in this namespace's alone.
pub const CLUSTER_FINDINGS_NAMESPACE: &str = "kube-system";

const FIELDS: [&str; 5] = ["mtls", "attached", "admission", "executors", "findings"];

/// The facts about one namespace. Each is computed when it is first asked for.
pub struct Facts<'a> {
    pub snapshot: &'a Snapshot,
    pub namespace: &'a Namespace,
    oracle: &'a SharedOracle,
    now: Timestamp,
    schemas: Option<&'a Schemas>,
    executors: OnceCell<Vec<ExecutorSummary>>,
    findings: OnceCell<Vec<FindingEntry>>,
}

/// The scopes whose objects a namespace's findings are about.
pub fn scopes(namespace: &str) -> impl Iterator<Item = &str> {
    [namespace].into_iter().chain((namespace == CLUSTER_FINDINGS_NAMESPACE).then_some(""))
}

/// The Kyverno policies that a namespace's findings lint.
pub fn linted<'a>(snapshot: &'a Snapshot, namespace: &'a str) -> impl Iterator<Item = (ObjectRef, &'a Value)> {
    let objects = scopes(namespace).flat_map(move |scope| {
        Kind::ADMISSION
            .iter()
            .flat_map(move |&kind| snapshot.objects_in(kind, scope).map(move |(key, object)| (kind, key, object)))
    });
    objects.filter_map(|(kind, key, object)| {
        let classic = object.get::<kyverno::Policy>().map(|policy| &policy.manifest);
        let manifest = classic.or(object.get::<kyverno::CelPolicy>().map(|policy| &policy.manifest))?;
        Some((kind.object(key), manifest))
    })
}

impl<'a> Facts<'a> {
    pub fn new(snapshot: &'a Snapshot, namespace: &'a Namespace, oracle: &'a SharedOracle, now: Timestamp) -> Self {
        Self { snapshot, namespace, oracle, now, schemas: None, executors: OnceCell::new(), findings: OnceCell::new() }
    }

    pub fn with_schemas(self, schemas: &'a Schemas) -> Self {
        Self { schemas: Some(schemas), ..self }
    }

    /// Takes the Executors' counts from their published statuses, instead of checking them here.
    pub fn with_published_executors(self) -> Self {
        let published = self.snapshot.within::<executor::Stored>(Kind::Executor, &self.namespace.name);
        let summaries = published
            .map(|(key, it)| it.summary.clone().unwrap_or_else(|| it.summarize(&key.name, &ExecutorStatus::default())));
        Self { executors: OnceCell::from(summaries.collect::<Vec<_>>()), ..self }
    }

    fn membership(&self) -> Option<&Membership> {
        self.snapshot.mesh(&self.namespace.name).map(AsRef::as_ref)
    }

    fn mtls(&self) -> Option<Mtls> {
        Some(self.membership()?.resolved()?.status())
    }

    fn executors(&self) -> &[ExecutorSummary] {
        self.executors.get_or_init(|| {
            let executors = self.snapshot.within::<executor::Stored>(Kind::Executor, &self.namespace.name);
            let check = |it: &executor::Stored| {
                it.requirements
                    .as_ref()
                    .map(|requirements| requirements.evaluate(self.snapshot, &**self.oracle))
                    .unwrap_or_default()
            };
            executors.map(|(key, it)| it.summarize(&key.name, &check(it))).collect()
        })
    }

    fn findings(&self) -> &[FindingEntry] {
        self.findings.get_or_init(|| {
            let Self { snapshot, namespace, .. } = self;
            let mut found = mesh::findings(snapshot, namespace);
            for scope in scopes(&namespace.name) {
                found.extend(admission::findings(snapshot, scope, self.now));
                for &kind in Kind::INPUTS {
                    let unreadable = snapshot.within::<Unreadable>(kind, scope);
                    found.extend(
                        unreadable.map(|(key, cause)| Finding::new(Rule::Unreadable, kind.object(key), &cause.0)),
                    );
                }
            }
            let cluster = snapshot.catalog.is_live().then(|| lint::Cluster {
                snapshot,
                oracle: &**self.oracle,
                schemas: self.schemas,
            });
            for (object, manifest) in linted(snapshot, &namespace.name) {
                let mut findings = Findings::about(object);
                lint::check(&mut findings, &Node::root(manifest), &snapshot.catalog, cluster);
                found.extend(findings.finish());
            }
            let mut found: Vec<_> = found.iter().map(FindingEntry::from).collect();
            found.sort();
            found.dedup();
            found
        })
    }

    /// Why an assertion that reads this field cannot be trusted. An unchecked Executor has no denials either.
    pub fn doubt_about(&self, field: &str) -> Option<String> {
        let unchecked =
            matches!(field, "*" | "executors").then(|| self.executors().iter().find(|it| it.authorized.is_none()));
        self.gaps_in(field).pop().or(unchecked.flatten().map(|it| format!("Executor {} is not fully checked", it.name)))
    }

    /// Why a field of the status may be wrong or incomplete. `*` stands for every field.
    fn gaps_in(&self, field: &str) -> Vec<String> {
        let (snapshot, own) = (self.snapshot, self.namespace.name.as_str());
        match (field, self.membership()) {
            ("*", _) => FIELDS.iter().flat_map(|field| self.gaps_in(field)).collect(),
            ("mtls", Some(Membership::Unknown(gaps))) => gaps.clone(),
            ("attached", _) => {
                let kinds = [Kind::MeshConfig, Kind::AuthorizationPolicy, Kind::RequestAuthentication];
                snapshot.gaps(&kinds, &[own, mesh::root_namespace(snapshot)])
            }
            ("admission", _) => snapshot.gaps(Kind::ADMISSION, &[own]),
            ("executors", _) => snapshot.gaps(&[Kind::Executor], &[own]),
            ("findings", _) => {
                [snapshot.unlisted(Kind::MESH), snapshot.unlisted(Kind::ADMISSION), self.gaps_in("mtls")].concat()
            }
            _ => Vec::new(),
        }
    }

    /// Why the status as a whole may be wrong or incomplete.
    pub fn gaps(&self) -> Vec<String> {
        let Self { snapshot, namespace, .. } = self;
        let asks = !self.executors().is_empty() || guardrail::selecting(snapshot, namespace).next().is_some();
        let rbac = if asks { snapshot.unlisted(Kind::RBAC) } else { Vec::new() };
        let gaps = [self.gaps_in("*"), snapshot.gaps(&[Kind::Namespace, Kind::Guardrail], &[]), rbac].concat();
        gaps.into_iter().collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The `effective` of guardrail expressions, with only the fields that they read.
    pub fn to_json(&self, wanted: &BTreeSet<&Name>) -> Value {
        let value = |field: &str| match field {
            "mtls" => json!(self.mtls()),
            "attached" => json!(mesh::attached(self.snapshot, self.namespace)),
            "admission" => json!(admission::in_force(self.snapshot, self.namespace, self.now)),
            "executors" => json!(self.executors()),
            _ => json!(self.findings()),
        };
        let fields = FIELDS.into_iter().filter(|field| wanted.iter().any(|it| *it == "*" || *it == field));
        fields
            .map(|field| (field.to_owned(), value(field)))
            .filter(|(_, value)| !value.is_null())
            .collect::<Map<_, _>>()
            .into()
    }

    /// The status, with its lists whole.
    pub fn status(&self) -> EffectivePolicyStatus {
        let Self { snapshot, namespace, .. } = self;
        let selecting = guardrail::selecting(snapshot, namespace);
        let mut guardrails: Vec<_> = selecting.flat_map(|it| it.evaluate(self, self.oracle)).collect();
        guardrails.sort();
        let mut executors = self.executors().to_vec();
        executors.sort_by_key(|it| it.authorized.map_or(1, |authorized| 2 * u8::from(authorized)));
        let (mtls, attached) = (self.mtls(), mesh::attached(snapshot, namespace));
        let admission = admission::in_force(snapshot, namespace, self.now);

        let share =
            |good: usize, all: usize| if all == 0 { "-".into() } else { smol_str::format_smolstr!("{good}/{all}") };
        EffectivePolicyStatus {
            summary: Summary {
                mtls: match (&mtls, self.membership()) {
                    (Some(mtls), _) => mtls.mode.to_string().into(),
                    (None, Some(Membership::Unknown(_))) => "Unknown".into(),
                    (None, _) => "None".into(),
                },
                executors: share(executors.iter().filter(|it| it.authorized == Some(true)).count(), executors.len()),
                guardrails: share(guardrails.iter().filter(|it| it.result == Verdict::Pass).count(), guardrails.len()),
            },
            attached_count: attached.len(),
            admission_count: admission.len(),
            executor_count: executors.len(),
            guardrail_count: guardrails.len(),
            finding_count: self.findings().len(),
            findings: self.findings().to_vec(),
            conditions: vec![ready(&self.gaps())],
            mtls,
            attached,
            admission,
            executors,
            guardrails,
            ..EffectivePolicyStatus::default()
        }
    }
}
