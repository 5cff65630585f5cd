//! What a running installation offers its clients.

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn curl_and_python_trust_the_certificate_under_each_name_of_the_service() {
    let pods = Pods::with_chart().await;
    let python = "
import socket, ssl, sys
authority, address, host = sys.argv[1:]
context = ssl.create_default_context(cafile=authority)
context.verify_flags |= ssl.VERIFY_X509_STRICT  # The default from Python 3.13.
context.wrap_socket(socket.create_connection((address, 443)), server_hostname=host).close()";
    for host in [
        "inforce-api",
        "inforce-api.inforce-system",
        HOST,
        &format!("{HOST}.cluster.local"),
    ] {
        assert_eq!(
            run(pods.curl(host).arg(format!("https://{host}/livez")), "").ok(),
            "ok\n"
        );
        run(
            command("python3", "-c").args([
                python,
                &pods.authority(),
                &pods.service_address(),
                host,
            ]),
            "",
        )
        .ok();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn kubectl_trusts_the_certificate() {
    let pods = Pods::with_chart().await;
    let kubeconfig = pods.file("caller", &pods.caller(&pods.service_address()).to_string());
    assert_eq!(
        pods.kubectl(&format!(
            "auth can-i get /version --kubeconfig {kubeconfig}"
        )),
        "yes\n"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn it_runs_under_restricted_pod_security_as_any_user() {
    let pods = Pods::with_chart().await;
    let level = r"get namespace inforce-system -o jsonpath={.metadata.labels.pod-security\.kubernetes\.io/enforce}";
    assert_eq!(pods.kubectl(level), "restricted");
    let each = |field: &str| pods.kubectl(&format!("get pods -o jsonpath={{..{field}}}"));
    assert_eq!(each("runAsUser"), ["1000660000"; 3].join(" "));
    assert_eq!(each("restartCount"), "0 0 0");
    pods.kubectl("wait -n shop effectivepolicy/default --for condition=Ready");
}

/// From inside the pod, whose loopback has both families whatever the cluster's network has.
#[tokio::test(flavor = "multi_thread")]
async fn it_listens_on_ipv4_and_ipv6() {
    let pods = Pods::with_chart().await;
    let ask = |kubeconfig: Value| {
        let args = "exec -i deployment/inforce -- /inforce can-i get /version --as jane --kubeconfig /dev/stdin";
        pods.kubectl_with(args, &kubeconfig.to_string())
    };
    for host in ["127.0.0.1", "[::1]"] {
        let reviewed = ask(pods.caller(&format!("{host}:8443")));
        assert!(reviewed.out.starts_with("yes"), "{reviewed:#?}");
        let mut metrics = pods.caller(host);
        metrics["clusters"][0]["cluster"] = json!({"server": format!("http://{host}:8080")});
        let answered = ask(metrics);
        assert!(answered.err.contains("answered 404"), "{answered:#?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cli_works_inside_the_operators_pod() {
    let pods = Pods::with_chart().await;
    let explained = pods.kubectl("exec deployment/inforce -- /inforce explain -n shop");
    assert!(explained.contains("mTLS in shop: STRICT"), "{explained}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_kubeconfig_in_a_pod_is_not_replaced_by_the_pods_own_cluster() {
    let pods = Pods::with_chart().await;
    let image = pods.kubectl("get deployment inforce -o jsonpath={..image}");
    for (name, path) in [("missing", "/missing"), ("garbled", "/licenses/LICENSE")] {
        pods.kubectl(&format!("run {name} -n default --restart Never --image {image} --env KUBECONFIG={path} -- can-i get /version"));
        pods.kubectl(&format!(
            "wait -n default pod/{name} --for jsonpath={{..terminated.reason}}"
        ));
        let printed = pods.kubectl(&format!("logs -n default {name}"));
        pods.kubectl(&format!("delete -n default pod/{name}"));
        assert!(
            printed.contains("no cluster") && printed.contains(path),
            "{printed}"
        );
    }
}
