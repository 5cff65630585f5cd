mod connections;
mod policies;
mod rights;
mod workloads;

use std::{borrow::Cow, sync::Arc};

use super::*;
use crate::{
    catalog::Catalog,
    manifest::Files,
    policy::{executor::EXECUTORS, mesh::PEER_AUTHENTICATIONS},
    snapshot::Kind,
    testing::{NOW, binding, namespace, object, snapshot},
};

const NONE: [&str; 0] = [];

const CLUSTER: &str = "
{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: gate}, spec: {rules: []}}
---
{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: a-web}, spec: {selector: {matchLabels: {app: web}}, mtls: {mode: STRICT}}}
---
{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: b-old}, spec: {selector: {matchLabels: {v: old}}, mtls: {mode: DISABLE}}}
---
{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: labels}, spec: {rules: [{name: only, match: {resources: {kinds: [Service, Secret]}}, validate: {deny: {}}}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: grant}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: ci}]}
---
{apiVersion: inforce.dev/v1alpha1, kind: Executor, metadata: {name: job}, spec: {serviceAccountName: ci, needs: [{resource: pods, namespace: default, verbs: [get]}]}}
---
{apiVersion: inforce.dev/v1alpha1, kind: Guardrail, metadata: {name: rail}, spec: {assertions: [{name: never, expression: 'false'}]}}
---
";

/// As with `--from old -f new --prune`.
fn diff(old: &str, new: &str) -> Diff {
    let manifests = Files::of_text(old).manifests;
    let stored: Objects<'_> = manifests
        .iter()
        .map(|own| (Id::of(own), Cow::Borrowed(&own.value)))
        .collect();
    let proposal = Proposal::new(Files::of_text(new).manifests, Deleted::AllBut(snapshot("")));
    let (before, after) = proposal.sides(&snapshot(old));
    let diff = between(&before, &after, &proposal.objects(&stored), NOW);
    let worst = diff.changes.iter().map(|change| change.risk).min();
    assert_eq!(
        worst,
        diff.causes.first().map(|cause| cause.risk),
        "the gate and the reader must agree"
    );
    diff
}

/// Each cause, after its risk.
fn said(old: &str, new: &str) -> Vec<String> {
    let causes = diff(old, new).causes.into_iter();
    causes
        .map(|cause| format!("{}: {}", cause.risk, cause.summary))
        .collect()
}

fn edited(world: &str, edits: &[(&str, &str)]) -> String {
    edits.iter().fold(world.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "{old} is not in the world");
        text.replace(old, new)
    })
}

/// Each line is `old text | new text | the worst risk | words of its sentence`. With no risk, nothing
/// may be reported. An edit that weakens or tightens must do the other when it is undone, unless the
/// risk ends in `!`.
fn assert_edits(world: &str, table: &str) {
    for line in table.lines().skip(1) {
        let [old, new, risk, words] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let changed = edited(world, &[(old, new)]);
        let said = said(world, &changed);
        let first = said.first().map_or("", String::as_str);
        let is_right = first.starts_with(risk.trim_end_matches('!')) && first.contains(words);
        assert!(
            is_right && risk.is_empty() == said.is_empty(),
            "{line}\n{said:#?}"
        );
        let undone = diff(&changed, world).causes;
        let opposite = match risk {
            "weakens" => Some(Risk::Tightens),
            "tightens" => Some(Risk::Weakens),
            "" => None,
            _ => continue,
        };
        assert_eq!(
            undone.first().map(|cause| cause.risk),
            opposite,
            "undone: {line}\n{undone:#?}"
        );
    }
}

#[test]
fn renames_and_reorderings_show_nothing() {
    for name in [
        "gate", "a-web", "labels", "only", "grant", "job", "rail", "never",
    ] {
        let renamed = edited(
            CLUSTER,
            &[(&format!("name: {name}"), &format!("name: {name}2"))],
        );
        assert_eq!(said(CLUSTER, &renamed), NONE, "{name}");
    }
    let both = edited(
        CLUSTER,
        &[
            ("Service, Secret", "Secret, Service"),
            ("name: labels", "name: tags"),
        ],
    );
    assert_eq!(said(CLUSTER, &both), NONE);
    let as_user = "kind: User, name: 'system:serviceaccount:default:ci'";
    assert_eq!(
        said(
            CLUSTER,
            &edited(CLUSTER, &[("kind: ServiceAccount, name: ci", as_user)])
        ),
        NONE
    );
}

#[test]
fn a_rename_that_changes_the_winner_shows() {
    let changes = diff(CLUSTER, &edited(CLUSTER, &[("a-web", "z-web")])).changes;
    let is_lowered =
        |own: &Change| own.subject == "workload app=web,v=old" && own.risk == Risk::Weakens;
    assert!(changes.iter().any(is_lowered), "{changes:#?}");
}

#[test]
fn the_sections_have_risks() {
    assert_edits(
        CLUSTER,
        "
        mode: STRICT | mode: PERMISSIVE | weakens | PeerAuthentication default/a-web lowers mTLS from STRICT to PERMISSIVE for app=web
        verbs: [get] | verbs: [delete] | breaks | Executor default/job will fail: its account may not delete pods
        [{kind: ServiceAccount, name: ci}] | [] | breaks | Executor default/job will fail",
    );
}

#[test]
fn a_new_empty_namespace_is_one_change() {
    let world = edited(CLUSTER, &[("'false'", "'1 == 1'")]);
    let diff = diff(&world, &(world.clone() + &namespace("new", "team: a")));
    assert_eq!(
        (diff.changes.len(), &*diff.causes[0].summary),
        (1, "Namespace new is new")
    );
}

#[test]
fn a_new_namespace_that_fails_a_guardrail_says_so_in_its_line() {
    assert_eq!(
        said(CLUSTER, &(CLUSTER.to_owned() + &namespace("new", ""))),
        ["weakens: Namespace new fails never of Guardrail rail; is new"]
    );
}

#[test]
fn a_new_namespace_is_compared_with_what_it_would_inherit() {
    let mesh = crate::testing::peer_authentication("istio-system/default", "STRICT");
    let lax = namespace("new", "") + &crate::testing::peer_authentication("new/off", "DISABLE");
    assert_eq!(
        said(&mesh, &(mesh.clone() + &lax))[0],
        "weakens: PeerAuthentication new/off lowers mTLS from STRICT to DISABLE"
    );
}

#[test]
fn a_namespace_that_goes_with_all_that_is_in_it_is_one_change() {
    let tenant = namespace("old", "pod-security.kubernetes.io/enforce: restricted")
        + &binding("old/b", "edit", "jane")
        + &object(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            "old/deny",
            "spec: {}",
        );
    let diff = diff(&(CLUSTER.to_owned() + &tenant), CLUSTER);
    assert_eq!(
        Vec::from_iter(diff.changes.iter().map(|own| own.risk)),
        [Risk::Breaks]
    );
}

#[test]
fn an_unknown_risk_counts_as_weakens_and_as_breaks() {
    let feared = [
        Risk::Weakens,
        Risk::Breaks,
        Risk::Unknown,
        Risk::Tightens,
        Risk::Neutral,
    ];
    assert_eq!(
        feared.map(|own| Risk::Unknown.may_be(own)),
        [true, true, true, false, false]
    );
    assert_eq!(
        feared.map(|own| Risk::Breaks.may_be(own)),
        [false, true, false, false, false]
    );
}

fn wanted_for(cluster: &str, manifests: &str) -> Vec<Kind> {
    let mut cluster = snapshot(cluster);
    cluster.catalog = Arc::new(Catalog {
        documents: Some(Default::default()),
        ..Catalog::clone(&cluster.catalog)
    });
    cluster.catalog = cluster
        .catalog
        .with(Files::of_text(&definition("Gadget")).manifests[0].defines());
    let applied = Files::of_text(manifests).manifests;
    Proposal::new(applied, Deleted::Manifests(Vec::new())).wanted(&cluster)
}

fn definition(kind: &str) -> String {
    let names = format!("names: {{kind: {kind}, plural: {}s}}", kind.to_lowercase());
    let spec = format!("spec: {{group: example.com, versions: [{{name: v1}}], {names}}}");
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        kind,
        &spec,
    )
}

#[test]
fn a_change_to_rbac_takes_no_right_to_read_the_mesh() {
    let wanted = wanted_for(CLUSTER, &binding("default/new", "view", "jane"));
    assert!(wanted.contains(&EXECUTORS.kind()) && !wanted.contains(&PEER_AUTHENTICATIONS.kind()));
}

#[test]
fn a_new_definition_can_change_any_verdict_and_a_known_one_none() {
    let reads_executors = |kind| wanted_for(CLUSTER, &definition(kind)).contains(&EXECUTORS.kind());
    assert_eq!(["Widget", "Gadget"].map(reads_executors), [true, false]);
}

#[test]
fn a_namespace_that_only_the_files_name_is_judged_in_full() {
    let wanted = wanted_for(CLUSTER, &binding("elsewhere/new", "view", "jane"));
    assert!(wanted.contains(&PEER_AUTHENTICATIONS.kind()));
}
