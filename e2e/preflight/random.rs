//! Random workloads, in random namespaces under random policies, with the server as the oracle.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{complete_cluster, home, policies_in_force};
use crate::{admission::native, support::*};

const NAMESPACES: usize = 16;
const WORKLOADS: usize = 240;
/// Otherwise kubectl spends most of the test on reading OpenAPI.
const APPLY: &str = "apply --validate=false --openapi-patch=false -f -";
const KINDS: [&str; 6] = [
    "Pod",
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "Job",
    "CronJob",
];

/// `POD` stands for the pod's spec, wherever the kind has it.
const EXPRESSIONS: [&str; 20] = [
    "POD.containers.all(c, has(c.resources.limits))",
    "POD.containers.all(c, c.resources.?requests.?memory == c.resources.?limits.?memory)",
    "POD.containers.all(c, quantity(c.resources.?limits.?cpu.orValue('0')).isLessThan(quantity('1500m')))",
    "POD.containers.all(c, c.imagePullPolicy != 'Always')",
    "POD.containers.all(c, !has(c.ports) || c.ports.all(p, p.protocol == 'TCP' && !has(p.hostPort)))",
    "POD.containers.all(c, c.?livenessProbe.?timeoutSeconds.orValue(1) == 1)",
    "POD.containers.all(c, c.?securityContext.?runAsNonRoot.orValue(POD.securityContext.?runAsNonRoot.orValue(false)))",
    "!has(POD.hostNetwork)",
    "!has(POD.volumes) || POD.volumes.all(v, !has(v.emptyDir))",
    "POD.?volumes.orValue([]).size() < 2",
    "POD.?serviceAccountName.orValue('') != 'default'",
    "!has(POD.tolerations)",
    "POD.terminationGracePeriodSeconds <= 30 && POD.dnsPolicy == 'ClusterFirst'",
    "has(object.metadata.labels) && 'team' in object.metadata.labels",
    "!has(object.metadata.annotations) || !('debug' in object.metadata.annotations)",
    "object.spec.?replicas.orValue(1) < 3",
    "oldObject == null || object.spec.?replicas == oldObject.spec.?replicas",
    "namespaceObject.metadata.labels.env != 'prod' || POD.containers.all(c, c.image.contains(':'))",
    "POD.containers.all(c, c.image.startsWith(params.data.prefix))",
    "object.metadata.generation == 1 || !has(POD.hostPID)",
];

/// JSON, in which `<a|b>` stands for either.
const POD: &str = r#"{
  <||||||"hostNetwork": true,|"hostNetwork": false,|"hostPID": true,|"hostUsers": false,>
  <|||"serviceAccountName": "app",|"automountServiceAccountToken": false,>
  <||||"terminationGracePeriodSeconds": 60,|"tolerations": [],|"nodeSelector": {},>
  "securityContext": {<"runAsNonRoot": true, |"runAsNonRoot": true, |"runAsUser": 0, |>
    <||||"sysctls": [{"name": "net.ipv4.<tcp_rmem|tcp_syncookies|ip_forward>", "value": "1"}], >
    <||||||"seLinuxOptions": {"type": "<container_engine_t|spc_t>"}, >
    "seccompProfile": <{"type": "RuntimeDefault"}|{"type": "RuntimeDefault"}|{"type": "Unconfined"}|null>},
  "volumes": [<|||{"name": "v"}|{"name": "v", "configMap": {"name": "a"}}|{"name": "v", "<hostPath|nfs>": SOURCE}>],
  "containers": [{
    "name": "<app|app|app|app|app|app|app|app|app|app|app|app|app|app|app|App>",
    "image": "<app:1|app:1|app:2|other:1|app:latest|app>",
    <||"ports": [{"containerPort": 80<||, "hostPort": 80|, "hostPort": 0|, "protocol": "UDP">}],>
    <|||"livenessProbe": {"httpGet": {"port": 80<||, "host": "a">}<|, "timeoutSeconds": 5>},>
    <|||||||||"volumeMounts": [{"name": "v", "mountPath": "/v"}],>
    "resources": <{}|{"limits": {}}|{"limits": {"cpu": <1|"2"|0.5>, "memory": "1Gi"}<|, "requests": {"memory": "<1024Mi|512Mi|512Mi|2Gi>"}>}>,
    "securityContext": {
      <"allowPrivilegeEscalation": false, |"allowPrivilegeEscalation": false, ||||"privileged": <true|false>, >
      "capabilities": {"drop": [<"ALL"|"ALL"|"ALL"|>], "add": [<||||"NET_BIND_SERVICE"|"CHOWN"|"SYS_ADMIN">]}}
  }]
}"#;

const HARDENED: &str = r#"{
  "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
  <|"serviceAccountName": "app",>
  "containers": [{
    "name": "app", "image": "app:<1|2>", "resources": {"limits": {"cpu": <1|"1000m">, "memory": "1Gi"}},
    "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}
  }]
}"#;

fn choose(template: &str, random: &mut Rng) -> Value {
    let mut text = template.to_owned();
    // The last choice to open has none inside it.
    while let Some(open) = text.rfind('<') {
        let close = open + text[open..].find('>').unwrap();
        let chosen = pick(random, &Vec::from_iter(text[open + 1..close].split('|'))).to_owned();
        text.replace_range(open..=close, &chosen);
    }
    let text = text.replace(r#""hostPath": SOURCE"#, r#""hostPath": {"path": "/"}"#);
    serde_json::from_str(&text.replace("SOURCE", r#"{"server": "a", "path": "/"}"#)).unwrap()
}

fn pod_path(kind: &str) -> &'static str {
    match kind {
        "Pod" => "spec",
        "CronJob" => "spec.jobTemplate.spec.template.spec",
        _ => "spec.template.spec",
    }
}

fn random_namespace(name: &str, random: &mut Rng) -> Vec<Value> {
    let labels = r#"{"env": "<prod|dev|test>", "pod-security.kubernetes.io/enforce": "<privileged|baseline|baseline|restricted>",
        "pod-security.kubernetes.io/enforce-version": "<latest|latest|v1.34|v1.31|v1.24|v1.21|v1.18|v1.7>"}"#;
    let mut objects = Vec::from(home(name, choose(labels, random)));
    objects.push(named("ServiceAccount", &format!("{name}/app")));
    let prefix = json!({"data": {"prefix": pick(random, &["app", ""])}});
    objects.push(object("ConfigMap", &format!("{name}/images"), prefix));
    if random.usize(..4) == 0 {
        let limit = r#"{"limits": [{"type": "Container", "max": {"cpu": "<1|4>"}<|, "default": {"memory": "<256Mi|4Gi>"}>}]}"#;
        objects.push(with_spec(
            "LimitRange",
            &format!("{name}/range"),
            choose(limit, random),
        ));
    }
    objects
}

fn random_policy(index: usize, expression: &str, random: &mut Rng) -> [Value; 2] {
    let kind = if random.bool() {
        "Pod"
    } else {
        pick(random, &KINDS)
    };
    let resources = [format!("{}s", kind.to_lowercase())];
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": resources});
    let mut policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": expression.replace("POD", &format!("object.{}", pod_path(kind)))}],
        "failurePolicy": pick(random, &["Fail", "Fail", "Ignore"]),
    });
    let some = Vec::from_iter((0..3).map(|_| format!("team-{}", random.usize(..NAMESPACES))));
    let selector = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": some}]});
    let mut binding = json!({"validationActions": [pick(random, &["Deny", "Deny", "Warn"])], "matchResources": {"namespaceSelector": selector}});
    if expression.contains("params") {
        policy["paramKind"] = json!({"apiVersion": "v1", "kind": "ConfigMap"});
        binding["paramRef"] = json!({"name": "images", "parameterNotFoundAction": "Deny"});
    }
    native(&format!("policy-{index}"), policy, binding)
}

fn random_workload(kind: &str, place: &str, random: &mut Rng) -> Value {
    let mut pod = choose(pick(random, &[POD, POD, HARDENED]), random);
    if kind.ends_with("Job") {
        pod["restartPolicy"] = "Never".into();
    }
    let labels = choose(r#"{"app": "web"<|, "team": "a">}"#, random);
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let selector = json!({"matchLabels": {"app": "web"}});
    let spec = match kind {
        "Pod" => pod,
        "Job" => json!({"template": template}),
        "CronJob" => json!({"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}}),
        "DaemonSet" => json!({"selector": selector, "template": template}),
        _ => json!({"selector": selector, "template": template, "replicas": random.usize(1..4)}),
    };
    object(
        kind,
        place,
        json!({"metadata": {"labels": labels}, "spec": spec}),
    )
}

fn accepted(cluster: &Cluster, flags: &str, objects: &[Value]) -> Vec<Value> {
    let names = cluster
        .kubectl(&format!("{APPLY} {flags} -o name"), &list(objects))
        .out;
    let is_named = |own: &&Value| names.contains(&format!("/{}\n", text(&own["metadata"]["name"])));
    objects.iter().filter(is_named).cloned().collect()
}

/// The pod that its controller would make, as far as these policies can tell.
fn pod_of(workload: &Value) -> Value {
    let kind = text(&workload["kind"]);
    let template = pod_path(&kind)
        .trim_end_matches(".spec")
        .split('.')
        .fold(workload, |own, field| &own[field]);
    let mut pod = object(
        "Pod",
        &format!("{}/new", text(&workload["metadata"]["namespace"])),
        template.clone(),
    );
    if kind == "DaemonSet" {
        pod["spec"]["tolerations"] =
            json!([{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]);
    }
    pod
}

#[tokio::test(flavor = "multi_thread")]
async fn no_verdict_is_wrong_and_few_are_unknown() {
    let seed = std::env::var("SEED").map_or(15, |seed| seed.parse().unwrap());
    let random = &mut Rng::with_seed(seed);
    let cluster = complete_cluster();
    let mut world = Vec::from_iter(
        (0..NAMESPACES).flat_map(|index| random_namespace(&format!("team-{index}"), random)),
    );
    cluster.put_all(&world).await;

    let places = Vec::from_iter((0..WORKLOADS).map(|index| {
        (
            KINDS[index % KINDS.len()],
            format!("team-{}/w{index}", random.usize(..NAMESPACES)),
        )
    }));
    let mut workloads = |places: &[(&str, String)]| {
        Vec::from_iter(
            places
                .iter()
                .map(|(kind, place)| random_workload(kind, place, random)),
        )
    };
    let (earlier, applied) = (workloads(&places[..WORKLOADS / 3]), workloads(&places));
    world.extend(accepted(&cluster, "", &earlier));

    let expressions = EXPRESSIONS.iter().chain(&EXPRESSIONS).enumerate();
    let policies = Vec::from_iter(
        expressions.flat_map(|(index, expression)| random_policy(index, expression, random)),
    );
    cluster.put_all(&policies).await;
    world.extend(policies);
    policies_in_force(&cluster).await;

    // kubectl prints objects only if it could write them all.
    let stored = list(&accepted(&cluster, "--dry-run=server", &applied));
    let stored = cluster
        .kubectl(&format!("{APPLY} --dry-run=server -o json"), &stored)
        .json();
    let stored = stored["items"].as_array().unwrap().iter();
    let stored: BTreeMap<String, &Value> = stored
        .map(|own| (text(&own["metadata"]["name"]), own))
        .collect();
    let mut expected = Vec::new();
    for workload in &applied {
        expected.push(match stored.get(&text(&workload["metadata"]["name"])) {
            Some(stored) if stored["kind"] != "Pod" => {
                cluster.admin.dry_create(&pod_of(stored)).await.0 == 201
            }
            stored => stored.is_some(),
        });
    }
    let allowed = expected.iter().filter(|&&own| own).count();
    assert!(
        (WORKLOADS / 6..WORKLOADS * 5 / 6).contains(&allowed),
        "{allowed}"
    );

    let from_files = format!(
        "--as admin --as-group system:masters --from {}",
        cluster.file(&list(&world))
    );
    for (how, most_unknown) in [
        ("", 0),
        ("--no-dry-run", WORKLOADS / 20),
        (&from_files, WORKLOADS / 20),
    ] {
        let report = cluster
            .inforce(&format!("preflight -f - -o json {how}"), &list(&applied))
            .json();
        let mut unknown = Vec::new();
        for ((ours, workload), expected) in report["objects"]
            .as_array()
            .unwrap()
            .iter()
            .zip(&applied)
            .zip(&expected)
        {
            match ours["allowed"].as_bool() {
                Some(allowed) => assert_eq!(allowed, *expected, "{how}: {ours}\n{workload}"),
                None => unknown.push(
                    json!([ours["admission"]["unknown"], ours["pods"]["unknown"]]).to_string(),
                ),
            }
        }
        println!(
            "{allowed} of {WORKLOADS} allowed; {} unknown with `{how}`",
            unknown.len()
        );
        assert!(unknown.len() <= most_unknown, "{how}: {unknown:#?}");
    }
}
