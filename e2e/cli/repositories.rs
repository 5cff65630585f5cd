//! Kustomizations, charts, and folders that hold more than manifests.

use std::{fs, os::unix::fs::PermissionsExt};

use super::Folder;
use crate::support::*;

pub const OVERLAYS: &str = "
== base/kustomization.yaml
resources: [mesh.yaml, access.yaml]
== base/mesh.yaml
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: default}
spec:
  mtls: {mode: STRICT}
== base/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ann}
roleRef: {kind: ClusterRole, name: view}
subjects: [{kind: User, name: ann}]
== prod/kustomization.yaml
namespace: shop
namePrefix: prod-
resources: [../base]
patches: [{path: relax.yaml}]
== prod/relax.yaml
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: default}
spec:
  mtls: {mode: DISABLE}
== test/kustomization.yaml
namespace: lab
resources: [../base]
";

pub const CHART: &str = "
== chart/Chart.yaml
{apiVersion: v2, name: shop, version: 0.1.0}
== chart/values.yaml
mode: STRICT
== chart/templates/mesh.yaml
{{- if .Values.mode }}
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata:
  name: {{ .Release.Name }}
spec:
  mtls:
    mode: {{ .Values.mode }}
{{- end }}
";

/// Each as `rule file:line roots`.
fn findings(output: &Output) -> Vec<String> {
    let findings = output.json()["findings"].take();
    let findings = findings.as_array().unwrap().iter();
    findings
        .map(|own| {
            format!(
                "{} {}:{} {}",
                text(&own["rule"]),
                text(&own["file"]),
                own["line"],
                texts(&own["roots"]).join(",")
            )
        })
        .collect()
}

#[test]
fn a_kustomization_gives_the_answers_of_its_rendered_output() {
    let folder = Folder::with(OVERLAYS);
    folder.write(&format!(
        "== rendered.yaml\n{}",
        folder.run("kubectl", "kustomize prod").ok()
    ));
    for args in [
        "explain -n shop --from INPUT",
        "explain -A --from INPUT",
        "can-i get pods -n shop --as ann --from INPUT",
        "can-i get pods -n kube-system --as ann --from INPUT",
        "who-can get pods -n shop --from INPUT -o json",
        "lint -f INPUT -o json",
        "preflight -f INPUT --as ann --from test -o json",
        "diff -f INPUT --from test --prune -o json",
    ] {
        let [built, read] =
            ["prod", "rendered.yaml"].map(|input| folder.inforce(&args.replace("INPUT", input)));
        assert!(built.code < 2, "{args}: {built:#?}");
        assert_eq!((built.code, built.out), (read.code, read.out), "{args}");
    }
}

#[test]
fn several_overlays_are_named_and_one_is_asked_for() {
    let asked = Folder::with(OVERLAYS).inforce("explain -n shop --from .");
    assert!(
        asked.code == 2 && asked.err.contains(": prod, test. Name the one"),
        "{asked:#?}"
    );
}

#[test]
fn the_only_overlay_is_the_world_and_its_base_is_not_read_again() {
    let folder = Folder::with(OVERLAYS);
    for args in [
        "--from . --exclude test",
        "--from . --exclude test/**",
        "--from prod/kustomization.yaml --from prod/relax.yaml",
    ] {
        let explained = folder.inforce(&format!("explain -A -o json {args}")).json();
        assert_eq!(column(&explained["items"], "namespace"), ["shop"], "{args}");
        assert_eq!(explained["items"][0]["mtls"]["mode"], "DISABLE");
    }
}

#[test]
fn lint_takes_each_overlay_and_points_at_the_base_or_the_patch() {
    let folder = Folder::with(
        &OVERLAYS
            .replace("DISABLE", "disable")
            .replace("kind: User", "kind: User, nme: a"),
    );
    assert_eq!(
        findings(&folder.inforce("lint -f . -o json")),
        [
            "unknown-field base/access.yaml:5 prod,test",
            "peer-mode-invalid prod/relax.yaml:5 prod"
        ]
    );
}

#[test]
fn a_root_that_does_not_render_spoils_no_other_and_is_never_clean() {
    let folder = Folder::with(&OVERLAYS.replace("relax.yaml}", "gone.yaml}"));
    let linted = folder.inforce("lint -f . -o json");
    assert_eq!(
        (linted.code, linted.json()["checked"].as_u64()),
        (2, Some(2))
    );
    assert!(linted.err.contains("prod does not render: "), "{linted:#?}");
}

#[test]
fn a_chart_is_rendered_with_its_values_name_and_namespace() {
    let folder = Folder::with(&format!("{CHART}== lax.yaml\nmode: PERMISSIVE\n"));
    let mtls = |flags: &str| {
        folder
            .inforce(&format!("explain -n shop --from chart -o json {flags}"))
            .json()["mtls"]
            .take()
    };
    assert_eq!(mtls("")["mode"], "STRICT");
    assert_eq!(mtls("--values lax.yaml")["mode"], "PERMISSIVE");
    assert_eq!(mtls("--release web")["source"], "shop/web");
    assert!(mtls("--default-namespace other")["source"].is_null());
}

#[test]
fn a_finding_in_a_chart_points_at_its_template() {
    let folder = Folder::with(&CHART.replace("STRICT", "strict"));
    assert_eq!(
        findings(&folder.inforce("lint -f . -o json")),
        ["peer-mode-invalid chart/templates/mesh.yaml:8 chart"]
    );
}

#[test]
fn values_with_no_chart_are_refused() {
    let refused = Folder::with(OVERLAYS).inforce("lint -f prod --values base/mesh.yaml");
    assert!(
        refused.code == 2 && refused.err.contains("--values is for charts"),
        "{refused:#?}"
    );
}

#[test]
fn a_missing_program_is_named() {
    let folder = Folder::with(&format!("{OVERLAYS}{CHART}"));
    for (input, program) in [
        ("prod", "neither kustomize nor kubectl"),
        ("chart", "helm is not on PATH"),
    ] {
        let args = format!("lint -f {input}");
        let failed = run(
            folder.command(INFORCE, &args).env("PATH", "/nonexistent"),
            "",
        );
        assert!(
            failed.code == 2 && failed.err.contains(program),
            "{failed:#?}"
        );
    }
}

#[test]
fn a_kustomization_runs_no_plugin_whatever_kuberc_says() {
    let folder = Folder::with(
        "== kustomization.yaml
generators: [plugin.yaml]
== plugin.yaml
apiVersion: example.com/v1
kind: Plugin
metadata:
  name: p
  annotations: {config.kubernetes.io/function: 'exec: {path: ./plugin.sh}'}
== plugin.sh
#!/bin/sh
touch \"$MARK\"
== .kuberc
apiVersion: kubectl.config.k8s.io/v1beta1
kind: Preference
defaults: [{command: kustomize, options: [{name: enable-alpha-plugins, default: 'true'}]}]
",
    );
    let path = |name| folder.0.path().join(name);
    fs::set_permissions(path("plugin.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = folder.command(INFORCE, "lint -f .");
    let linted = run(
        command
            .env("KUBERC", path(".kuberc"))
            .env("MARK", path("ran")),
        "",
    );
    assert!(
        linted.code == 2 && linted.err.contains("plugins disabled"),
        "{linted:#?}"
    );
    assert!(!path("ran").exists());
}

#[test]
fn what_is_passed_over_is_summed_up_in_one_line() {
    let folder = Folder::with(&format!(
        "{OVERLAYS}== prod/forgotten.yaml
kind: Role
== job.tpl.yaml
kind: Job
{{{{ include \"spec\" . }}}}
== settings.yaml
{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}}}
== package.json
{{}}
"
    ));
    let linted = folder.inforce("lint -f . --exclude test");
    assert_eq!(
        (linted.code, &*linted.err),
        (
            0,
            "note: passed over 1 template, 1 object of another kind, 1 file that is not a manifest, 1 file not in a kustomization, 1 excluded path\n"
        )
    );
}

#[test]
fn a_template_that_may_give_a_binding_makes_access_unknown() {
    let folder =
        Folder::with("== access.yaml\n{{- if .Values.admin }}\nkind: RoleBinding\n{{- end }}\n");
    for args in ["can-i get pods --as ann --from .", "lint -f ."] {
        let answer = folder.inforce(args);
        assert!(
            answer.code == 2 && answer.err.contains("access.yaml:1: a template"),
            "{answer:#?}"
        );
    }
}

#[test]
fn an_input_with_nothing_to_check_is_not_clean() {
    let linted =
        Folder::with("== a.yaml\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}\n")
            .inforce("lint -f .");
    assert!(
        linted.code == 2 && linted.err.contains("nothing was checked"),
        "{linted:#?}"
    );
}

#[test]
fn a_misspelt_group_is_an_error_to_every_command() {
    let folder = Folder::with(&OVERLAYS.replace("k8s.io", "k8.io"));
    let codes = [
        "lint -f base/access.yaml",
        "diff --from base/mesh.yaml -f base/access.yaml",
        "who-can get pods --from base/access.yaml",
    ];
    assert_eq!(codes.map(|args| folder.inforce(args).code), [1, 2, 2]);
}

#[test]
fn an_object_is_not_moved_to_the_question_without_a_word() {
    let folder = Folder::with(OVERLAYS);
    let args = "can-i get pods -n kube-system --as ann --from base/access.yaml";
    let moved = folder.inforce(args);
    assert!(
        moved.code == 0
            && moved
                .err
                .contains("RoleBinding ann (base/access.yaml:1), so kube-system is assumed"),
        "{moved:#?}"
    );
    let placed = folder.inforce(&format!("{args} --default-namespace shop"));
    assert_eq!((placed.code, &*placed.err), (1, ""));
}

#[test]
fn an_ignored_rule_covers_what_does_not_parse() {
    let folder = Folder::with(&format!("{OVERLAYS}== broken.yaml\nkind: a: b\n"));
    assert_eq!(
        ["", "--ignore unreadable"].map(|flag| folder.inforce(&format!("lint -f . {flag}")).code),
        [1, 0]
    );
}
