//! `audit`, in each of its forms.

use serde_json::json;

use super::{Folder, offline};
use crate::support::*;

const SAMPLE: &str = "audit --from examples --from docs/access.yaml";

#[tokio::test(flavor = "multi_thread")]
async fn a_fresh_cluster_is_clean_and_what_is_added_shows_in_status_too() {
    let cluster = Cluster::bare("");
    cluster.control("controllers", "");
    let fresh = cluster.inforce("audit --fail-on info -o json", "");
    let report = fresh.json();
    assert_eq!(
        (fresh.code, &report["findings"], &report["complete"]),
        (0, &json!([]), &json!(true))
    );
    assert!(text(&report["cluster"]).starts_with(&cluster.server));
    assert!(text(&report["kubernetesVersion"]).starts_with("v1."));

    cluster.install("-k config/default").await;
    cluster.inforce("audit --fail-on info", "").ok();
    let without_rights =
        cluster.kubeconfig(&cluster.server, &cluster.token("default/nobody").await);
    let blind = cluster.inforce(&format!("audit --kubeconfig {without_rights}"), "");
    assert!(
        blind.code == 2 && !blind.out.contains("Clean"),
        "{blind:#?}"
    );

    let operator = Operator::start(&cluster, "").await;
    cluster.register_webhook(&operator).await;
    let grants = [
        binding("default/dead", "default/gone", &["ServiceAccount ghost"]),
        binding("open", "cluster-admin", &["Group system:unauthenticated"]),
        binding("kube-system/ci", "edit", &["User ci"]),
    ];
    assert_eq!(cluster.kubectl("apply -f -", &list(&grants)).err, "");
    offline("lint -f -", &list(&grants)).ok();
    let of_cluster = [
        "granted-to-everyone",
        "route-to-cluster-admin",
        "cluster-admin",
    ];
    let of_default = ["binding-without-account", "binding-without-role"];
    let audited = cluster.inforce("audit -o json", "");
    assert_eq!(
        (
            audited.code,
            column(&audited.json()["findings"], "rule").len()
        ),
        (1, 5)
    );
    let shown = async |namespace| column(&cluster.effective(namespace).await["findings"], "rule");
    until(of_cluster, async || shown("kube-system").await).await;
    until(of_default, async || shown("default").await).await;
    cluster.put(&named("ServiceAccount", "default/ghost")).await;
    until(["binding-without-role"], async || shown("default").await).await;
}

#[test]
fn it_prints_as_recorded() {
    let Output { code, out, err } = offline(SAMPLE, "");
    let (_time, rest) = out.split_once("Z, ").unwrap();
    insta::assert_snapshot!(
        "audit",
        format!("$ inforce {SAMPLE}\n{rest}{err}exit {code}")
    );
}

#[test]
fn an_earlier_report_is_a_baseline_that_lets_only_new_findings_fail() {
    let eve = list(&[binding("eve", "cluster-admin", &["User eve"])]);
    for format in ["json", "yaml"] {
        let folder = Folder::with(&format!(
            "== accepted\n{}",
            offline(&format!("{SAMPLE} -o {format}"), "").out
        ));
        let with_baseline = format!(
            "{SAMPLE} --baseline {}/accepted -o json",
            folder.0.path().display()
        );
        offline(&with_baseline, "").ok();
        let with_eve = offline(&format!("{with_baseline} --from -"), &eve);
        assert_eq!(with_eve.code, 1);
        assert!(
            column(&with_eve.json()["findings"], "message")
                .iter()
                .all(|own| own.contains("User eve"))
        );
    }
    let wrong = offline(&format!("{SAMPLE} --baseline examples/mesh.yaml"), "");
    assert!(
        wrong.code == 2 && wrong.err.contains("a baseline is what"),
        "{wrong:#?}"
    );
}

#[test]
fn a_repository_s_manifests_are_linted_too() {
    let audited = offline("audit --from e2e/fixtures/broken.yaml -o json", "").json();
    let linted = offline("lint -f e2e/fixtures/broken.yaml -o json", "").json();
    let rules = column(&audited["findings"], "rule");
    assert!(
        column(&linted["findings"], "rule")
            .iter()
            .all(|own| rules.contains(own))
    );
}

#[test]
fn every_form_says_when_of_what_and_what_was_not_examined() {
    for format in ["table", "json", "yaml", "sarif", "csv", "html"] {
        let report = offline(&format!("audit --from examples/mesh.yaml -o {format}"), "").ok();
        let year = k8s_openapi::jiff::Timestamp::now()
            .strftime("%Y-")
            .to_string();
        for words in [
            &year,
            "examples/mesh.yaml",
            env!("CARGO_PKG_VERSION"),
            "Authorizers other than RBAC",
        ] {
            assert!(report.contains(words), "{format} lacks {words}");
        }
    }
}

#[test]
fn a_misspelt_namespace_is_not_clean() {
    let output = offline(&format!("{SAMPLE} -n shpo"), "");
    assert_eq!(output.code, 2, "{output:#?}");
    assert!(
        output
            .err
            .contains("the files have nothing in the namespace shpo")
    );
}

#[test]
fn names_stay_text_in_a_page_and_in_a_spreadsheet() {
    let name = "=1+1<img src=x>\"\u{202e}";
    let objects = list(&[object(
        "ClusterRoleBinding",
        "b",
        json!({"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "User", "name": name}]}),
    )]);
    let page = offline("audit --from - -o html", &objects).out;
    assert!(
        page.contains("=1+1&lt;img src=x&gt;&quot;\\u{202e}"),
        "{page}"
    );

    let folder = Folder::with(&format!("== =sum.yaml\n{objects}"));
    let sheet = folder.inforce("audit --from =sum.yaml -o csv").out;
    assert!(
        sheet.contains(",'=sum.yaml:1,") && !sheet.contains('\u{202e}'),
        "{sheet}"
    );
}

#[test]
fn the_page_draws_routes_and_connections_and_fetches_nothing() {
    let page = offline(&format!("{SAMPLE} --from docs/refused.yaml -o html"), "").out;
    assert!(page.contains("class=\"route\"") && page.contains("<svg"));
    for reference in ["<script", "<link", "src=", "url(", "@import", "href=\"h"] {
        assert!(!page.contains(reference), "{reference}");
    }
}
