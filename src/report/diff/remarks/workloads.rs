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
            "the dropping of all capabilities",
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

/// The pods of the workloads that go, by namespace. A new one with the same pods is only a new name.
pub struct Workloads(BTreeSet<(Name, Pod)>);

impl Workloads {
    pub fn new(edits: &[Edit<'_>]) -> Self {
        let gone = edits.iter().filter(|edit| edit.new.is_none());
        let pods = gone
            .filter_map(|edit| Some((edit.id.key.namespace.clone(), Pod::of(edit.id, edit.old?)?)));
        Self(pods.collect())
    }
}

pub fn changes_account(Edit { id, old, new }: Edit<'_>) -> bool {
    let [old, new] = [old, new].map(|own| Pod::of(id, own?));
    new.is_some_and(|new| new.account != old.unwrap_or_else(Pod::plain).account)
}

pub fn remarks(edit: Edit<'_>, around: &Surroundings<'_>) -> Vec<Remark> {
    let Edit { id, old, new } = edit;
    let mut remarks = of_engine(edit);
    let (Some(object), Some(after)) = (new, new.and_then(|own| Pod::of(id, own))) else {
        return remarks;
    };
    let before = old.map(|own| Pod::of(id, own).unwrap_or_else(Pod::plain));
    if before.is_none()
        && around
            .workloads
            .0
            .contains(&(id.key.namespace.clone(), after.clone()))
    {
        return remarks;
    }
    let is_new = before.is_none();
    let before = before.unwrap_or_else(Pod::plain);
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
        let old = (!is_new).then_some(&*before.account);
        remarks.extend(around.accounts.remark(
            &id.key.namespace,
            old,
            &after.account,
            &around.selections,
        ));
    }
    remarks.extend(before.marks.switched(&after.marks));
    if !is_new {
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
        remarks.extend(
            around
                .selections
                .remarks(Labelled::Pod, id, [&before.marks, &after.marks]),
        );
        remarks.extend(marks::of_object(id, old, object, around));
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
    let Some(old) = old.filter(|_| ENGINES.iter().any(|engine| id.key.name.starts_with(engine)))
    else {
        return Vec::new();
    };
    let flags = |object| -> BTreeSet<&str> {
        let containers = template(id, object)
            .into_iter()
            .flat_map(|own| containers(&own["spec"]));
        containers
            .flat_map(|own| items(&own["args"]))
            .filter_map(Value::as_str)
            .collect()
    };
    match new.filter(|new| new["spec"]["replicas"] != 0) {
        None if old["spec"]["replicas"] == 0 => Vec::new(),
        None => vec![Remark::new(
            Risk::Weakens,
            "stops an engine that enforces policy",
        )],
        Some(new) => {
            let changed = some_of(&flags(old) ^ &flags(new), 3, ", ");
            let text = (!changed.is_empty())
                .then(|| format!("changes the flags of an engine that enforces policy: {changed}"));
            Vec::from_iter(text.map(|text| Remark::new(Risk::Unknown, text)))
        }
    }
}
