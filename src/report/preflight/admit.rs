//! Puts a write, or a workload's pod, to every admission step that we know of.

use serde_json::Value;

use super::{
    Outcome,
    judge::Versions,
    reads::{account_of, lookup},
    world::World,
};
use crate::{
    base::{Gap, Key, Truth, json::group_and_kind, split_api_version},
    finding::ObjectRef,
    guardrail::GUARDRAILS,
    manifest::Manifest,
    model::{core::Namespace, limits::Amounts},
    policy::admission::{
        Failure, Options, Request, Verdict, limit_range, pod_security,
        quota::{self, Usage},
        unasked::{self, Unasked},
        vap::{self, Lookup, Validator},
        webhooks,
    },
    rbac::Identity,
    report::webhook,
    snapshot::{NAMESPACES, Scope, Snapshot},
    storage::{self, Role, Typing, plugins},
};

/// The fields of a pod that name an object, without which it is refused.
const REFERENCES: [(&str, &str, &str); 3] = [
    ("serviceAccountName", "v1", "ServiceAccount"),
    ("priorityClassName", "scheduling.k8s.io/v1", "PriorityClass"),
    ("runtimeClassName", "node.k8s.io/v1", "RuntimeClass"),
];

pub const NOT_ENFORCED: &str = "no webhook enforces it";

/// Who sends a request, and what else is taken of a quota.
struct Sender<'a> {
    who: &'a Identity,
    field_manager: Option<&'static str>,
    usage: Usage<'a>,
}

impl World<'_> {
    pub(super) fn run_plugins(&self, key: &Key, object: &mut Value) {
        let mut account = Value::Null;
        if group_and_kind(object) == ("", "Pod") {
            limit_range::set_defaults(&self.snapshot, &key.namespace, object);
            let found = self.find(&account_of(object, &key.namespace));
            account = found.unwrap_or_default().pop().unwrap_or_default();
        }
        plugins::admit(object, &account);
    }

    /// Returns what the write takes of the namespace's quotas.
    pub(super) fn admit(
        &self,
        manifest: &Manifest,
        versions: &Versions<'_>,
        outcome: &mut Outcome,
    ) -> Amounts {
        let charged = self
            .charged
            .get(&manifest.key.namespace)
            .cloned()
            .unwrap_or_default();
        let sender = Sender {
            who: self.apply.who,
            field_manager: Some(self.apply.method.field_manager(versions.old.is_some())),
            usage: Usage::Counted(&charged),
        };
        self.with_request(&manifest.key, versions, &sender, |request| {
            outcome.admission = self.verdict(request, sender.usage, &mut outcome.assumed);
            self.check_guardrails(manifest, &versions.new, request, &mut outcome.admission);
            quota::charge(request)
        })
    }

    /// A pod or a claim, which the workload's controller creates.
    pub(super) fn judge_dependent(
        &self,
        object: &Value,
        controller: &Identity,
        workload: &mut Outcome,
    ) -> Verdict {
        let Ok(resource) = self
            .snapshot
            .catalog
            .of_manifest("v1", group_and_kind(object).1)
        else {
            return Verdict::default();
        };
        let key = Key::new(workload.namespace.clone(), "");
        let typing = Typing::of(object, None);
        let mut versions = Versions {
            resource,
            typing,
            new: storage::decode(object.clone(), typing),
            old: None,
        };
        let mut validated = workload.clone();
        self.validate(&key, &mut versions, &mut validated);
        let charged = self
            .charged
            .get(&key.namespace)
            .cloned()
            .unwrap_or_default();
        let sender = Sender {
            who: controller,
            field_manager: None,
            usage: if workload.is_new() {
                Usage::Counted(&charged)
            } else {
                Usage::Replaced
            },
        };
        let mut verdict = self.with_request(&key, &versions, &sender, |request| {
            self.verdict(request, sender.usage, &mut workload.assumed)
        });
        // A fault of the template is told already. Others come from a LimitRange's defaults.
        if workload.errors.is_empty() {
            let errors = validated.errors.into_iter();
            verdict
                .failures
                .extend(errors.map(|own| Failure::denial("", "", own.message)));
        }
        verdict
    }

    fn with_request<T>(
        &self,
        key: &Key,
        versions: &Versions<'_>,
        sender: &Sender<'_>,
        ask: impl FnOnce(&Request<'_>) -> T,
    ) -> T {
        let Versions {
            resource,
            typing,
            new,
            old,
        } = versions;
        let implied = Namespace::implied(&key.namespace);
        let old_object = old
            .as_ref()
            .map(|own| storage::with_unknowns(own, *typing, Role::Stored));
        let role = if old.is_some() {
            Role::Updated
        } else {
            Role::Created
        };
        ask(&Request {
            who: sender.who,
            resource,
            version: split_api_version(new["apiVersion"].as_str().unwrap_or_default()).1,
            key: &Key::new(key.namespace.clone(), Key::of(new).name),
            object: &storage::with_unknowns(new, *typing, role),
            old_object: old_object.as_ref(),
            namespace: (!key.is_cluster())
                .then(|| self.snapshot.namespace(&key.namespace).unwrap_or(&implied)),
            options: Options {
                field_manager: sender.field_manager,
                dry_run: self.is_dry_run,
            },
        })
    }

    fn verdict(
        &self,
        request: &Request<'_>,
        usage: Usage<'_>,
        assumed: &mut Vec<String>,
    ) -> Verdict {
        let snapshot = &self.snapshot;
        let namespace = &request.key.namespace;
        let is_guessed = request.namespace.is_some_and(|own| own.implied);
        let mut verdict = Verdict::default();
        // Labels that could not be read are not taken to be absent.
        if !is_guessed
            || !snapshot.catalog.is_live()
            || snapshot
                .gaps(&[NAMESPACES.kind()], &Scope::of(namespace))
                .is_empty()
        {
            verdict = self.by_policies(request);
        }
        pod_security::judge(request, self.apply.server_minor, &mut verdict);
        limit_range::judge(snapshot, request, &mut verdict);
        quota::judge(snapshot, request, usage, &mut verdict);
        if request.is_for_pods() && request.old_object.is_none() {
            self.check_references(request, &mut verdict, assumed);
        }
        self.add_unasked(request, &mut verdict);
        let reads_labels = request.is_for_pods() || snapshot.count(vap::BINDINGS.kind()) > 0;
        if is_guessed && reads_labels && !snapshot.catalog.is_live() {
            assumed.push(format!(
                "Namespace {namespace} is not among the files, so it is taken to have no labels"
            ));
        }
        verdict
    }

    fn by_policies(&self, request: &Request<'_>) -> Verdict {
        let under = |snapshot: &Snapshot| {
            let mut verdict = Verdict::default();
            let params = &|lookup: &Lookup| self.params(lookup);
            Validator {
                snapshot,
                params,
                oracle: &self.oracle,
            }
            .validate(request, &mut verdict);
            verdict
        };
        let verdict = under(&self.snapshot);
        if self.has_fresh_policies
            && under(self.apply.snapshot).allowed().known() != verdict.allowed().known()
        {
            let why = "an earlier object changes the ValidatingAdmissionPolicies that judge it, and the server takes a moment to follow";
            return Verdict {
                undecided: vec![Gap::new(why)],
                ..Verdict::default()
            };
        }
        verdict
    }

    fn params(&self, lookup: &Lookup) -> Result<Vec<Value>, Gap> {
        let definition =
            self.definitions
                .of_kind(&lookup.api_version, &lookup.kind, &self.snapshot.catalog);
        let as_seen = |found: &Value| {
            let typing = Typing::of(found, definition);
            storage::with_unknowns(
                &storage::as_stored(found, typing, false),
                typing,
                Role::Stored,
            )
        };
        Ok(self.find(lookup)?.iter().map(as_seen).collect())
    }

    fn check_references(
        &self,
        request: &Request<'_>,
        verdict: &mut Verdict,
        assumed: &mut Vec<String>,
    ) {
        for (field, api_version, kind) in REFERENCES {
            let name = match request.object["spec"][field].as_str() {
                Some("" | "default" | "system-cluster-critical" | "system-node-critical")
                | None => continue,
                Some(name) => name,
            };
            let key = Key::new(
                if kind == "ServiceAccount" {
                    &request.key.namespace
                } else {
                    ""
                },
                name,
            );
            let is_to_come = self.listed.contains(&ObjectRef::new(kind, &key));
            match self.find(&lookup(api_version, kind, key.clone())) {
                Ok(found) if !found.is_empty() => {}
                Ok(_) if is_to_come || self.snapshot.catalog.is_live() => {
                    verdict.failures.push(Failure::denial(
                        kind,
                        name,
                        format!("there is no {kind} {key}"),
                    ));
                }
                Ok(_) => assumed.push(format!(
                    "{kind} {key} is not among the files, but is taken to exist"
                )),
                Err(gap) => verdict.unasked.push(gap),
            }
        }
    }

    /// A dry run answers for these only as they are today, so a doubt says if the apply alters them.
    fn add_unasked(&self, request: &Request<'_>, verdict: &mut Verdict) {
        let namespace = &request.key.namespace;
        let home = NAMESPACES.kind().object(&Key::cluster(namespace.clone()));
        let doubt =
            |what: String, is_changed: bool| match (self.changed.contains(&home), is_changed) {
                (true, _) => Gap::new(format_args!(
                    "{what}, in the namespace as this apply leaves it"
                )),
                (_, true) => Gap::new(format_args!("{what}, as this apply leaves it")),
                _ => Gap::new(what),
            };
        for Unasked {
            object,
            title,
            mutates,
        } in unasked::selecting(&self.snapshot, request, &self.oracle, self.apply.now)
        {
            let (list, may) = match mutates {
                true => (&mut verdict.mutators, "change or refuse"),
                false => (&mut verdict.unasked, "refuse"),
            };
            list.push(doubt(
                format!("{title} may {may} it"),
                self.changed.contains(&object),
            ));
        }
        let gaps = self.inputs.gaps(&self.snapshot, namespace);
        verdict
            .unasked
            .extend(gaps.iter().map(|gap| doubt(gap.to_string(), false)));
    }

    /// Files are taken to have the webhook that enforces them.
    fn check_guardrails(
        &self,
        manifest: &Manifest,
        object: &Value,
        request: &Request<'_>,
        verdict: &mut Verdict,
    ) {
        let snapshot = &self.snapshot;
        if !self
            .tables_of(manifest)
            .into_iter()
            .any(webhook::is_guarded)
        {
            return;
        }
        let is_enforced = !snapshot.catalog.is_live()
            || unasked::called(snapshot, request, &self.oracle)
                .iter()
                .any(webhooks::Registered::is_ours);
        if is_enforced {
            verdict
                .unasked
                .extend(snapshot.gaps(&[GUARDRAILS.kind()], &Scope::All));
        }
        if !webhook::has_enforced_guardrails(snapshot) {
            return;
        }
        let decision = webhook::judge_guardrails(
            snapshot,
            &self.snapshot_with(manifest, object),
            self.apply.now,
        );
        if let (Truth::Unknown(gap), true) = (decision.allowed(), is_enforced) {
            verdict.undecided.push(gap);
        }
        verdict
            .warnings
            .extend(decision.warnings.into_iter().map(|own| own.text));
        for refusal in decision.refusals {
            match is_enforced {
                true => verdict.failures.push(Failure::denial(
                    "Guardrail",
                    &refusal.guardrail.unwrap_or_default(),
                    refusal.text,
                )),
                false => verdict
                    .warnings
                    .push(format!("{}; {NOT_ENFORCED}", refusal.text)),
            }
        }
    }
}
