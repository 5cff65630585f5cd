//! `diff` as a pull request's check.

use serde_json::json;

use super::{
    Folder,
    repositories::{CHART, OVERLAYS},
};
use crate::support::*;

fn summaries(output: &Output) -> Vec<String> {
    column(&output.json()["causes"], "summary")
}

#[test]
fn a_change_to_a_base_shows_in_its_overlay() {
    let folder = Folder::committed(&format!(
        "{OVERLAYS}== .gitattributes\nbase export-ignore\n"
    ));
    assert_eq!(
        folder.inforce("diff -f prod --base HEAD").ok(),
        "No change in effect.\n"
    );
    folder.write(&OVERLAYS.replace("name: view", "name: cluster-admin"));
    assert_eq!(
        summaries(&folder.inforce("diff -f prod --base HEAD -o json")),
        ["RoleBinding shop/prod-ann gives User ann the role cluster-admin, which may do anything"]
    );
    assert_eq!(
        folder.run("git", "status --short").ok(),
        " M base/access.yaml\n"
    );
}

#[test]
fn only_the_risks_that_are_named_fail() {
    let folder = Folder::committed(OVERLAYS);
    let codes = || {
        ["", "--fail-on weakens,breaks", "--fail-on breaks"].map(|flag| {
            folder
                .inforce(&format!("diff -f prod --base HEAD {flag}"))
                .code
        })
    };
    folder.write(&OVERLAYS.replace("DISABLE", "PERMISSIVE"));
    assert_eq!(codes(), [1, 0, 0], "it tightens");
    folder.write(&OVERLAYS.replace("name: view", "name: edit"));
    assert_eq!(codes(), [1, 1, 0], "it weakens");
    folder.write(&OVERLAYS.replace("name: view", "name: elsewhere"));
    assert_eq!(codes(), [1, 1, 1], "it is unknown");
}

#[test]
fn values_are_those_of_each_revision() {
    let folder = Folder::committed(&format!("{CHART}== prod.yaml\nmode: STRICT\n"));
    folder.write("== prod.yaml\nmode: ''\n");
    assert_eq!(
        summaries(
            &folder.inforce(
                "diff -f chart --values prod.yaml --release web -n shop --base HEAD -o json"
            )
        ),
        ["Removing PeerAuthentication shop/web lowers mTLS from STRICT to PERMISSIVE"]
    );
}

#[test]
fn a_charts_dependencies_are_built_for_the_revision() {
    let parent = "== app/Chart.yaml
{apiVersion: v2, name: app, version: 0.1.0, dependencies: [{name: shop, version: 0.1.0, repository: 'file://../chart'}]}
";
    let folder = Folder::committed(&format!("{CHART}{parent}"));
    folder.write(&CHART.replace("STRICT", "DISABLE"));
    folder.run("helm", "dependency build app").ok();
    let diff = folder.inforce("diff -f app --base HEAD -o json");
    assert_eq!(column(&diff.json()["changes"], "after"), ["DISABLE"]);
}

#[test]
fn a_folder_that_the_revision_lacks_is_all_new() {
    let folder = Folder::committed(CHART);
    folder.write(OVERLAYS);
    let diff = folder.inforce("diff -f test --base HEAD -o json").json();
    assert_eq!(
        column(&diff["causes"], "object"),
        ["RoleBinding/lab/ann", "PeerAuthentication/lab/default"]
    );
}

#[test]
fn a_folder_that_was_renamed_is_followed_or_asked_about() {
    let folder = Folder::committed(OVERLAYS);
    folder.run("mv", "prod production").ok();
    let untracked = folder.inforce("diff -f production --base HEAD");
    assert!(
        untracked.code == 2 && untracked.err.contains("it has prod, which is gone"),
        "{untracked:?}"
    );
    folder.run("git", "add --all").ok();
    assert_eq!(
        folder.inforce("diff -f production --base HEAD").ok(),
        "No change in effect.\n"
    );
}

#[test]
fn an_edit_that_renders_only_on_some_clusters_is_not_passed() {
    let folder = Folder::committed(CHART);
    folder.write("== chart/templates/later.yaml\n{{- if .Release.IsUpgrade }}\nkind: ClusterRoleBinding\n{{- end }}\n");
    let output = folder.inforce("diff -f chart --base HEAD");
    assert!(
        output.code == 2 && output.err.contains("chart/templates/later.yaml"),
        "{output:?}"
    );
}

#[test]
fn what_from_holds_is_on_both_sides() {
    let role = role("platform", &[rule("get", "", "secrets")]);
    let folder = Folder::committed(&format!("{OVERLAYS}== platform.json\n{role}\n"));
    folder.write(&OVERLAYS.replace("name: view", "name: platform"));
    let diff = folder.inforce("diff -f prod --from platform.json --base HEAD -o json");
    assert!(
        summaries(&diff)[0].contains("the role platform, which reads Secrets"),
        "{diff:#?}"
    );
}

#[test]
fn a_revision_that_git_lacks_is_named_with_its_cure() {
    let folder = Folder::committed(OVERLAYS);
    for revision in ["origin/main", "--help"] {
        let failed = folder.inforce(&format!("diff -f prod --base={revision}"));
        assert!(
            failed.code == 2 && failed.err.contains("fetch it first"),
            "{failed:#?}"
        );
    }
}

#[test]
fn markdown_fits_in_a_comment_and_closes_its_fold() {
    for bindings in [100, 2000] {
        let all: Vec<_> = (0..bindings)
            .map(|n| binding(&format!("n{n}/b"), "edit", &[&format!("User u{n}")]))
            .collect();
        let folder = Folder::with(&format!(
            "== old.json\n{}\n== new.json\n{}",
            namespace("a", json!({})),
            list(&all)
        ));
        let page = folder
            .inforce("diff --from old.json -f new.json -o markdown")
            .out;
        assert!(
            page.len() < 65_536 && page.contains("Cut short"),
            "{}",
            page.len()
        );
        assert_eq!(
            page.matches("<details>").count(),
            page.matches("</details>").count()
        );
    }
}
