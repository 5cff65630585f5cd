//! The labels and annotations by which one object has its deployer treat it otherwise.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    base::{Name, text::clip},
    crd::method::Method,
};

const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
const FLUX_RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";
const FLUX_SSA: &str = "kustomize.toolkit.fluxcd.io/ssa";
const FLUX_FORCE: &str = "kustomize.toolkit.fluxcd.io/force";
pub const HELM_POLICY: &str = "helm.sh/resource-policy";
const HELM_HOOK: &str = "helm.sh/hook";
const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";
pub const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
/// On an object that is no longer applied, and has yet to be pruned.
pub const LEFTOVER: &str = "inforce.dev/leftover";

/// Flux alone reads labels as it reads annotations.
const LABELS: [&str; 4] = [FLUX_PRUNE, FLUX_RECONCILE, FLUX_SSA, FLUX_FORCE];
const ANNOTATIONS: [&str; 5] = [HELM_POLICY, HELM_HOOK, ARGO_OPTIONS, ARGO_HOOK, LEFTOVER];
const MAX_VALUE_BYTES: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Marks {
    pub treatment: Treatment,
    pub outlasts_pruning: bool,
    pub outlasts_teardown: bool,
    pub force: bool,
    pub replace: bool,
    pub server_side: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Treatment {
    #[default]
    Applied,
    /// It is made anew for each sync.
    Hook,
    Leftover,
    OnlyRead,
    Skipped,
}

/// Those of an object's labels and annotations that are marks, all as annotations.
pub fn annotations(object: &Value) -> BTreeMap<Name, Name> {
    let metadata = &object["metadata"];
    let of_labels = LABELS.map(|key| (key, &metadata["labels"][key]));
    let of_annotations = LABELS
        .into_iter()
        .chain(ANNOTATIONS)
        .map(|key| (key, &metadata["annotations"][key]));
    let all = of_labels.into_iter().chain(of_annotations);
    all.filter_map(|(key, value)| Some((key.into(), clip(value.as_str()?, MAX_VALUE_BYTES).into())))
        .collect()
}

impl Marks {
    /// Each deployer reads only its own.
    pub fn of(method: Option<Method>, object: &Value) -> Self {
        let annotations = annotations(object);
        let text = |key: &str| annotations.get(key).map_or("", Name::as_str);
        let is = |key, value| text(key).trim().eq_ignore_ascii_case(value);
        let mut marks = Self::default();
        match method {
            Some(Method::Flux) => {
                if is(FLUX_RECONCILE, "disabled") || is(FLUX_SSA, "ignore") {
                    marks.treatment = Treatment::OnlyRead;
                }
                marks.outlasts_pruning = is(FLUX_PRUNE, "disabled");
                marks.outlasts_teardown = marks.outlasts_pruning;
                marks.force = is(FLUX_FORCE, "enabled");
            }
            Some(Method::Helm) => {
                marks.treatment = of_helm_hook(text(HELM_HOOK));
                marks.outlasts_pruning = is(HELM_POLICY, "keep");
                marks.outlasts_teardown = marks.outlasts_pruning;
            }
            Some(Method::Argocd) => {
                marks = Self::of_sync_options(text(ARGO_OPTIONS).split(','));
                marks.outlasts_teardown |= is(HELM_POLICY, "keep");
                marks.treatment = match text(ARGO_HOOK).trim() {
                    "" => of_helm_hook(text(HELM_HOOK)),
                    "Skip" => Treatment::Skipped,
                    _ => Treatment::Hook,
                };
            }
            _ => return marks,
        }
        if is(LEFTOVER, "true") {
            marks.treatment = match marks.treatment {
                Treatment::Applied => Treatment::Leftover,
                _ => Treatment::Skipped,
            };
        }
        marks
    }

    /// Argo CD's, whether of an Application or of one object.
    pub fn of_sync_options<'a>(options: impl Iterator<Item = &'a str>) -> Self {
        let mut marks = Self::default();
        for option in options {
            match option.trim() {
                "Prune=false" => marks.outlasts_pruning = true,
                "Delete=false" => marks.outlasts_teardown = true,
                "Force=true" => marks.force = true,
                "Replace=true" => marks.replace = true,
                "ServerSideApply=true" => marks.server_side = Some(true),
                "ServerSideApply=false" => marks.server_side = Some(false),
                _ => {}
            }
        }
        marks
    }
}

fn of_helm_hook(events: &str) -> Treatment {
    match events.trim() {
        "" | "crd-install" => Treatment::Applied,
        "test" | "test-success" | "test-failure" => Treatment::Skipped,
        _ => Treatment::Hook,
    }
}
