//! The sections of one namespace, and how far each can be trusted.

use std::cell::OnceCell;

use serde_json::{Value, json};

use super::{FINDERS, Section};
use crate::{
    base::{Gap, Gaps, SyncState},
    crd::effective_policy::{
        Admission, Attached, Authorization, ExecutorSummary, FindingEntry, Mesh, Mtls, Network,
        Webhook,
    },
    finding::{Finding, ObjectRef, Rule},
    model::{core::Namespace, network::Direction},
    policy::{
        Context,
        admission::{self, kyverno},
        executor,
        mesh::{self, AUTHORIZATION_POLICIES, Member, Membership, attached::Listed, coverage},
        network,
    },
};

/// Each is computed when it is first asked for.
pub struct Facts<'a> {
    pub context: Context<'a>,
    pub namespace: &'a Namespace,
    membership: OnceCell<Membership<'a>>,
    members: OnceCell<Vec<Member<'a>>>,
    listed: OnceCell<Listed<'a>>,
    admission: OnceCell<Vec<Admission>>,
    executors: OnceCell<Vec<ExecutorSummary>>,
    findings: OnceCell<Vec<Finding>>,
    gaps: [OnceCell<Gaps>; Section::ALL.len()],
}

/// A status lists no rules either where there are none or where one is blank, which are opposites. An
/// assertion must be able to tell them apart by counting, as in the manifest.
fn with_rules(entry: &Attached) -> Value {
    let mut value = json!(entry);
    value["rules"] = if entry.matches_everything {
        json!([""])
    } else {
        json!(entry.rules)
    };
    value
}

impl<'a> Facts<'a> {
    pub fn new(context: Context<'a>, namespace: &'a Namespace) -> Self {
        Self {
            context,
            namespace,
            membership: OnceCell::new(),
            members: OnceCell::new(),
            listed: OnceCell::new(),
            admission: OnceCell::new(),
            executors: OnceCell::new(),
            findings: OnceCell::new(),
            gaps: Default::default(),
        }
    }

    pub fn membership(&self) -> &Membership<'a> {
        self.membership
            .get_or_init(|| mesh::membership(self.context.snapshot, self.namespace))
    }

    pub fn mtls(&self) -> Option<Mtls> {
        Some(self.membership().resolved()?.status())
    }

    pub fn members(&self) -> &[Member<'a>] {
        self.members
            .get_or_init(|| coverage::members(self.context.snapshot, self.namespace))
    }

    pub fn mesh(&self) -> Option<Mesh> {
        let mode = self.membership().resolved()?.under(None, None).mode;
        let is_known = self.gaps(Section::Mesh).is_empty();
        is_known.then(|| coverage::coverage(self.members(), mode))
    }

    pub fn network(&self, direction: Direction) -> Option<Network> {
        let is_known = self.gaps(Section::Ingress).is_empty();
        is_known.then(|| network::isolation(self.context.snapshot, self.namespace, direction))
    }

    fn listed(&self) -> &Listed<'a> {
        self.listed
            .get_or_init(|| Listed::new(self.context.snapshot, self.namespace, &[]))
    }

    /// Whether the mesh sees the namespace. `None` if that cannot be told.
    pub fn is_meshed(&self) -> Option<bool> {
        let snapshot = self.context.snapshot;
        if *snapshot.state(AUTHORIZATION_POLICIES.kind()) == SyncState::Absent {
            return Some(false);
        }
        let is_known = self.gaps(Section::Authorization).is_empty();
        is_known.then(|| mesh::is_discovered(snapshot, &self.namespace.name))
    }

    pub fn authorization(&self) -> Option<Authorization> {
        self.is_meshed()?.then(|| self.listed().authorization())
    }

    pub fn attached(&self) -> Vec<(ObjectRef, Attached)> {
        self.listed().entries()
    }

    /// The attached policies as a status lists them.
    pub fn attached_entries(&self) -> Vec<Attached> {
        self.attached()
            .into_iter()
            .map(|(_, entry)| entry)
            .collect()
    }

    pub fn admission(&self) -> &[Admission] {
        self.admission.get_or_init(|| {
            admission::in_force(self.context.snapshot, self.namespace, self.context.now)
        })
    }

    pub fn webhooks(&self) -> Vec<Webhook> {
        admission::webhooks::selecting(self.context.snapshot, self.namespace)
    }

    pub fn executors(&self) -> &[ExecutorSummary] {
        self.executors
            .get_or_init(|| executor::summaries(self.context, &self.namespace.name))
    }

    /// In no order.
    pub fn findings(&self) -> &[Finding] {
        self.findings.get_or_init(|| {
            FINDERS
                .iter()
                .flat_map(|finder| (finder.find)(self.context, &self.namespace.name))
                .collect()
        })
    }

    /// The findings and these others, as a status lists them.
    pub fn finding_entries(&self, others: &[Finding]) -> Vec<FindingEntry> {
        let mut entries =
            Vec::from_iter(self.findings().iter().chain(others).map(FindingEntry::from));
        entries.sort();
        entries.dedup();
        entries
    }

    /// The section as guardrails read it. Null where it is absent.
    pub fn value(&self, section: Section) -> Value {
        match section {
            Section::Ingress => json!(self.network(Direction::Ingress)),
            Section::Egress => json!(self.network(Direction::Egress)),
            Section::Authorization => json!(self.authorization()),
            Section::Mtls => json!(self.mtls()),
            Section::Mesh => json!(self.mesh()),
            Section::NetworkPolicies => {
                let names = self
                    .context
                    .snapshot
                    .keys_within(network::NETWORK_POLICIES.kind(), &self.namespace.name);
                names.map(|key| key.name.as_str()).collect()
            }
            Section::Attached => self.attached_entries().iter().map(with_rules).collect(),
            Section::Admission => json!(self.admission()),
            Section::Webhooks => json!(self.webhooks()),
            Section::Executors => json!(self.executors()),
            Section::Findings => json!(self.finding_entries(&[])),
        }
    }

    /// What could not be read of the section's inputs.
    pub fn gaps(&self, section: Section) -> &Gaps {
        self.gaps[section as usize].get_or_init(|| {
            let mut gaps = section
                .inputs(self.context.authority)
                .gaps(self.context.snapshot, &self.namespace.name);
            if section == Section::Findings {
                gaps.extend(self.missing_schemas());
            }
            gaps
        })
    }

    fn missing_schemas(&self) -> Gaps {
        let Some(schemas) = self.context.schemas else {
            return Gaps::new();
        };
        let wanted = kyverno::wanted_schemas(self.context.snapshot, &self.namespace.name);
        wanted
            .iter()
            .filter_map(|group_version| schemas.get(group_version).err())
            .collect()
    }

    /// What the section itself says that it could not tell. What is computed from it could take an
    /// Executor that was not checked for one that lacks nothing.
    pub fn unanswered(&self, section: Section) -> Gaps {
        let of_network =
            |direction| network::doubts(self.context.snapshot, self.namespace, direction);
        match section {
            Section::NetworkPolicies
            | Section::Mtls
            | Section::Authorization
            | Section::Attached
            | Section::Admission
            | Section::Webhooks => Gaps::new(),
            Section::Ingress => of_network(Direction::Ingress),
            Section::Egress => of_network(Direction::Egress),
            Section::Mesh => coverage::doubts(self.members()),
            Section::Executors => {
                let unchecked = self
                    .executors()
                    .iter()
                    .filter(|executor| executor.authorized.is_none());
                unchecked
                    .map(|executor| {
                        Gap::new(format_args!(
                            "Executor {} is not fully checked",
                            executor.name
                        ))
                    })
                    .collect()
            }
            Section::Findings => {
                let failed = self
                    .findings()
                    .iter()
                    .filter(|finding| finding.rule == Rule::CheckFailed);
                failed.map(|finding| Gap::new(&finding.message)).collect()
            }
        }
    }
}
