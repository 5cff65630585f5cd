//! Objects that run pods: as whom, with which privileges, and under which policies.

use std::{collections::BTreeSet, fmt::Display};

use serde_json::Value;

use super::{
    Remark, Surroundings,
    marks::{self, Marks},
    selections::Labelled,
};
use crate::{
    base::{Name, json::items, text::some_of},
    report::diff::{
        Risk,
        objects::{Edit, Id},
    },
};

pub const DEFAULT_ACCOUNT: &str = "default";
/// The workloads that enforce policy.
const ENGINES: [&str; 3] = [
    "gatekeeper-controller-manager",
    "istiod",
    "kyverno-admission-controller",
];

/// What the flags start with that keep Flux's tenants apart.
const LOCKDOWN_FLAGS: [&str; 4] = [
    "--default-service-account",
    "--insecure-kubeconfig-",
    "--no-cross-namespace-refs",
    "--no-remote-bases",
];
/// Istio takes traffic from this user or group for its own proxy's, and lets it out untouched.
const PROXY_ID: u64 = 1337;

/// What bears on policy in a workload's pods.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pod {
    pub marks: Marks,
    account: Name,
    /// What it may do that a plain pod may not.
    privileges: BTreeSet<String>,
    /// What every one of its containers gives up.
    restraints: BTreeSet<&'static str>,
}

fn template<'a>(id: &Id, object: &'a Value) -> Option<&'a Value> {
    let spec = &object["spec"];
    let candidates = [
        &spec["jobTemplate"]["spec"]["template"],
        &spec["template"],
        object,
    ];
    let mut candidates = candidates
        .into_iter()
        .filter(|_| id.family() == super::Family::Other);
    // A custom resource often names the account of the pods that its operator makes.
    candidates.find(|own| {
        own["spec"]["containers"].is_array() || own["spec"]["serviceAccountName"].is_string()
    })
}

fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    items(&spec["initContainers"])
        .iter()
        .chain(items(&spec["containers"]))
}

/// Without their tags and digests.
pub fn images<'a>(id: &Id, object: &'a Value) -> BTreeSet<&'a str> {
    let containers = template(id, object)
        .into_iter()
        .flat_map(|own| containers(&own["spec"]));
    let images = containers.filter_map(|own| own["image"].as_str()?.rsplit('/').next());
    images
        .filter_map(|image| image.split([':', '@']).next())
        .collect()
}

impl Pod {
    pub fn of(id: &Id, object: &Value) -> Option<Self> {
        let template = template(id, object)?;
        let spec = &template["spec"];
        let named = ["serviceAccountName", "serviceAccount"].map(|field| spec[field].as_str());
        let account = named.into_iter().flatten().find(|name| !name.is_empty());
        Some(Self {
            marks: Marks::of(template),
            account: account.unwrap_or(DEFAULT_ACCOUNT).into(),
            privileges: privileges(spec),
            restraints: restraints(spec),
        })
    }

    fn plain() -> Self {
        Self {
            account: DEFAULT_ACCOUNT.into(),
            ..Self::default()
        }
    }
}

/// A container's own setting, or else its pod's.
fn setting<'a>(spec: &'a Value, container: &'a Value, name: &str) -> &'a Value {
    match &container["securityContext"][name] {
        Value::Null => &spec["securityContext"][name],
        own => own,
    }
}

fn privileges(spec: &Value) -> BTreeSet<String> {
    let hosts = ["hostIPC", "hostNetwork", "hostPID"]
        .into_iter()
        .filter(|&field| spec[field] == true);
    let mut found: BTreeSet<String> = hosts.map(String::from).collect();
    let paths = items(&spec["volumes"])
        .iter()
        .filter_map(|own| own["hostPath"]["path"].as_str());
    found.extend(paths.map(|path| format!("the host's {path}")));
    for container in containers(spec) {
        let get = |name| setting(spec, container, name);
        let held = [
            (*get("privileged") == true, "a privileged container"),
            (*get("runAsUser") == 0, "the user root"),
            (
                container["name"] != "istio-proxy"
                    && (*get("runAsUser") == PROXY_ID || *get("runAsGroup") == PROXY_ID),
                "the id of Istio's proxy",
            ),
            (get("procMount") == "Unmasked", "an unmasked /proc"),
            (
                get("seccompProfile")["type"] == "Unconfined",
                "unconfined system calls",
            ),
            (
                get("appArmorProfile")["type"] == "Unconfined",
                "no AppArmor",
            ),
            (
                get("windowsOptions")["hostProcess"] == true,
                "a host process",
            ),
        ];
        found.extend(
            held.into_iter()
                .filter(|(is_held, _)| *is_held)
                .map(|(_, name)| name.into()),
        );
        let added = items(&get("capabilities")["add"])
            .iter()
            .filter_map(Value::as_str);
        found.extend(added.map(|name| format!("the capability {name}")));
        let ports = items(&container["ports"])
            .iter()
            .filter_map(|own| own["hostPort"].as_u64());
        found.extend(
            ports
                .filter(|&port| port > 0)
                .map(|port| format!("the host's port {port}")),
        );
    }
    found
}

fn restraints(spec: &Value) -> BTreeSet<&'static str> {
    let all = |name: &str, holds: fn(&Value) -> bool| {
        let mut containers = containers(spec).peekable();
        containers.peek().is_some() && containers.all(|own| holds(setting(spec, own, name)))
    };
    let restraints = [
        (
            spec["automountServiceAccountToken"] == false,
            "automountServiceAccountToken: false",
        ),
        (
            all("allowPrivilegeEscalation", |own| *own == false),
            "allowPrivilegeEscalation: false",
        ),
        (all("runAsNonRoot", |own| *own == true), "runAsNonRoot"),
        (
            all("readOnlyRootFilesystem", |own| *own == true),
            "readOnlyRootFilesystem",
        ),
        (
            all("capabilities", |own| {
                items(&own["drop"]).iter().any(|own| own == "ALL")
            }),
            "capabilities.drop: ALL",
        ),
        (
            all("seccompProfile", |own| {
                own.is_object() && own["type"] != "Unconfined"
            }),
            "a seccomp profile",
        ),
    ];
    restraints
        .into_iter()
        .filter(|(is_held, _)| *is_held)
        .map(|(_, name)| name)
        .collect()
}

pub fn changes_account(Edit { id, old, new }: Edit<'_>) -> bool {
    let [old, new] = [old, new].map(|own| Pod::of(id, own?));
    new.is_some_and(|new| new.account != old.unwrap_or_else(Pod::plain).account)
}

pub fn remarks<'a>(edit: Edit<'a>, around: &Surroundings<'a>) -> Vec<Remark> {
    let Edit { id, old, new } = edit;
    let mut remarks = of_engine(edit);
    let (Some(object), Some(after)) = (new, new.and_then(|own| Pod::of(id, own))) else {
        return remarks;
    };
    let earlier = old
        .map(|old| (id, old))
        .or_else(|| around.predecessors.of(id, object));
    let before = earlier
        .and_then(|(id, old)| Pod::of(id, old))
        .unwrap_or_else(Pod::plain);
    remarks.extend(only_in(
        &after.privileges,
        &before.privileges,
        Risk::Weakens,
        "runs with",
    ));
    remarks.extend(only_in(
        &before.privileges,
        &after.privileges,
        Risk::Tightens,
        "no longer runs with",
    ));
    if before.account != after.account {
        let old = earlier.map(|_| &*before.account);
        remarks.extend(around.accounts.remark(
            &id.key.namespace,
            old,
            &after.account,
            &around.selections,
        ));
    }
    remarks.extend(before.marks.switched(&after.marks));
    let (selections, marks) = (&around.selections, [&before.marks, &after.marks]);
    let Some((old_id, old)) = earlier else {
        // Policies are meant to hold for a new one, so only what it is let off is of note.
        let mut selected = selections.by_selectors(Labelled::Pod, id, marks);
        selected.extend(selections.by_names(None, id));
        remarks.extend(
            selected
                .into_iter()
                .filter(|own| own.clause.risk == Risk::Weakens),
        );
        return remarks;
    };
    remarks.extend(only_in(
        &before.restraints,
        &after.restraints,
        Risk::Weakens,
        "no longer has",
    ));
    remarks.extend(only_in(
        &after.restraints,
        &before.restraints,
        Risk::Tightens,
        "now has",
    ));
    remarks.extend(selections.remarks(Labelled::Pod, id, marks));
    remarks.extend(marks::of_object(id, Some(old), object, around));
    if old_id != id {
        remarks.extend(selections.by_names(Some(old_id), id));
    }
    if old_id.key.namespace != id.key.namespace {
        let text = format!(
            "moves from {}, and so out from under that namespace's policies",
            old_id.key.namespace
        );
        remarks.push(Remark::new(Risk::Unknown, text));
    }
    remarks
}

fn only_in<T: Ord + Display>(
    one: &BTreeSet<T>,
    other: &BTreeSet<T>,
    risk: Risk,
    verb: &str,
) -> Option<Remark> {
    let listed = some_of(one.difference(other), 3, ", ");
    (!listed.is_empty()).then(|| Remark::new(risk, format!("{verb} {listed}")))
}

fn of_engine(Edit { id, old, new }: Edit<'_>) -> Vec<Remark> {
    let Some(old) = old else {
        return Vec::new();
    };
    let is_engine = ENGINES.iter().any(|engine| id.key.name.starts_with(engine));
    let Some(new) = new.filter(|new| new["spec"]["replicas"] != 0) else {
        let stops = is_engine && old["spec"]["replicas"] != 0;
        return Vec::from_iter(
            stops.then(|| Remark::new(Risk::Weakens, "stops an engine that enforces policy")),
        );
    };
    let [old, new] = [old, new].map(|object| -> BTreeSet<&str> {
        let containers = template(id, object)
            .into_iter()
            .flat_map(|own| containers(&own["spec"]));
        let flags = containers
            .flat_map(|own| items(&own["args"]))
            .filter_map(Value::as_str);
        flags
            .filter(|flag| is_engine || LOCKDOWN_FLAGS.iter().any(|start| flag.starts_with(start)))
            .collect()
    });
    let changes = [
        only_in(&old, &new, Risk::Unknown, "drops the flag"),
        only_in(&new, &old, Risk::Unknown, "gains the flag"),
    ];
    changes.into_iter().flatten().collect()
}
