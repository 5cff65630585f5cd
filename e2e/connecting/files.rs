//! Lists of kubeconfigs, and the tokens and certificates that they name.

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_list_may_hold_files_that_are_missing_or_choose_no_context() {
    let (cluster, token) = with_jane().await;
    let jane = cluster.kubeconfig(&cluster.server, &token);
    let undecided =
        cluster.file("apiVersion: v1\nkind: Config\ncurrent-context: \"\"\nusers: null\n");
    for first in [
        cluster.path("missing"),
        undecided,
        cluster.file(""),
        String::new(),
    ] {
        assert_both_are(JANE, &cluster, &format!("{first}:{jane}"), &[]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_first_file_to_name_a_user_defines_it() {
    let (cluster, token) = with_jane().await;
    let first =
        cluster.file(&json!({"users": [{"name": "admin", "user": {"token": token}}]}).to_string());
    assert_both_are(
        JANE,
        &cluster,
        &format!("{first}:{}", cluster.path("kubeconfig")),
        &[],
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_file_is_trimmed_and_wins_while_it_can_be_read() {
    let (cluster, token) = with_jane().await;
    fs::write(cluster.path("token"), format!("{token}\r\n")).unwrap();
    for user in [
        json!({"tokenFile": cluster.path("token")}),
        json!({"tokenFile": "token"}),
        json!({"tokenFile": "token", "token": "stale"}),
        json!({"tokenFile": "missing", "token": token}),
    ] {
        assert_both_are(JANE, &cluster, &as_user(&cluster, user), &[]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_empty_field_is_one_that_is_not_set() {
    let (cluster, token) = with_jane().await;
    let user = json!({"token": token, "tokenFile": "", "client-certificate": "", "client-key-data": "", "as": "", "username": "", "password": ""});
    let mut config = cluster.kubeconfig_of(&cluster.server, user);
    for field in ["certificate-authority-data", "proxy-url", "tls-server-name"] {
        config["clusters"][0]["cluster"][field] = "".into();
    }
    config["contexts"][0]["context"]["namespace"] = "".into();
    let kubeconfig = cluster.file(&config.to_string());
    assert_both_are(JANE, &cluster, &kubeconfig, &[]);
    let asked = with(
        &cluster,
        INFORCE,
        "can-i get pods -o json",
        &kubeconfig,
        &[],
    );
    assert_eq!(asked.json()["action"], "get pods in default");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_certificate_may_be_a_file_or_base64_with_line_breaks() {
    let cluster = Cluster::bare("");
    cluster.control("certificate", "bob");
    let files = json!({"client-certificate": "bob.crt", "client-key": "bob.key"});
    assert_both_are("bob", &cluster, &as_user(&cluster, files), &[]);

    let wrapped = |name| {
        run(
            &mut command("openssl", &format!("base64 -in {}", cluster.path(name))),
            "",
        )
        .ok()
    };
    let data = json!({"client-certificate-data": wrapped("bob.crt"), "client-key-data": wrapped("bob.key")});
    let mut config = cluster.kubeconfig_of(&cluster.server, data);
    config["clusters"][0]["cluster"] =
        json!({"server": cluster.server, "certificate-authority-data": wrapped("ca.crt")});
    assert_both_are("bob", &cluster, &cluster.file(&config.to_string()), &[]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_certificate_that_the_tls_library_cannot_take_is_explained() {
    let cluster = Cluster::bare("");
    // OpenSSL 3.2 and later write version 1 only when asked to.
    let v1 = "openssl ecparam -name prime256v1 -genkey -noout -out odd.key
              openssl req -new -key odd.key -subj /CN=odd -out odd.csr
              openssl req -x509v1 -in odd.csr -CA ca.crt -CAkey ca.key -config /dev/null -out odd.crt ||
                openssl x509 -req -in odd.csr -CA ca.crt -CAkey ca.key -set_serial 1 -out odd.crt";
    let p521 = "openssl ecparam -name secp521r1 -genkey -noout -out odd.key
                openssl req -x509 -key odd.key -subj /CN=odd -CA ca.crt -CAkey ca.key -out odd.crt";
    let kubeconfig = as_user(
        &cluster,
        json!({"client-certificate": "odd.crt", "client-key": "odd.key"}),
    );
    for (script, cause) in [(v1, "X.509 version 1"), (p521, "P-521")] {
        run(
            command("bash", "-ec")
                .arg(script)
                .current_dir(cluster.path("")),
            "",
        )
        .ok();
        assert_eq!(kubectls_user(&cluster, &kubeconfig, &[]), "odd");
        assert_refused(&ask(&cluster, &kubeconfig, &[]), cause);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_is_not_verified_needs_no_roots_on_the_machine() {
    let (cluster, token) = with_jane().await;
    let mut config = cluster.kubeconfig_of(&cluster.server, json!({"token": token}));
    config["clusters"][0]["cluster"] =
        json!({"server": cluster.server, "insecure-skip-tls-verify": true});
    let no_roots = [
        ("SSL_CERT_FILE", "/dev/null"),
        ("SSL_CERT_DIR", "/nonexistent"),
    ];
    assert_both_are(
        JANE,
        &cluster,
        &cluster.file(&config.to_string()),
        &no_roots,
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kubeconfig_may_come_through_a_pipe() {
    let (cluster, token) = with_jane().await;
    let config = cluster.kubeconfig_of(&cluster.server, json!({"token": token}));
    let asked = cluster.inforce(
        "can-i get /version -o json --kubeconfig /dev/stdin",
        &config.to_string(),
    );
    assert_eq!(asked.json()["user"], JANE);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unusable_kubeconfig_is_explained_in_one_line() {
    let cluster = Cluster::bare("");
    let closed = format!("https://127.0.0.1:{}", cluster::free_port());
    let user = |user| as_user(&cluster, user);
    for (kubeconfig, cause) in [
        ("/nonexistent".to_owned(), "no cluster"),
        (
            cluster.file("kind: Config\nusers: hunter2"),
            "is not a valid kubeconfig, at line 2",
        ),
        (
            cluster.kubeconfig(&closed.replace("//", "//me:hunter2@"), "x"),
            &closed,
        ),
        (
            cluster.kubeconfig(&cluster.server, "expired"),
            "log in again",
        ),
        (cluster.kubeconfig(&closed, "x"), "Connection refused"),
        (
            cluster.kubeconfig("/only/a/path", "x"),
            "cluster \"test\": server",
        ),
        (cluster.kubeconfig("", "x"), "cluster \"test\": server"),
        (
            cluster.kubeconfig(&cluster.server, "hunter2\nb"),
            "user \"test\": the token",
        ),
        (
            user(json!({"tokenFile": "missing"})),
            "user \"test\": tokenFile",
        ),
        (
            user(json!({"client-key-data": "hunter2!"})),
            "user \"test\": client-key-data",
        ),
    ] {
        let failed = ask(&cluster, &kubeconfig, &[]);
        assert_refused(&failed, cause);
        assert!(!failed.err.contains("hunter2"), "{failed:#?}");
    }
    assert_refused(
        &cluster.inforce("explain --context wrong", ""),
        "has no context \"wrong\"; give --context one of local",
    );
}
