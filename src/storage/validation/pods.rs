//! A pod's spec, in a Pod or in a template.

use std::collections::HashSet;

use super::{check_port, check_spelling, check_unique, refuse, require};
use crate::{
    base::names::{is_dns_label, is_dns_subdomain},
    finding::{Findings, Node, Rule},
    quantity::Quantity,
};

/// `claims` are the volumes that a StatefulSet adds.
pub fn check(findings: &mut Findings, spec: &Node<'_>, claims: &[&str]) {
    require(findings, spec, &["containers"]);
    let containers: Vec<_> = spec
        .list("initContainers")
        .chain(spec.list("containers"))
        .collect();
    check_unique(findings, containers.iter().map(|own| own.get("name")));
    check_unique(findings, spec.list("volumes").map(|own| own.get("name")));
    check_spelling(findings, &spec.get("serviceAccountName"), is_dns_subdomain);
    let mut volumes: HashSet<&str> = claims.iter().copied().collect();
    for volume in spec.list("volumes") {
        check_name(findings, &volume);
        if volume.fields().count() > 2 {
            refuse(findings, &volume, "may have only one source");
        }
        volumes.insert(volume.text_of("name"));
    }
    for container in &containers {
        check_name(findings, container);
        require(findings, container, &["image"]);
        check_ports(findings, container, spec.value["hostNetwork"] == true);
        check_mounts(findings, container, &volumes);
        check_resources(findings, &container.get("resources"));
        check_probes(findings, container);
        check_privileges(findings, &container.get("securityContext"), spec);
        for variable in container.list("env") {
            require(findings, &variable, &["name"]);
            findings.one_of(
                Rule::PolicySchema,
                &variable,
                &["value", "valueFrom"],
                false,
            );
        }
    }
    for context in containers
        .iter()
        .chain([spec])
        .map(|own| own.get("securityContext"))
    {
        for profile in ["seccompProfile", "appArmorProfile"].map(|field| context.get(field)) {
            if (profile.text_of("type") == "Localhost") != profile.has("localhostProfile") {
                refuse(
                    findings,
                    &profile,
                    "localhostProfile goes with the type Localhost",
                );
            }
        }
    }
    for toleration in spec.list("tolerations") {
        let exists = toleration.text_of("operator") == "Exists";
        if (exists && toleration.has("value")) || (!exists && !toleration.has("key")) {
            refuse(
                findings,
                &toleration,
                "needs a key, or the operator Exists and no value",
            );
        }
    }
}

fn check_name(findings: &mut Findings, named: &Node<'_>) {
    require(findings, named, &["name"]);
    check_spelling(findings, &named.get("name"), is_dns_label);
}

fn check_ports(findings: &mut Findings, container: &Node<'_>, is_on_host: bool) {
    check_unique(findings, container.list("ports").map(|own| own.get("name")));
    for port in container.list("ports") {
        for field in ["name", "containerPort", "hostPort"] {
            check_port(findings, &port.get(field));
        }
        if is_on_host
            && port.has("hostPort")
            && port.value["hostPort"] != port.value["containerPort"]
        {
            refuse(
                findings,
                &port.get("hostPort"),
                "with hostNetwork it must equal containerPort",
            );
        }
    }
}

fn check_mounts(findings: &mut Findings, container: &Node<'_>, volumes: &HashSet<&str>) {
    check_unique(
        findings,
        container
            .list("volumeMounts")
            .map(|own| own.get("mountPath")),
    );
    for mount in container.list("volumeMounts") {
        require(findings, &mount, &["mountPath"]);
        let name = mount.get("name");
        if !volumes.contains(name.text()) {
            refuse(
                findings,
                &name,
                format!("there is no volume {}", name.value),
            );
        }
    }
}

fn check_resources(findings: &mut Findings, resources: &Node<'_>) {
    for (name, request) in resources.get("requests").fields() {
        let limit = &resources.value["limits"][name];
        let amounts = Quantity::from_json(request.value).zip(Quantity::from_json(limit));
        if amounts.is_some_and(|(request, limit)| request > limit) {
            refuse(
                findings,
                &request,
                format!("is more than the limit of {limit}"),
            );
        }
    }
}

fn check_probes(findings: &mut Findings, container: &Node<'_>) {
    for field in ["livenessProbe", "readinessProbe", "startupProbe"] {
        let probe = container.get(field);
        if !probe.is_set() {
            continue;
        }
        let handlers = ["exec", "httpGet", "tcpSocket", "grpc"];
        findings.one_of(Rule::PolicySchema, &probe, &handlers, true);
        for handler in handlers {
            check_port(findings, &probe.get(handler).get("port"));
        }
        if field != "readinessProbe" && probe.value["successThreshold"] != 1 {
            refuse(findings, &probe.get("successThreshold"), "must be 1");
        }
    }
}

fn check_privileges(findings: &mut Findings, context: &Node<'_>, spec: &Node<'_>) {
    if context.text_of("procMount") == "Unmasked" && spec.value["hostUsers"] != false {
        refuse(
            findings,
            &context.get("procMount"),
            "may be Unmasked only if hostUsers is false",
        );
    }
    let is_admin = context
        .get("capabilities")
        .list("add")
        .any(|own| own.text() == "CAP_SYS_ADMIN");
    if context.value["allowPrivilegeEscalation"] == false
        && (context.value["privileged"] == true || is_admin)
    {
        refuse(
            findings,
            context,
            "allowPrivilegeEscalation cannot be false in a privileged container",
        );
    }
}
