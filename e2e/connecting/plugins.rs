//! Exec credential plugins.

use super::*;

const V1: &str = "client.authentication.k8s.io/v1";

/// A user whose plugin prints this status, and notes in the file `runs` what it was told.
pub fn plugin(cluster: &Cluster, status: Value) -> Value {
    let credential = json!({"apiVersion": V1, "kind": "ExecCredential", "status": status});
    fs::write(cluster.path("credential"), credential.to_string()).unwrap();
    json!({"exec": {
        "apiVersion": V1,
        "command": "sh",
        "args": ["-c", "printf '%s\\n' \"$KUBERNETES_EXEC_INFO\" >>\"$DIR/runs\"; cat \"$DIR/credential\""],
        "env": [{"name": "DIR", "value": cluster.path("")}],
        "interactiveMode": "IfAvailable",
    }})
}

/// What the plugin was told in each run since the last call.
pub fn runs(cluster: &Cluster) -> Vec<Value> {
    let told = fs::read_to_string(cluster.path("runs")).unwrap();
    fs::write(cluster.path("runs"), "").unwrap();
    let told = serde_json::Deserializer::from_str(&told).into_iter();
    told.map(Result::unwrap).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plugin_runs_once_for_a_command() {
    let (cluster, token) = with_jane().await;
    cluster.control("certificate", "bob");
    let [certificate, key] =
        ["bob.crt", "bob.key"].map(|name| fs::read_to_string(cluster.path(name)).unwrap());
    let soon = k8s_openapi::jiff::Timestamp::now() + std::time::Duration::from_secs(55);
    for (status, user) in [
        (
            json!({"token": token, "expirationTimestamp": soon.to_string()}),
            JANE,
        ),
        (json!({"token": token}), JANE),
        (
            json!({"clientCertificateData": certificate, "clientKeyData": key}),
            "bob",
        ),
    ] {
        assert_both_are(
            user,
            &cluster,
            &as_user(&cluster, plugin(&cluster, status)),
            &[],
        );
        assert_eq!(runs(&cluster).len(), 2, "once for kubectl, and once for us");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plugin_is_told_what_kubectl_tells_it() {
    let (cluster, token) = with_jane().await;
    let mut user = plugin(&cluster, json!({"token": token}));
    user["exec"]["provideClusterInfo"] = true.into();
    let mut config = cluster.kubeconfig_of(&cluster.server, user);
    config["clusters"][0]["cluster"]["extensions"] =
        json!([{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]);
    assert_both_are(JANE, &cluster, &cluster.file(&config.to_string()), &[]);
    let told = runs(&cluster);
    assert_eq!(told[1], told[0]);
    assert_eq!(told[1]["spec"]["interactive"], false);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plugin_does_not_eat_the_manifests_on_standard_input() {
    let (cluster, token) = with_jane().await;
    let mut user = plugin(&cluster, json!({"token": token}));
    user["exec"]["args"][1] = "cat >/dev/null; cat \"$DIR/credential\"".into();
    let args = format!("preflight -f - --kubeconfig {}", as_user(&cluster, user));
    let checked = cluster.inforce(&args, &named("ConfigMap", "default/piped").to_string());
    assert!(checked.out.contains("piped"), "{checked:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_beside_a_plugin_is_used_without_running_it() {
    let (cluster, token) = with_jane().await;
    let mut user = plugin(&cluster, json!({}));
    user["exec"]["command"] = "false".into();
    user["token"] = token.into();
    assert_both_are(JANE, &cluster, &as_user(&cluster, user), &[]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stray_key_does_not_stand_in_for_a_plugin() {
    let (cluster, token) = with_jane().await;
    let mut user = plugin(&cluster, json!({"token": token}));
    user["client-key"] = "serving.key".into();
    assert_both_are(JANE, &cluster, &as_user(&cluster, user), &[]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plugin_that_gives_nothing_is_named_with_the_cure() {
    let cluster = Cluster::bare("");
    for (fields, cause) in [
        (
            json!({"command": "no-such-login", "installHint": "Install it:\n  brew install login"}),
            "no-such-login is not installed. Install it: brew install login",
        ),
        (
            json!({"args": ["-c", "echo hunter2; exit 3"]}),
            "sh ended with exit status: 3",
        ),
        (
            json!({"args": ["-c", "echo '\"hunter2\"'"]}),
            "sh printed no ExecCredential",
        ),
        (json!({}), "sh gave neither a token nor a certificate"),
        (json!({"interactiveMode": "Always"}), "sh needs a terminal"),
    ] {
        let mut user = plugin(&cluster, json!({}));
        user["exec"]
            .as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        let kubeconfig = as_user(&cluster, user);
        assert_ne!(
            with(&cluster, "kubectl", "auth whoami", &kubeconfig, &[]).code,
            0
        );
        let failed = ask(&cluster, &kubeconfig, &[]);
        assert_refused(&failed, cause);
        assert!(!failed.err.contains("hunter2"), "{failed:#?}");
    }
}
