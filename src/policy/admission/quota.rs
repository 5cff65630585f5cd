//! Whether the namespace's ResourceQuotas have room for a request.
//!
//! <https://kubernetes.io/docs/concepts/policy/resource-quotas/>

use serde_json::Value;
use smol_str::format_smolstr;

use super::{Failure, Request, Verdict};
use crate::{
    base::{Gap, field, json::items, text::join},
    catalog::Resource,
    model::limits::{Amounts, Quota},
    quantity::Quantity,
    rbac::qualified,
    snapshot::{Snapshot, Table},
};

pub static QUOTAS: Table<Quota> = Table::namespaced("", "ResourceQuota", "resourcequotas");

/// What is taken besides the request.
#[derive(Clone, Copy)]
pub enum Usage<'a> {
    /// What the quota has counted, and this on top.
    Counted(&'a Amounts),
    /// Nothing that lasts: the request is for a pod that takes the place of another.
    Replaced,
}

/// What the request adds to the namespace's usage, under each name that a quota may have for it.
pub fn charge(request: &Request<'_>) -> Amounts {
    let mut charge = usage(request.resource, request.object);
    for (name, before) in request
        .old_object
        .map(|old| usage(request.resource, old))
        .unwrap_or_default()
    {
        charge
            .entry(name)
            .and_modify(|after| *after = *after + -before);
    }
    charge.retain(|_, amount| *amount > Quantity::default());
    charge
}

pub fn judge(snapshot: &Snapshot, request: &Request<'_>, usage: Usage<'_>, verdict: &mut Verdict) {
    let charge = charge(request);
    for (key, quota) in snapshot.within(&QUOTAS, &request.key.namespace) {
        let (mut over, mut uncounted) = (Vec::new(), Vec::new());
        for (name, &wanted) in &charge {
            let Some(&hard) = quota.hard.get(name) else {
                continue;
            };
            let used = match usage {
                Usage::Counted(earlier) => {
                    quota.used.get(name).copied().unwrap_or_default()
                        + earlier.get(name).copied().unwrap_or_default()
                }
                Usage::Replaced => Quantity::default(),
            };
            if used + wanted > hard {
                over.push(name);
            } else if !quota.used.contains_key(name) {
                uncounted.push(name);
            }
        }
        let title = format!("ResourceQuota {}", key.name);
        let unset = unset_amounts(quota, request);
        let refusal = match (&over[..], &unset[..]) {
            ([], []) => None,
            (_, []) => Some(format!("has no room for more {}", join(&over, ", "))),
            _ => Some(format!(
                "demands that every container set {}",
                join(&unset, ", ")
            )),
        };
        // On a cluster, a quota holds from the moment that it is counted.
        let may_not_hold = quota.is_scoped || (snapshot.catalog.is_live() && quota.used.is_empty());
        match refusal {
            Some(why) if may_not_hold => verdict.unasked.push(Gap::new(format_args!(
                "{title} {why}, if it counts this object"
            ))),
            Some(why) => verdict.failures.push(Failure::denial(
                "ResourceQuota",
                &key.name,
                format!("{title} {why}"),
            )),
            None if uncounted.is_empty() => {}
            None => verdict.unasked.push(Gap::new(format_args!(
                "{title} limits {}, and how much is in use is not known",
                join(&uncounted, ", ")
            ))),
        }
    }
}

fn usage(resource: &Resource, object: &Value) -> Amounts {
    let one = Quantity::from(1);
    let mut usage = Amounts::from([(
        format_smolstr!("count/{}", qualified(&resource.plural, &resource.group)),
        one,
    )]);
    if !resource.group.is_empty() {
        return usage;
    }
    usage.insert(resource.plural.clone(), one);
    let spec = &object["spec"];
    match resource.plural.as_str() {
        "pods" => {
            for (name, amount) in pod_total(spec, "requests") {
                usage.insert(format_smolstr!("requests.{name}"), amount);
                usage.insert(name, amount);
            }
            let limits = pod_total(spec, "limits").into_iter();
            usage.extend(limits.map(|(name, amount)| (format_smolstr!("limits.{name}"), amount)));
        }
        "services" => {
            let is_balanced = spec["type"] == "LoadBalancer";
            let allocates =
                spec["type"] == "NodePort" || spec["allocateLoadBalancerNodePorts"] == true;
            let ports = items(&spec["ports"])
                .iter()
                .filter(|port| allocates || port["nodePort"].is_number());
            usage.insert("services.nodeports".into(), (ports.count() as i64).into());
            usage.insert(
                "services.loadbalancers".into(),
                i64::from(is_balanced).into(),
            );
        }
        "persistentvolumeclaims" => {
            let size =
                Quantity::from_json(&spec["resources"]["requests"]["storage"]).unwrap_or_default();
            usage.insert("requests.storage".into(), size);
            if let Some(class) = spec["storageClassName"].as_str() {
                for (name, amount) in [("requests.storage", size), ("persistentvolumeclaims", one)]
                {
                    usage.insert(
                        format_smolstr!("{class}.storageclass.storage.k8s.io/{name}"),
                        amount,
                    );
                }
            }
        }
        _ => {}
    }
    usage
}

/// The `requests` or `limits` of a container, or of a pod as a whole.
pub(super) fn amounts(owner: &Value, which: &str) -> Amounts {
    field(&owner["resources"], which).unwrap_or_default()
}

pub fn add(total: &mut Amounts, more: Amounts) {
    for (name, amount) in more {
        let sum = total.entry(name).or_default();
        *sum = *sum + amount;
    }
}

/// The most that its containers take at any one time. Sidecars run beside all that starts after them.
pub(super) fn pod_total(spec: &Value, which: &str) -> Amounts {
    let mut running = Amounts::new();
    let mut peaks = Vec::new();
    for container in items(&spec["initContainers"]) {
        let mut meanwhile = running.clone();
        add(&mut meanwhile, amounts(container, which));
        if container["restartPolicy"] == "Always" {
            running = meanwhile.clone();
        }
        peaks.extend(meanwhile);
    }
    for container in items(&spec["containers"]) {
        add(&mut running, amounts(container, which));
    }
    for (name, peak) in peaks {
        let total = running.entry(name).or_default();
        *total = peak.max(*total);
    }
    running.extend(amounts(spec, which));
    running
}

/// A quota on CPU or memory refuses a pod that does not say how much it takes.
fn unset_amounts<'q>(quota: &'q Quota, request: &Request<'_>) -> Vec<&'q str> {
    let spec = &request.object["spec"];
    if !request.is_for_pods() || request.old_object.is_some() || spec["resources"].is_object() {
        return Vec::new();
    }
    let is_unset = |name: &&str| {
        let (which, resource) = name.split_once('.').unwrap_or(("requests", name));
        let mut containers = items(&spec["initContainers"])
            .iter()
            .chain(items(&spec["containers"]));
        matches!(resource, "cpu" | "memory")
            && containers.any(|own| own["resources"][which][resource].is_null())
    };
    quota
        .hard
        .keys()
        .map(|name| name.as_str())
        .filter(is_unset)
        .collect()
}
