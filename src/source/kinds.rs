//! The kinds that we read. They follow from what the sections declare, so a new kind is not listed
//! here.

use std::sync::{Arc, LazyLock};

use crate::{
    base::{Key, Name},
    catalog::{Catalog, Resource},
    crd,
    effective::EFFECTIVE_POLICIES,
    guardrail,
    kube_io::Target,
    model::{Settings, istio, kyverno},
    policy::{
        admission::vap,
        executor::derived::{HELM_RELEASES, KUSTOMIZATIONS, MANIFEST_WORKS, argo},
        mesh::DESTINATION_RULES,
        network::foreign,
    },
    report::status,
    snapshot::{Authority, Kind},
};

/// What the operator watches on its own cluster: the inputs of statuses, and the statuses
/// themselves.
pub fn watched() -> &'static [Kind] {
    static WATCHED: LazyLock<Vec<Kind>> = LazyLock::new(|| {
        let published = [guardrail::PUBLISHED.kind(), EFFECTIVE_POLICIES.kind()];
        [status::kinds(Authority::Cache), &published].concat()
    });
    &WATCHED
}

/// Every resource that we read, on any cluster.
pub fn resources() -> &'static [Resource] {
    static RESOURCES: LazyLock<Vec<Resource>> = LazyLock::new(|| {
        let kinds = watched()
            .iter()
            .copied()
            .chain([MANIFEST_WORKS.kind(), DESTINATION_RULES.kind()]);
        // We read a Rollout's template, but know nothing else of the kind.
        let resources = kinds
            .filter(|kind| kind.name() != "Rollout")
            .map(|kind| Resource {
                group: kind.group().into(),
                versions: versions(kind).iter().copied().map(Name::new).collect(),
                kind: kind.name().into(),
                plural: kind.plural().into(),
                namespaced: kind.is_namespaced(),
                subresources: vec!["status".into()],
                ..Resource::default()
            });
        resources.collect()
    });
    &RESOURCES
}

/// Those that each product's current CRDs serve. Kubernetes' own are in the built-in catalog.
fn versions(kind: Kind) -> &'static [&'static str] {
    match (kind.group(), kind.name()) {
        (istio::GROUP, _) => &["v1", "v1beta1"],
        (istio::NETWORKING_GROUP, _) => &["v1", "v1beta1", "v1alpha3"],
        (foreign::ADMIN, "ClusterNetworkPolicy") => &["v1alpha2"],
        (foreign::ADMIN, _) => &["v1alpha1"],
        (foreign::ANTREA, _) => &["v1beta1", "v1alpha1"],
        (foreign::CALICO, _) => &["v1"],
        (foreign::CALICO_API, _) => &["v3"],
        (foreign::CILIUM, _) => &["v2"],
        (kyverno::GROUP, "PolicyException") => &["v2", "v2beta1"],
        (kyverno::GROUP, _) => &["v1", "v2beta1"],
        (kyverno::CEL_GROUP, _) if kind.name().starts_with("Namespaced") => &["v1", "v1beta1"],
        (kyverno::CEL_GROUP, _) => &["v1", "v1beta1", "v1alpha1"],
        (crd::GROUP | argo::GROUP, _) => &["v1alpha1"],
        // Kubernetes 1.34 serves these only behind a feature gate.
        _ if vap::MUTATING.kinds().contains(&kind) => &["v1", "v1beta1", "v1alpha1"],
        _ if kind == KUSTOMIZATIONS.kind() => &["v1", "v1beta2", "v1beta1"],
        _ if kind == HELM_RELEASES.kind() => &["v2", "v2beta2", "v2beta1"],
        _ if kind == MANIFEST_WORKS.kind() => &["v1"],
        _ => &[],
    }
}

/// What files are read with: Kubernetes' own kinds, and every product that we know as if it were
/// installed.
pub fn offline_catalog() -> Arc<Catalog> {
    // A tenant's first sync often applies one of these, beside its Kustomizations.
    let of_flux = [
        ("Bucket", "buckets"),
        ("GitRepository", "gitrepositories"),
        ("HelmRepository", "helmrepositories"),
        ("OCIRepository", "ocirepositories"),
    ];
    let of_flux = of_flux.map(|(kind, plural)| Resource {
        group: "source.toolkit.fluxcd.io".into(),
        kind: kind.into(),
        plural: plural.into(),
        namespaced: true,
        ..Resource::default()
    });
    Catalog::built_in().with(resources().iter().cloned().chain(of_flux))
}

/// Where a kind is read: in one namespace, or with `None` in all.
pub(super) fn target(kind: Kind, settings: &Settings, namespace: Option<&str>) -> Target {
    let filter = kind
        .pinned(settings)
        .unwrap_or_else(|| Key::new(namespace.unwrap_or_default(), ""));
    Target {
        group: kind.group().into(),
        plural: kind.plural().into(),
        only_metadata: false,
        filter,
        beside: kind.beside(),
        view_of: kind.view_of(),
    }
}
