//! `executors` and `diff` in a repository that Flux or Argo CD syncs.

use super::{Folder, offline};
use crate::support::*;

const FLUX: &str = "
== clusters/prod/flux-system/kustomization.yaml
resources: [sync.yaml]
== clusters/prod/flux-system/sync.yaml
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: flux-system}
spec: {url: 'ssh://git@git.example.com/org/fleet'}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: flux-system, namespace: flux-system}
spec: {path: ./clusters/prod, sourceRef: {kind: GitRepository, name: flux-system}}
== clusters/prod/tenants.yaml
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: tenants, namespace: flux-system}
spec: {path: ./tenants, sourceRef: {kind: GitRepository, name: flux-system}}
== tenants/kustomization.yaml
namespace: shop
resources: [access.yaml, sync.yaml]
== tenants/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: ci}
rules:
- {apiGroups: [''], resources: [configmaps], verbs: [get, create, patch]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [get, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ci}
roleRef: {kind: Role, name: ci}
subjects: [{kind: ServiceAccount, name: ci}]
== tenants/sync.yaml
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: web}
spec:
  path: ./apps/web
  sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
  serviceAccountName: ci
  targetNamespace: shop
  postBuild: {substitute: {tier: prod}}
== apps/web/settings.yaml
{apiVersion: v1, kind: ConfigMap, metadata: {name: 'settings-${tier}', namespace: elsewhere}}
";

const INGRESS: &str = "
== apps/web/ingress.yaml
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: 'web-${tier}'}}
";

const ARGO_CD: &str = "
== argocd/setup.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, namespace: argocd}
data: {application.sync.impersonation.enabled: 'true'}
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: teams, namespace: argocd}
spec: {destinationServiceAccounts: [{server: '*', namespace: '*', defaultServiceAccount: ci}]}
== chart/Chart.yaml
{apiVersion: v2, name: web, version: 1.0.0}
== chart/prod.yaml
kind: Secret
== chart/templates/all.yaml
{apiVersion: v1, kind: {{ .Values.kind | default `Service` }}, metadata: {name: {{ .Release.Name }}}}
== chart/kind.txt
Pod== asks/Chart.yaml
{apiVersion: v2, name: web, version: 1.0.0}
== asks/templates/all.yaml
{{- if .Capabilities.APIVersions.Has (.Values.api | default `v1/Service`) }}
apiVersion: v1
kind: Service
metadata: {name: asked}
{{- end }}
== prefixed/kustomization.yaml
namePrefix: own-
resources: [../overlay]
== prefixed/.argocd-source-web.yaml
kustomize: {namePrefix: other-}
== overlay/kustomization.yaml
configMapGenerator: [{name: made, options: {disableNameSuffixHash: true}}]
== plain/top.yaml
{apiVersion: v1, kind: Service, metadata: {name: top}}
== plain/below/hook.yaml
apiVersion: batch/v1
kind: Job
metadata: {generateName: migrate-, annotations: {argocd.argoproj.io/hook: PreSync}}
";

fn cloned(files: &str) -> Folder {
    let folder = Folder::committed(files);
    folder
        .run(
            "git",
            "remote add origin https://git.example.com/org/fleet.git",
        )
        .ok();
    folder
}

/// Of the only Executor: what it may not create, and why more is not known.
fn lacks(output: &Output) -> String {
    let executors = output.json()["executors"].take();
    let [executor] = &executors.as_array().unwrap()[..] else {
        panic!("{output:#?}");
    };
    let denials = executor["denials"].as_array().unwrap().iter();
    let patches = denials.filter(|own| own["verb"] == "patch" || own["verb"] == "bind");
    let denied = patches.map(|own| {
        format!(
            "{} {}",
            text(&own["resource"]),
            own.get("name").map_or("*".into(), text)
        )
    });
    Vec::from_iter(denied.chain(column(&executor["unknowns"], "reason"))).join(", ")
}

#[test]
fn a_tenant_s_next_sync_is_found_from_the_top_or_from_its_cluster() {
    for folder in [Folder::with(FLUX), cloned(FLUX)] {
        for from in [".", "clusters/prod"] {
            let clean = folder.inforce(&format!("executors --from {from}"));
            assert!(
                clean.code == 0 && !clean.err.contains("warning"),
                "{clean:#?}"
            );
        }
        folder.write(INGRESS);
        for from in [".", "clusters/prod"] {
            let denied = folder.inforce(&format!("executors --from {from} -o json"));
            assert_eq!((denied.code, &*lacks(&denied)), (1, "ingresses web-prod"));
        }
    }
}

#[test]
fn a_source_in_a_pipe_is_checked_beside_a_folder() {
    let piped = "apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: piped, namespace: shop}
spec:
  sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
  path: ./apps/web
  targetNamespace: shop
  serviceAccountName: nobody";
    let folder = cloned(FLUX);
    for pipe in ["-", "/dev/stdin"] {
        let args = format!("executors --from clusters/prod --from {pipe}");
        let denied = run(&mut folder.command(INFORCE, &args), piped);
        assert!(
            denied.code == 1 && denied.out.contains("denied: Kustomization shop/piped"),
            "{pipe}: {denied:#?}"
        );
    }
}

#[test]
fn a_fix_that_is_committed_turns_the_tenant_green() {
    let folder = cloned(&format!("{FLUX}{INGRESS}"));
    let fix = folder.inforce("executors --from . --fix").out;
    folder.write(&format!("== clusters/prod/fix.yaml\n{fix}"));
    folder.inforce("executors --from .").ok();

    // A second fix replaces the first, and so must hold it.
    folder.write("== apps/web/more.yaml\n{apiVersion: v1, kind: Service, metadata: {name: web}}");
    let fix = folder.inforce("executors --from . --fix").out;
    folder.write(&format!("== clusters/prod/fix.yaml\n{fix}"));
    folder.inforce("executors --from .").ok();
}

#[test]
fn diff_says_which_tenant_a_change_breaks() {
    let gate = "diff -f clusters/prod --base HEAD --fail-on breaks";
    let breaks = "Kustomization shop/web breaks tenant shop: its account ci may not create";
    let folder = cloned(FLUX);
    folder.inforce(gate).ok();
    folder.write(INGRESS);
    let added = folder.inforce(gate);
    assert!(
        added.code == 1 && added.out.contains(&format!("{breaks} ingresses")),
        "{added:#?}"
    );

    let folder = cloned(FLUX);
    folder.write(&FLUX.replace(
        "[configmaps], verbs: [get, create, patch]",
        "[configmaps], verbs: [get, patch]",
    ));
    let revoked = folder.inforce(gate);
    assert!(
        revoked.code == 1 && revoked.out.contains(&format!("{breaks} configmaps")),
        "{revoked:#?}"
    );
}

#[test]
fn what_a_change_removes_must_still_be_pruned() {
    let pruning = FLUX.replace("  targetNamespace", "  prune: true\n  targetNamespace");
    let may_delete = pruning.replace("[configmaps], verbs: [", "[configmaps], verbs: [delete, ");
    // The object goes, or its Kustomization does.
    for (old, new) in [
        ("{apiVersion: v1, kind: ConfigMap", "# "),
        ("[access.yaml, sync.yaml]", "[access.yaml]"),
    ] {
        let folder = cloned(&may_delete);
        let gate = "diff -f clusters/prod --base HEAD --fail-on breaks";
        folder.write(&may_delete.replace(old, new));
        folder.inforce(gate).ok();
        folder.write(&pruning.replace(old, new));
        let both = folder.inforce(gate);
        assert!(
            both.code == 1 && both.out.contains("may not delete configmaps"),
            "{both:#?}"
        );
    }
}

#[test]
fn a_folder_is_rendered_as_flux_renders_it() {
    let beside = "== apps/common.yaml\n{apiVersion: v1, kind: Service, metadata: {name: common}}\n";
    for (files, lacking) in [
        (
            "== apps/web/a.json\n{\"apiVersion\": \"v1\", \"kind\": \"Pod\", \"metadata\": {\"name\": \"a\"}}",
            "",
        ),
        (
            "== apps/web/kustomization.yaml\nresources: [../common.yaml]",
            "services common",
        ),
        (
            "== apps/web/a.yaml\n{apiVersion: v1, kind: Pod, metadata: {name: 'a-${other}'}}",
            "pods *",
        ),
        (
            "== apps/web/kustomization.yaml\nconfigMapGenerator: [{name: a, files: [a=/etc/passwd]}]",
            "./apps/web does not render: this repository has no /etc/passwd",
        ),
    ] {
        let folder = cloned(&format!("{FLUX}{beside}{files}"));
        assert_eq!(
            lacks(&folder.inforce("executors --from clusters/prod -o json")),
            lacking
        );
    }
    let forced = "  commonMetadata: {annotations: {kustomize.toolkit.fluxcd.io/force: enabled}}\n  postBuild";
    let denied = cloned(&FLUX.replace("  postBuild", forced)).inforce("executors --from .");
    assert!(
        denied.out.contains("forced replace  may not delete"),
        "{denied:#?}"
    );
}

#[test]
fn sources_that_only_apply_each_other_hide_nothing() {
    let source = |name, path| {
        format!(
            "== {name}/sync.yaml\n{{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {{name: {name}}}, spec: {{path: {path}, sourceRef: {{kind: GitRepository, name: r}}}}}}\n"
        )
    };
    let unread =
        Folder::with(&(source("a", "b") + &source("b", "a"))).inforce("executors --from .");
    assert!(
        unread.code == 2 && unread.err.contains("a/sync.yaml was not read"),
        "{unread:#?}"
    );
}

#[test]
fn losing_the_account_weakens() {
    let folder = cloned(FLUX);
    folder.write(&FLUX.replace("  serviceAccountName: ci\n", ""));
    let diff = folder.inforce("diff --base HEAD -o json").json();
    assert_eq!(column(&diff["causes"], "risk"), ["weakens"], "{diff:#}");
}

#[test]
fn a_sync_cannot_give_itself_the_right_to_run() {
    let folder = cloned(FLUX);
    folder.write(INGRESS);
    folder.write(
        "== apps/web/admin.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: admin}
roleRef: {kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: ci, namespace: shop}]",
    );
    let denied = folder.inforce("executors --from . -o json");
    assert_eq!(
        lacks(&denied),
        "ingresses web-prod, clusterroles cluster-admin"
    );
    assert!(
        folder
            .inforce("diff --base HEAD")
            .out
            .contains("breaks tenant shop")
    );
    assert!(
        !folder
            .inforce("executors --from . --fix")
            .out
            .contains("bind\n")
    );
}

#[test]
fn what_lies_in_another_repository_is_named_as_not_checked() {
    let folder = cloned(&format!("{FLUX}{INGRESS}"));
    folder.write(&FLUX.replace(
        "name: flux-system, namespace: flux-system}\n  serviceAccountName",
        "name: shop}\n  serviceAccountName",
    ));
    folder.write(
        "== clusters/prod/shop.yaml
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: shop, namespace: shop}
spec: {url: 'https://jane:hunter2@git.example.com/org/shop'}",
    );
    let why = "./apps/web is in git.example.com/org/shop, another repository";
    let unknown = folder.inforce("executors --from clusters/prod -o json");
    assert!(
        unknown.code == 2 && lacks(&unknown).starts_with(why),
        "{unknown:#?}"
    );
    assert!(
        folder
            .inforce("diff -f clusters/prod --base HEAD")
            .err
            .contains(why)
    );
    let named = folder
        .inforce("executors --from clusters/prod -o json --repo-url git@git.example.com:org/shop");
    assert_eq!(lacks(&named), "ingresses web-prod");
}

#[test]
fn a_path_that_does_not_render_or_leads_outside_is_unknown() {
    for (path, why) in [
        ("./missing", "this repository has no ./missing"),
        ("../", "this repository has no ../"),
        ("./broken", "./broken does not render"),
    ] {
        let folder = cloned(&FLUX.replace("./apps/web", path));
        folder.write("== broken/kustomization.yaml\nresources: [gone.yaml]");
        let unknown = folder.inforce("executors --from clusters/prod -o json");
        assert!(
            unknown.code == 2 && lacks(&unknown).starts_with(why),
            "{unknown:#?}"
        );
    }
}

#[test]
fn an_application_is_rendered_with_its_own_settings() {
    for (source, lacking) in [
        ("path: chart", "services web"),
        (
            "path: chart, helm: {releaseName: own, valueFiles: [prod.yaml]}",
            "secrets own",
        ),
        ("path: chart, helm: {valuesObject: {kind: Pod}}", "pods web"),
        (
            "path: chart, helm: {parameters: [{name: kind, value: Pod}]}",
            "pods web",
        ),
        (
            "path: overlay, kustomize: {namePrefix: a-}",
            "configmaps a-made",
        ),
        (
            "path: chart, helm: {fileParameters: [{name: kind, path: kind.txt}]}",
            "pods web",
        ),
        (
            "path: chart, helm: {valueFiles: ['*.yaml'], ignoreMissingValueFiles: true}",
            "chart does not render: *.yaml is no plain path",
        ),
        ("path: asks", "services asked"),
        (
            "path: asks, helm: {valuesObject: {api: a.io/v1}, apiVersions: [a.io/v1]}",
            "services asked",
        ),
        (
            "path: asks, helm: {valuesObject: {api: a.io/v1}}",
            "asks/templates/all.yaml may render more on the cluster",
        ),
        (
            "path: prefixed",
            "configmaps other-own-made, both it and its kustomization set namePrefix, so the names of its objects are not known",
        ),
        ("path: plain", "services top"),
        (
            "path: plain, directory: {recurse: true, exclude: top.yaml}",
            "jobs *",
        ),
        (
            "path: plain, plugin: {}",
            "a plugin or a hydrator renders it, which inforce does not run",
        ),
    ] {
        let folder = cloned(ARGO_CD);
        folder.write(&format!(
            "== argocd/web.yaml
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {{name: web, namespace: argocd}}
spec:
  project: teams
  destination: {{name: in-cluster, namespace: shop}}
  source: {{repoURL: 'git@git.example.com:org/fleet.git', {source}}}"
        ));
        assert_eq!(
            lacks(&folder.inforce("executors --from argocd -o json")),
            lacking,
            "{source}"
        );
    }
}

#[test]
fn the_manual_shows_what_is_printed() {
    let printed = offline(
        "executors --from docs/gitops --repo-url git.example.com/platform/fleet",
        "",
    );
    let page = std::fs::read_to_string(format!("{ROOT}/docs/gitops.md")).unwrap();
    assert!(
        printed.code == 1 && page.contains(&printed.out),
        "{}",
        printed.out
    );
}
