//! Missing rights, and the manifests that supply them.

use serde_json::{Value, json};

use crate::{admission::native, support::*};

const METHODS: [&str; 2] = ["apply", "server-side"];

/// An account with no rights, named after its method, and what it wants to apply.
struct Deployer<'a> {
    cluster: &'a Cluster,
    method: &'a str,
    user: String,
    app: [Value; 4],
}

impl<'a> Deployer<'a> {
    async fn new(cluster: &'a Cluster, method: &'a str) -> Self {
        let user = format!("system:serviceaccount:default:{method}");
        let home = format!("new-{method}");
        let existing = object(
            "ConfigMap",
            &format!("default/{method}"),
            json!({"data": {"a": "1"}}),
        );
        cluster
            .put(&named("ConfigMap", &format!("default/{method}")))
            .await;
        let place = format!("{home}/app");
        let app = [
            named("Namespace", &home),
            existing,
            role(&place, &[rule("get,list", "", "pods")]),
            binding(&place, &place, &["User x"]),
        ];
        Self {
            cluster,
            method,
            user,
            app,
        }
    }

    fn preflight(&self, objects: &[Value], flags: &str) -> Output {
        let Self { user, method, .. } = self;
        self.cluster.inforce(
            &format!("preflight -f - --as {user} --method {method} {flags}"),
            &list(objects),
        )
    }

    /// The exit code of a real apply.
    fn apply(&self) -> i32 {
        let flags = if self.method == "server-side" {
            "--server-side"
        } else {
            ""
        };
        self.cluster
            .kubectl(
                &format!("apply {flags} --as {} -f -", self.user),
                &list(&self.app),
            )
            .code
    }

    async fn fix(&self) {
        let fix = self.preflight(&self.app, "--fix").out;
        assert!(!fix.contains('*'), "{fix}");
        self.cluster.kubectl("apply -f -", &fix).ok();
        until(0, async || self.preflight(&self.app, "").code).await;
    }
}

async fn with_policy() -> Cluster {
    let cluster = Cluster::start().await;
    let rule_of_names = json!({"validations": [{"expression": "object.metadata.name != 'bad' || authorizer.path('/x').check('get').allowed()", "message": "a bad name"}]});
    cluster
        .put_all(&native(
            "names",
            rule_of_names,
            json!({"validationActions": ["Deny"]}),
        ))
        .await;
    cluster
}

#[tokio::test(flavor = "multi_thread")]
async fn it_lists_everything_in_the_way() {
    let cluster = with_policy().await;
    for method in METHODS {
        let deployer = Deployer::new(&cluster, method).await;
        let report = deployer.preflight(
            &[&deployer.app[..], &[named("ConfigMap", "default/bad")]].concat(),
            "-o json",
        );
        let objects = &report.json()["objects"];
        assert_eq!(
            (report.code, column(objects, "operation")),
            (
                1,
                ["CREATE", "UPDATE", "CREATE", "CREATE", "CREATE"]
                    .map(String::from)
                    .into()
            )
        );
        assert_eq!(
            objects[3]["escalation"]["missing"],
            json!(["it grants rights that the writer lacks: get,list pods"])
        );
        assert_eq!(
            (
                &objects[4]["access"]["allowed"],
                &objects[4]["admission"]["messages"]
            ),
            (&json!(false), &json!(["a bad name"]))
        );
        assert_eq!(deployer.apply(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn its_fix_lets_the_apply_through() {
    let cluster = with_policy().await;
    for method in METHODS {
        let deployer = Deployer::new(&cluster, method).await;
        deployer.fix().await;
        assert_eq!(deployer.apply(), 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_second_fix_replaces_the_first_and_keeps_its_access_but_no_escalation() {
    let cluster = Cluster::bare("");
    let deployer = Deployer::new(&cluster, "apply").await;
    let fix = |flag: &str, object: Value| {
        let fix = deployer.preflight(&[object], flag);
        cluster.kubectl("apply -f -", &fix.out).ok();
        fix
    };
    let first = fix(
        "--fix",
        role("default/reader", &[rule("get", "", "secrets")]),
    );
    assert!(
        first.out.contains("# ESCALATION") && first.err.contains("escalation: this gives"),
        "{first:#?}"
    );
    let second = fix("--fix=access", named("ConfigMap", "default/new"));
    assert!(
        second
            .err
            .contains("left out as an escalation: get secrets"),
        "{second:#?}"
    );

    let roles = cluster.kubectl("get roles -n default -o json", "").json()["items"].take();
    assert_eq!(roles.as_array().unwrap().len(), 1);
    let mut granted = column(&roles[0]["rules"], "resources");
    granted.dedup();
    assert_eq!(granted, [r#"["configmaps"]"#, r#"["roles"]"#]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_executor_that_it_emits_is_checked_and_can_be_asked_as() {
    let cluster = with_policy().await;
    let _operator = Operator::start(&cluster, "").await;
    for method in METHODS {
        let deployer = Deployer::new(&cluster, method).await;
        deployer.fix().await;
        assert_eq!(deployer.apply(), 0);
        cluster
            .kubectl(
                "apply -f -",
                &deployer.preflight(&deployer.app, "--emit-executor").ok(),
            )
            .ok();
        // The fix was for one apply. The Executor also asks to change and restore each object.
        let executor = format!("default/{method}");
        until("False", async || cluster.authorized(&executor).await).await;
        let denials = cluster.status("Executor", &executor).await["denials"].take();
        assert!(
            !column(&denials, "verb").contains(&"update".into()),
            "{denials}"
        );
        let fix = cluster.inforce("executors -n default --fix", "").out;
        cluster.kubectl("apply -f -", &fix).ok();
        until("True", async || cluster.authorized(&executor).await).await;
        let as_executor = cluster.inforce(
            &format!("preflight -f - --executor default/{method} -o json"),
            &list(&deployer.app),
        );
        assert_eq!(as_executor.json()["user"], deployer.user);
    }
}
