//! The CPU that a command takes on files, and on files of ten times the size.

use serde_json::{Value, json};

use crate::{
    figures::{Figure, row},
    support::*,
};

const MAX_RATIO: f64 = 15.0;

struct Case {
    what: &'static str,
    size: usize,
    /// `FROM` stands for the file of the cluster, and `CHANGE` for that of the change.
    commands: &'static [&'static str],
    /// The cluster and the change, at a size.
    files: fn(usize) -> [Vec<Value>; 2],
}

const EXPLAIN_ALL: &str = "explain -A --from FROM";
const DIFF: &str = "diff -f CHANGE --from FROM";
const WHO_CAN: &str = "who-can get pods --from FROM";

const ROUTES: &[&str] = &[
    "who-can get secrets -n n0 --indirect --from FROM",
    "audit --from FROM",
];

const CASES: [Case; 14] = [
    Case {
        what: "Bare namespaces",
        size: 10_000,
        commands: &[EXPLAIN_ALL],
        files: |size| [namespaces(size).collect(), Vec::new()],
    },
    Case {
        what: "A PolicyException in each namespace",
        size: 2000,
        commands: &[EXPLAIN_ALL, DIFF],
        files: exceptions,
    },
    Case {
        what: "The same, of `policies.kyverno.io`",
        size: 2000,
        commands: &[EXPLAIN_ALL, DIFF],
        files: cel_exceptions,
    },
    Case {
        what: "A ValidatingAdmissionPolicyBinding for each namespace",
        size: 2000,
        commands: &[
            EXPLAIN_ALL,
            "preflight -f CHANGE --as jane --as-group system:masters --from FROM",
        ],
        files: admission_bindings,
    },
    Case {
        what: "PeerAuthentications and Services in one namespace",
        size: 10_000,
        commands: &["explain -n n0 --from FROM", "lint -f FROM", DIFF],
        files: workloads,
    },
    Case {
        what: "Subjects of one binding",
        size: 10_000,
        commands: &[DIFF],
        files: subjects,
    },
    Case {
        what: "Aggregating ClusterRoles",
        size: 2000,
        commands: &[WHO_CAN, DIFF],
        files: aggregation,
    },
    Case {
        what: "A chain of them",
        size: 1000,
        commands: &[WHO_CAN, DIFF],
        files: chain,
    },
    Case {
        what: "Roles in one namespace, each for a Secret and an account",
        size: 3000,
        commands: ROUTES,
        files: |size| readers(size, "n0/"),
    },
    Case {
        what: "The same, of ClusterRoles",
        size: 3000,
        commands: ROUTES,
        files: |size| readers(size, ""),
    },
    Case {
        what: "A Deployment in each namespace leaves its NetworkPolicy and its account",
        size: 5000,
        commands: &[DIFF],
        files: relabelled,
    },
    Case {
        what: "New NetworkPolicies beside as many, in one namespace",
        size: 5000,
        commands: &[DIFF],
        files: network_policies,
    },
    Case {
        what: "Workloads under default-deny, each with a NetworkPolicy",
        size: 5000,
        commands: &[EXPLAIN_ALL, DIFF],
        files: |size| {
            [
                crate::reach::isolated(size),
                vec![network_policy("n0/app-0", "app-0")],
            ]
        },
    },
    Case {
        what: "Edited policies, each with edited params",
        size: 2000,
        commands: &[DIFF, "lint -f FROM"],
        files: params,
    },
];

fn namespaces(size: usize) -> impl Iterator<Item = Value> {
    (0..size).map(|n| namespace(&format!("n{n}"), json!({"env": "prod"})))
}

/// Somebody has every account, and somebody half of a way to every role.
fn readers(size: usize, place: &str) -> [Vec<Value>; 2] {
    let grant = |name: &str, rule: Value, subject: &str| {
        let key = format!("{place}{name}");
        [role(&key, &[rule]), binding(&key, &key, &[subject])]
    };
    let each = (0..size).flat_map(|n| {
        let mut read = rule("get", "", "secrets");
        read["resourceNames"] = json!([format!("s{n}")]);
        grant(&format!("r{n}"), read, &format!("ServiceAccount n0/a{n}"))
    });
    let half = rule(
        "bind,escalate",
        "rbac.authorization.k8s.io",
        "roles,clusterroles",
    );
    let others = [
        namespace(
            "n0",
            json!({"pod-security.kubernetes.io/enforce": "baseline"}),
        ),
        binding("n0/editors", "edit", &["User jane"]),
    ];
    let cluster = each.chain(grant("half", half, "User eve")).chain(others);
    [cluster.collect(), Vec::new()]
}

fn pod_rules() -> Value {
    json!({"resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]})
}

fn exceptions(size: usize) -> [Vec<Value>; 2] {
    let each = (0..size).map(|n| own_exception(&format!("n{n}/own"), "all"));
    let policy = pod_policy("all", "Enforce");
    [
        namespaces(size).chain(each).chain([policy]).collect(),
        vec![pod_policy("all", "Audit")],
    ]
}

fn cel_exceptions(size: usize) -> [Vec<Value>; 2] {
    let policy = |action: &str| {
        let spec = json!({"validationActions": [action], "matchConstraints": pod_rules(), "validations": [{"expression": "false"}]});
        with_spec("ValidatingPolicy", "all", spec)
    };
    let each = (0..size).map(|n| {
        let own = json!({"name": "own", "expression": format!("object.metadata.namespace == 'n{n}'")});
        let spec = json!({"policyRefs": [{"kind": "ValidatingPolicy", "name": "all"}], "matchConditions": [own]});
        with_spec("PolicyException", &format!("n{n}/own"), spec)
    });
    let cluster = namespaces(size).chain(each).chain([policy("Deny")]);
    [cluster.collect(), vec![policy("Audit")]]
}

fn admission_bindings(size: usize) -> [Vec<Value>; 2] {
    let spec = json!({"matchConstraints": pod_rules(), "validations": [{"expression": "true"}]});
    let policy = with_spec("ValidatingAdmissionPolicy", "all", spec);
    let each = (0..size).map(|n| {
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": format!("n{n}")}});
        let spec = json!({"policyName": "all", "validationActions": ["Deny"], "matchResources": {"namespaceSelector": selector}});
        with_spec("ValidatingAdmissionPolicyBinding", &format!("n{n}"), spec)
    });
    let pods = (0..size).map(|n| named("Pod", &format!("n{n}/web")));
    [
        namespaces(size).chain(each).chain([policy]).collect(),
        pods.collect(),
    ]
}

fn workloads(size: usize) -> [Vec<Value>; 2] {
    let each = (0..size).flat_map(|n| {
        let labels = json!({"tier": "web", "app": format!("a{n}")});
        let policy = json!({"selector": {"matchLabels": labels}, "portLevelMtls": {"80": {"mode": "DISABLE"}}});
        let service = json!({"selector": labels, "ports": [{"port": 80, "targetPort": 8080}]});
        [("PeerAuthentication", policy), ("Service", service)]
            .map(|(kind, spec)| with_spec(kind, &format!("n0/a{n}"), spec))
    });
    [
        namespaces(1).chain(each).collect(),
        vec![peer("n0/all", "STRICT")],
    ]
}

fn subjects(size: usize) -> [Vec<Value>; 2] {
    let users: Vec<String> = (0..size).map(|n| format!("User u{n}")).collect();
    let users: Vec<&str> = users.iter().map(String::as_str).collect();
    let reader = |verbs| role("reader", &[rule(verbs, "", "pods")]);
    [
        vec![reader("get"), binding("all", "reader", &users)],
        vec![reader("get,list")],
    ]
}

fn labelled(mut role: Value, part_of: usize) -> Value {
    role["metadata"]["labels"] = json!({"part-of": part_of.to_string()});
    role
}

fn gathering(n: usize) -> Value {
    let selectors = json!([{"matchLabels": {"part-of": n.to_string()}}]);
    let body = json!({"aggregationRule": {"clusterRoleSelectors": selectors}});
    object("ClusterRole", &format!("whole-{n}"), body)
}

fn part(n: usize, verbs: &str) -> Value {
    labelled(role(&format!("part-{n}"), &[rule(verbs, "", "pods")]), n)
}

fn aggregation(size: usize) -> [Vec<Value>; 2] {
    let each = (0..size).flat_map(|n| [gathering(n), part(n, "get")]);
    let bound = binding("bound", "whole-0", &["User jane"]);
    [each.chain([bound]).collect(), vec![part(0, "get,list")]]
}

fn chain(size: usize) -> [Vec<Value>; 2] {
    let links = (0..size).map(|n| labelled(gathering(n), n + 1));
    let bound = binding("bound", &format!("whole-{}", size - 1), &["User jane"]);
    [
        links.chain([part(0, "get"), bound]).collect(),
        vec![part(0, "get,list")],
    ]
}

fn network_policy(key: &str, app: &str) -> Value {
    with_spec(
        "NetworkPolicy",
        key,
        json!({"podSelector": {"matchLabels": {"app": app}}}),
    )
}

fn relabelled(size: usize) -> [Vec<Value>; 2] {
    let deployment = |n: usize, app: &str| {
        let pod = json!({"serviceAccountName": app, "containers": [{"name": "web"}]});
        let template = json!({"metadata": {"labels": {"app": app}}, "spec": pod});
        with_spec(
            "Deployment",
            &format!("n{n}/web"),
            json!({"template": template}),
        )
    };
    let each = (0..size).flat_map(|n| {
        let key = format!("n{n}/web");
        let bound = binding(&key, "view", &[&format!("ServiceAccount n{n}/other")]);
        [deployment(n, "web"), network_policy(&key, "web"), bound]
    });
    [
        namespaces(size).chain(each).collect(),
        (0..size).map(|n| deployment(n, "other")).collect(),
    ]
}

fn network_policies(size: usize) -> [Vec<Value>; 2] {
    ["old", "new"].map(|age| {
        let apps = (0..size).map(|n| format!("{age}-{n}"));
        apps.map(|app| network_policy(&format!("n0/{app}"), &app))
            .collect()
    })
}

fn params(size: usize) -> [Vec<Value>; 2] {
    let each = |n: usize, limit: &str| {
        let name = format!("p{n}");
        let policy = json!({
            "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
            "matchConstraints": pod_rules(),
            "validations": [{"expression": format!("params.data.limit != '{limit}-{n}'")}],
        });
        let reference = json!({"name": name, "namespace": "n0", "parameterNotFoundAction": "Deny"});
        let bound =
            json!({"policyName": name, "validationActions": ["Deny"], "paramRef": reference});
        [
            with_spec("ValidatingAdmissionPolicy", &name, policy),
            with_spec("ValidatingAdmissionPolicyBinding", &name, bound),
            object(
                "ConfigMap",
                &format!("n0/{name}"),
                json!({"data": {"limit": limit}}),
            ),
        ]
    };
    ["3", "4"].map(|limit| (0..size).flat_map(|n| each(n, limit)).collect())
}

/// User and system time in milliseconds.
pub fn cpu(args: &str) -> f64 {
    let script = format!("TIMEFORMAT='%3U %3S'; time \"$0\" {args} >/dev/null");
    let output = run(command("bash", "-c").args([&script, INFORCE]), "");
    assert!(output.code < 2, "{args}: {output:?}");
    let times = output.err.lines().last().unwrap().split(' ');
    times.map(|time| 1e3 * time.parse::<f64>().unwrap()).sum()
}

pub async fn rows() {
    let folder = tempfile::tempdir().unwrap();
    for case in CASES {
        let files = [case.size / 10, case.size].map(|size| {
            let paths = ["from", "change"].map(|name| format!("{name}-{size}.json"));
            let paths = paths.map(|name| folder.path().join(name).display().to_string());
            for (path, objects) in paths.iter().zip((case.files)(size)) {
                std::fs::write(path, list(&objects)).unwrap();
            }
            paths
        });
        for command in case.commands {
            let once = |[from, change]: &[String; 2]| {
                cpu(&command.replace("FROM", from).replace("CHANGE", change))
            };
            let [small, large, ratio] = Figure::of_runs(async || {
                let [small, large] = files.each_ref().map(once);
                [small, large, large / small]
            })
            .await;
            let name = command.split(' ').next().unwrap();
            row(
                &format!("{}, to {}: `{name}`", case.what, case.size),
                format!("{large:.0} ms, {ratio:.1} times"),
                format!("{small:.0} ms at a tenth"),
                &format!("at most {MAX_RATIO} times"),
                ratio.median <= MAX_RATIO,
            );
        }
    }
}
