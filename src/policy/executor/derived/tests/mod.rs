mod argo;
mod flux;

use super::*;
use crate::{snapshot::Snapshot, testing::*};

fn only(world: &str) -> (Snapshot, Result<Derived, NoExecutor>) {
    let cluster = snapshot(world);
    let manifests = crate::manifest::Files::of_text(world).manifests;
    let marks = LiveMarks::among(manifests.iter().map(|own| (&own.key, &own.value)));
    let tables = [&GITOPS[..], &[&MANIFEST_WORKS]].concat();
    let (.., derived) = all(&cluster, &tables, &marks).next().unwrap();
    (cluster, derived)
}

/// The account, or why there is none.
fn account(world: &str) -> String {
    match only(world).1 {
        Ok(derived) => derived.account.key.to_string(),
        Err(why) => format!("{why:?}").split('(').next().unwrap().into(),
    }
}

/// The verbs that an account with no rights is denied on a resource, with `*` if no name will do,
/// and `?` if something is unknown.
fn needs(world: &str, resource: &str) -> String {
    let (cluster, derived) = only(world);
    let executor = crate::policy::executor::Executor::of(&derived.unwrap());
    let status = executor.check(&cluster, &cluster.rbac);
    let denials = status.denials.iter().filter(|own| own.resource == resource);
    let mut verbs = Vec::from_iter(denials.map(|own| {
        let is_for_all = own.name.is_empty() && own.names.is_empty();
        format!("{}{}", own.verb, if is_for_all { "*" } else { "" })
    }));
    verbs.sort();
    verbs.extend((status.unknown > 0).then(|| "?".into()));
    verbs.join(" ")
}

fn marked(annotation: &str) -> String {
    let stored = object("v1", "ConfigMap", "shop/a", "data: {}");
    stored.replace(
        "metadata: {",
        &format!("metadata: {{annotations: {{{annotation}}}, "),
    )
}

#[test]
fn the_work_agent_passes_over_a_manifest_that_is_complete() {
    let subject = "{type: ServiceAccount, serviceAccount: {namespace: shop, name: ci}}";
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: once, namespace: shop}}";
    let work = |name: &str| {
        let about = format!("{{group: batch, kind: Job, namespace: shop, name: {name}}}");
        let status =
            format!("{{resourceMeta: {about}, conditions: [{{type: Complete, status: 'True'}}]}}");
        let fields = format!(
            "spec: {{executor: {{subject: {subject}}}, workload: {{manifests: [{job}]}}}}, status: {{resourceStatus: {{manifests: [{status}]}}}}"
        );
        let world = object(
            "work.open-cluster-management.io/v1",
            "ManifestWork",
            "edge/w",
            &fields,
        );
        let mut value = crate::manifest::Files::of_text(&world)
            .manifests
            .remove(0)
            .value;
        crate::base::json::drop_nulls(&mut value);
        ocm::read(&value).unwrap().inventory.objects().len()
    };
    assert_eq!([work("once"), work("earlier")], [0, 1]);
}
