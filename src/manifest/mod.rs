//! Manifests as people have them, read as kubectl reads them. Every command takes its files through
//! here.

mod passed_over;
mod raw;
mod sources;
#[cfg(test)]
mod tests;
mod unserved;

use std::sync::Arc;

use serde_json::Value;

use crate::{
    base::{Gap, Gaps, Key, Name, split_api_version},
    catalog::{Catalog, Resource},
    finding::ObjectRef,
    yaml::{self, Budget, Detail, File, Span},
};
pub use passed_over::PassedOver;
pub use raw::Raw;
pub use sources::{SOURCE_COMMENT, Sources};

/// Where `kubectl apply` keeps the manifest that it applied.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// One object, and where it was written.
#[derive(Clone)]
pub struct Manifest {
    pub value: Value,
    pub key: Key,
    pub file: Arc<File>,
    pub span: Span,
}

/// A document that could not be read.
pub struct Broken {
    pub file: Arc<File>,
    pub offset: usize,
    pub cause: String,
    /// What it may have been. `None` for anything.
    kinds: Option<Vec<Name>>,
}

#[derive(Default)]
pub struct Files {
    pub manifests: Vec<Manifest>,
    pub broken: Vec<Broken>,
    /// They are no mistake, but nothing is known of what they give.
    pub templates: Vec<Broken>,
    /// A chart's templates that give more on some clusters, or on an upgrade.
    pub held_back: Vec<Broken>,
    pub passed_over: PassedOver,
    /// The names of those that were rendered.
    pub charts: Vec<String>,
    /// The kinds that we read. A slip in one of these is reported, where another kind is passed
    /// over.
    expected: &'static [Resource],
}

impl Manifest {
    pub fn api_version(&self) -> &str {
        text_of(&self.value, "apiVersion")
    }

    pub fn group(&self) -> &str {
        split_api_version(self.api_version()).0
    }

    pub fn kind(&self) -> &str {
        text_of(&self.value, "kind")
    }

    pub fn object(&self) -> ObjectRef {
        ObjectRef::new(self.kind(), &self.key)
    }

    /// Whether it is in the namespace that the command gave it, for want of one of its own.
    pub fn is_defaulted(&self) -> bool {
        !self.key.is_cluster() && Key::of(&self.value).is_cluster()
    }

    /// For a kind whose CRD is not at hand.
    fn seems_cluster_scoped(&self) -> bool {
        let is_gatekeepers =
            ["constraints.gatekeeper.sh", "templates.gatekeeper.sh"].contains(&self.group());
        let is_named_so = ["Cluster", "Global"]
            .iter()
            .any(|word| self.kind().contains(word));
        is_gatekeepers || (is_named_so && self.kind().ends_with("Policy"))
    }

    /// With the namespace that the command gave it, or with none if its kind has none.
    pub fn placed(&self) -> Value {
        let mut object = self.value.clone();
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.remove("namespace");
            if !self.key.is_cluster() {
                metadata.insert("namespace".into(), self.key.namespace.as_str().into());
            }
        }
        object
    }

    /// With each bare `y` or `n` as text. To kubectl those are booleans, but most other YAML tools
    /// take them for text, and write them without quotes.
    pub fn with_letters_as_text(&self) -> Value {
        let mut object = self.value.clone();
        self.span.restore_letters(&mut object);
        object
    }

    /// `file:line`.
    pub fn place(&self) -> String {
        self.file.place(self.span.start())
    }

    pub fn defines(&self) -> Option<Resource> {
        Resource::defined_by(&self.value)
    }
}

impl Broken {
    fn new(file: &Arc<File>, offset: usize, cause: impl Into<String>) -> Self {
        Self {
            file: file.clone(),
            offset,
            cause: cause.into(),
            kinds: None,
        }
    }

    pub fn may_be(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        let kinds = self.kinds.as_ref();
        kinds.is_none_or(|kinds| kinds.iter().any(|kind| is_wanted(kind)))
    }
}

impl std::fmt::Display for Broken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.file.place(self.offset), self.cause)
    }
}

impl Files {
    /// Reads one file. A file that was only found in a folder may hold things other than manifests.
    fn add(&mut self, file: &Arc<File>, detail: Detail, named: bool, budget: &mut Budget) {
        for parsed in yaml::documents(&file.text, detail, budget) {
            match parsed {
                Ok((value, span)) => self.add_value(file, value, span, named),
                Err((offset, cause)) => self.broken.push(Broken::new(file, offset, cause)),
            }
        }
    }

    fn add_value(&mut self, file: &Arc<File>, value: Value, span: Span, named: bool) {
        if text_of(&value, "kind").ends_with("List") && value.get("items").is_some() {
            return self.add_list(file, value, span);
        }
        if value.is_null() || (!named && !self.is_meant_as_manifest(&value)) {
            return;
        }
        match why_malformed(&value) {
            Some(cause) => self.broken.push(Broken::new(file, span.start(), cause)),
            None => self.manifests.push(Manifest {
                key: Key::of(&value),
                value,
                file: file.clone(),
                span,
            }),
        }
    }

    fn add_list(&mut self, file: &Arc<File>, mut list: Value, mut span: Span) {
        let items = list["items"]
            .as_array_mut()
            .map(std::mem::take)
            .unwrap_or_default();
        let item_kind = text_of(&list, "kind")
            .strip_suffix("List")
            .unwrap_or_default();
        for (mut item, span) in items.into_iter().zip(span.take_items()) {
            // A list straight from the API server states the kind once.
            if !item_kind.is_empty()
                && let Some(fields) = item.as_object_mut()
            {
                fields
                    .entry("apiVersion")
                    .or_insert_with(|| text_of(&list, "apiVersion").into());
                fields.entry("kind").or_insert_with(|| item_kind.into());
            }
            self.add_value(file, item, span, true);
        }
    }

    fn is_meant_as_manifest(&self, value: &Value) -> bool {
        let kind = text_of(value, "kind");
        let api_version = text_of(value, "apiVersion");
        let (group, _) = split_api_version(api_version);
        let is_ours = |own: &Resource| own.kind == kind && unserved::is_slip_for(group, &own.group);
        let has_type = !kind.is_empty() || !api_version.is_empty();
        (has_type && value["metadata"].is_object() && !is_kustomization(value))
            // Kustomize's own need not have an apiVersion, and is no slip for Flux's.
            || (kind != "Kustomization" && self.expected.iter().any(is_ours))
    }

    fn known(&self) -> Arc<Catalog> {
        Catalog::built_in().with(self.expected.iter().cloned())
    }

    /// Gives each object the key that the API server would. Returns the catalog with the input's
    /// CRDs added.
    pub fn place(&mut self, catalog: &Arc<Catalog>, namespace: &str) -> Arc<Catalog> {
        let catalog = catalog.with(self.manifests.iter().filter_map(Manifest::defines));
        let known = self.known();
        for manifest in &mut self.manifests {
            let resource = catalog.by_kind(manifest.group(), manifest.kind());
            let resource = resource.or_else(|| known.by_kind(manifest.group(), manifest.kind()));
            if resource.map_or_else(|| manifest.seems_cluster_scoped(), |own| !own.namespaced) {
                manifest.key.namespace = Default::default();
            } else if manifest.key.is_cluster() {
                manifest.key.namespace = namespace.into();
            }
        }
        catalog
    }

    /// Counts as broken each object whose kind, group or version is a slip.
    pub fn set_aside_unserved(&mut self, catalog: &Catalog) {
        let known = self.known();
        let mut slips = foldhash::HashMap::default();
        self.manifests.retain(|manifest| {
            let (api_version, kind) = (manifest.api_version(), manifest.kind());
            let slip = slips
                .entry([api_version, kind].map(Name::new))
                .or_insert_with(|| unserved::slip(api_version, kind, [catalog, &known]));
            if let Some(slip) = slip {
                self.broken.push(Broken {
                    kinds: Some(vec![slip.meant.kind.clone()]),
                    ..Broken::new(&manifest.file, manifest.span.start(), &slip.cause)
                });
            }
            slip.is_none()
        });
    }

    pub fn is_empty(&self) -> bool {
        self.manifests.is_empty() && self.broken.is_empty() && self.templates.is_empty()
    }

    /// The documents and templates that could not be read.
    pub fn gaps(&self) -> Gaps {
        self.gaps_among(|_| true)
    }

    pub fn gaps_among(&self, matters: impl Fn(&Broken) -> bool) -> Gaps {
        let unread = self.broken.iter().chain(&self.templates);
        unread.filter(|own| matters(own)).map(Gap::new).collect()
    }

    /// A warning for each object that replaces a different one of the same name.
    pub fn conflicts(&self) -> Vec<String> {
        let mut seen = foldhash::HashMap::default();
        let mut conflicts = Vec::new();
        for later in self
            .manifests
            .iter()
            .filter(|manifest| !manifest.key.name.is_empty())
        {
            if let Some(earlier) = seen.insert((later.group(), later.kind(), &later.key), later)
                && earlier.value != later.value
            {
                let object = format!("{} {}", later.kind(), later.key);
                conflicts.push(format!(
                    "{}: {object} replaces the one at {}",
                    later.place(),
                    earlier.place()
                ));
            }
        }
        conflicts
    }

    #[cfg(test)]
    pub fn of_text(text: &str) -> Self {
        let mut input = Self {
            expected: crate::source::kinds::resources(),
            ..Self::default()
        };
        input.add(
            &Arc::new(File::new("test.yaml".into(), text.into())),
            Detail::Fields,
            true,
            &mut Budget::new(text.len(), yaml::ALLOWANCE),
        );
        assert_eq!(input.gaps(), Gaps::new());
        input.place(&Catalog::built_in(), "default");
        input
    }
}

fn text_of<'a>(value: &'a Value, field: &str) -> &'a str {
    value[field].as_str().unwrap_or_default()
}

fn is_kustomization(value: &Value) -> bool {
    text_of(value, "apiVersion").starts_with("kustomize.config.k8s.io/")
}

fn why_malformed(value: &Value) -> Option<&'static str> {
    let metadata = &value["metadata"];
    if !value.is_object() {
        Some("not a manifest: expected an object with apiVersion and kind")
    } else if is_kustomization(value) {
        Some("a kustomization is rendered from its folder; name that instead")
    } else if text_of(value, "apiVersion").is_empty() {
        Some("apiVersion: missing, or not a string")
    } else if text_of(value, "kind").is_empty() {
        Some("kind: missing, or not a string")
    } else if !text_of(value, "kind").is_ascii() || !text_of(value, "apiVersion").is_ascii() {
        Some("apiVersion or kind: has a character that is not ASCII; type it again")
    } else if !metadata["name"].is_string() && !metadata["generateName"].is_string() {
        Some("metadata.name: missing, or not a string; quote a name such as no or 010")
    } else if !metadata["namespace"].is_string() && !metadata["namespace"].is_null() {
        Some("metadata.namespace: not a string; quote a name such as no or 010")
    } else {
        None
    }
}
