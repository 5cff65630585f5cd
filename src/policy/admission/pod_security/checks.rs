//! The checks of the Pod Security Standards, under the server's names and in its order.
//!
//! <https://kubernetes.io/docs/concepts/security/pod-security-standards/>

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    ops::Range,
};

use serde_json::Value;

use super::{Level, pod::Pod};
use crate::base::{json::items, text::some_of};

const NEVER: u32 = u32::MAX;
const APP_ARMOR: &str = "forbidden AppArmor profile";
const APP_ARMOR_SEVERAL: &str = "forbidden AppArmor profiles";
const SHOWN_PLACES: usize = 3;

const DEFAULT_CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD \
    NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";
const RESTRICTED_VOLUMES: &str =
    "configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret";
/// Under `net.ipv4.`, by the version that allows them.
const SYSCTLS: [(u32, &str); 5] = [
    (
        0,
        "ip_local_port_range tcp_syncookies ping_group_range ip_unprivileged_port_start",
    ),
    (27, "ip_local_reserved_ports"),
    (
        29,
        "tcp_keepalive_time tcp_keepalive_intvl tcp_keepalive_probes tcp_fin_timeout",
    ),
    (32, "tcp_rmem tcp_wmem"),
    (37, "tcp_slow_start_after_idle tcp_notsent_lowat"),
];

pub struct Violation {
    pub check: &'static str,
    places: Vec<String>,
    cure: &'static str,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} ({}: {})",
            self.check,
            some_of(&self.places, SHOWN_PLACES, ", "),
            self.cure
        )
    }
}

struct Check {
    name: &'static str,
    /// The versions at which each level runs it. Restricted drops one that it has a stricter form of.
    baseline: Range<u32>,
    restricted: Range<u32>,
    places: fn(Pod<'_>) -> Vec<String>,
    cure: &'static str,
}

const fn baseline(
    name: &'static str,
    places: fn(Pod<'_>) -> Vec<String>,
    cure: &'static str,
) -> Check {
    Check {
        name,
        baseline: 0..NEVER,
        restricted: 0..NEVER,
        places,
        cure,
    }
}

const fn restricted(
    name: &'static str,
    places: fn(Pod<'_>) -> Vec<String>,
    cure: &'static str,
) -> Check {
    Check {
        baseline: 0..0,
        ..baseline(name, places, cure)
    }
}

impl Check {
    const fn since(mut self, minor: u32) -> Self {
        self.baseline.start = minor;
        self.restricted.start = minor;
        self
    }

    const fn replaced_from(mut self, minor: u32) -> Self {
        self.restricted.end = minor;
        self
    }
}

const CONFINE: &str = "use RuntimeDefault or Localhost";

static CHECKS: [Check; 19] = [
    baseline(APP_ARMOR, app_armor, CONFINE),
    baseline(
        "non-default capabilities",
        added_capabilities,
        "add none beyond the default ones",
    )
    .replaced_from(22),
    baseline("host namespaces", host_namespaces, "leave it unset"),
    baseline("hostPath volumes", host_paths, "use another type").replaced_from(0),
    baseline(
        "hostPort",
        host_ports,
        "leave it unset; hostNetwork sets it",
    ),
    baseline("probe or lifecycle host", probe_hosts, "leave host unset").since(34),
    baseline("privileged", privileged, "leave it unset"),
    baseline("procMount", unmasked_on_host, "use Default").replaced_from(35),
    baseline(
        "seLinuxOptions",
        se_linux,
        "set no user or role, and only a container's type",
    ),
    baseline("seccompProfile", unconfined, CONFINE).replaced_from(19),
    baseline("forbidden sysctls", sysctls, "set only the safe ones"),
    baseline("hostProcess", host_process, "leave it unset"),
    restricted(
        "allowPrivilegeEscalation != false",
        may_escalate,
        "set it to false",
    )
    .since(8),
    restricted(
        "unrestricted capabilities",
        kept_capabilities,
        "drop ALL, and add only NET_BIND_SERVICE",
    )
    .since(22),
    restricted("procMount", unmasked, "use Default").since(35),
    restricted(
        "restricted volume types",
        restricted_volumes,
        "use a claim, or another type that is allowed",
    ),
    restricted("runAsNonRoot != true", may_be_root, "set it to true"),
    restricted("runAsUser=0", root, "use another user").since(23),
    restricted("seccompProfile", not_confined, CONFINE).since(19),
];

pub fn run(object: &Value, level: Level, minor: u32) -> Vec<Violation> {
    let pod = Pod { object, minor };
    let applies = |check: &&Check| match level {
        Level::Privileged => false,
        Level::Baseline => check.baseline.contains(&minor.min(NEVER - 1)),
        Level::Restricted => check.restricted.contains(&minor.min(NEVER - 1)),
    };
    let violations = CHECKS.iter().filter(applies).map(|check| Violation {
        check: match check.name {
            APP_ARMOR if has_several_bad_profiles(pod) => APP_ARMOR_SEVERAL,
            name => name,
        },
        places: (check.places)(pod),
        cure: check.cure,
    });
    violations.filter(|own| !own.places.is_empty()).collect()
}

/// Those that a refusal of the server's names.
pub fn checks_in(message: &str) -> Vec<&'static str> {
    let Some((_, listed)) = message.split_once("violates PodSecurity ") else {
        return Vec::new();
    };
    let names = CHECKS
        .iter()
        .map(|check| check.name)
        .chain([APP_ARMOR_SEVERAL]);
    let position = |name| {
        ["\": ", "), "]
            .iter()
            .find_map(|before| listed.find(&format!("{before}{name} (")))
    };
    let found: BTreeMap<usize, &str> = names
        .filter_map(|name| Some((position(name)?, name)))
        .collect();
    found.into_values().collect()
}

fn is_among(value: &Value, words: &str) -> bool {
    words.split(' ').any(|word| value == word)
}

fn is_unconfined(profile: &Value) -> bool {
    !is_among(&profile["type"], "RuntimeDefault Localhost")
}

fn app_armor_annotations(pod: Pod<'_>) -> impl Iterator<Item = String> {
    let wrong = pod.annotations().filter(|(key, value)| {
        key.starts_with("container.apparmor.security.beta.kubernetes.io/")
            && !matches!(*value, "" | "runtime/default")
            && !value.starts_with("localhost/")
    });
    wrong.map(|(key, _)| format!("annotation {key}"))
}

fn app_armor(pod: Pod<'_>) -> Vec<String> {
    let mut places = pod.anywhere("appArmorProfile", is_unconfined);
    places.extend(app_armor_annotations(pod));
    places
}

fn has_several_bad_profiles(pod: Pod<'_>) -> bool {
    let profiles = pod
        .settings("appArmorProfile")
        .filter(|own| !own.is_null() && is_unconfined(own));
    let types: HashSet<&Value> = profiles.map(|own| &own["type"]).collect();
    types.len() + app_armor_annotations(pod).count() > 1
}

fn capabilities<'a>(container: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    items(&container["securityContext"]["capabilities"][list]).iter()
}

fn added_capabilities(pod: Pod<'_>) -> Vec<String> {
    pod.containers_where(|own| {
        capabilities(own, "add").any(|added| !is_among(added, DEFAULT_CAPABILITIES))
    })
}

fn kept_capabilities(pod: Pod<'_>) -> Vec<String> {
    pod.containers_where(|own| {
        let drops_all = capabilities(own, "drop").any(|dropped| dropped == "ALL");
        !pod.is_windows()
            && (!drops_all || capabilities(own, "add").any(|added| added != "NET_BIND_SERVICE"))
    })
}

fn host_namespaces(pod: Pod<'_>) -> Vec<String> {
    let fields = ["hostNetwork", "hostPID", "hostIPC"].into_iter();
    fields
        .filter(|field| pod.spec()[field] == true)
        .map(String::from)
        .collect()
}

fn host_paths(pod: Pod<'_>) -> Vec<String> {
    pod.volumes_where(|volume| volume["hostPath"].is_object())
}

fn restricted_volumes(pod: Pod<'_>) -> Vec<String> {
    pod.volumes_where(|volume| {
        RESTRICTED_VOLUMES
            .split(' ')
            .all(|source| volume[source].is_null())
    })
}

fn host_ports(pod: Pod<'_>) -> Vec<String> {
    pod.containers_where(|own| {
        items(&own["ports"])
            .iter()
            .any(|port| port["hostPort"].is_number())
    })
}

fn probe_hosts(pod: Pod<'_>) -> Vec<String> {
    pod.containers_where(|own| {
        let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|field| &own[field]);
        let hooks = ["postStart", "preStop"].map(|field| &own["lifecycle"][field]);
        let mut handlers = probes.into_iter().chain(hooks);
        handlers.any(|handler| {
            ["httpGet", "tcpSocket"]
                .iter()
                .any(|way| handler[way]["host"].is_string())
        })
    })
}

fn privileged(pod: Pod<'_>) -> Vec<String> {
    pod.anywhere("privileged", |value| value == true)
}

fn unmasked(pod: Pod<'_>) -> Vec<String> {
    pod.anywhere("procMount", |value| value != "Default")
}

fn unmasked_on_host(pod: Pod<'_>) -> Vec<String> {
    if pod.has_own_users() {
        Vec::new()
    } else {
        unmasked(pod)
    }
}

fn se_linux(pod: Pod<'_>) -> Vec<String> {
    pod.anywhere("seLinuxOptions", |options| {
        let kind = &options["type"];
        let is_allowed = kind.is_null()
            || is_among(kind, "container_t container_init_t container_kvm_t")
            || (pod.minor >= 31 && kind == "container_engine_t");
        !is_allowed || options["user"].is_string() || options["role"].is_string()
    })
}

fn unconfined(pod: Pod<'_>) -> Vec<String> {
    if pod.minor >= 19 {
        return pod.anywhere("seccompProfile", is_unconfined);
    }
    let is_read =
        |key: &str| match key.strip_prefix("container.seccomp.security.alpha.kubernetes.io/") {
            Some(name) => pod.containers().any(|own| own["name"] == name),
            None => key == "seccomp.security.alpha.kubernetes.io/pod",
        };
    let is_allowed = |value: &str| {
        matches!(value, "runtime/default" | "docker/default") || value.starts_with("localhost/")
    };
    let wrong = pod
        .annotations()
        .filter(|(key, value)| is_read(key) && !is_allowed(value));
    wrong.map(|(key, _)| format!("annotation {key}")).collect()
}

fn not_confined(pod: Pod<'_>) -> Vec<String> {
    if pod.is_windows() {
        Vec::new()
    } else {
        pod.wrong_or_unset("seccompProfile", is_unconfined)
    }
}

fn sysctls(pod: Pod<'_>) -> Vec<String> {
    let is_safe = |name: &str| {
        let known = SYSCTLS.iter().filter(|(since, _)| *since <= pod.minor);
        let mut safe = known.flat_map(|(_, names)| names.split(' '));
        name == "kernel.shm_rmid_forced"
            || safe.any(|own| name.strip_prefix("net.ipv4.") == Some(own))
    };
    let set = items(&pod.spec()["securityContext"]["sysctls"]).iter();
    let names = set.filter_map(|sysctl| sysctl["name"].as_str());
    names
        .filter(|name| !is_safe(name))
        .map(String::from)
        .collect()
}

fn host_process(pod: Pod<'_>) -> Vec<String> {
    pod.anywhere("windowsOptions", |options| options["hostProcess"] == true)
}

fn may_escalate(pod: Pod<'_>) -> Vec<String> {
    pod.containers_where(|own| {
        !pod.is_windows() && own["securityContext"]["allowPrivilegeEscalation"] != false
    })
}

fn may_be_root(pod: Pod<'_>) -> Vec<String> {
    if pod.has_own_users() {
        Vec::new()
    } else {
        pod.wrong_or_unset("runAsNonRoot", |value| value == false)
    }
}

fn root(pod: Pod<'_>) -> Vec<String> {
    pod.anywhere("runAsUser", |user| !pod.has_own_users() && user == 0)
}
