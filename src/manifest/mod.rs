//! Manifests as people have them, read as kubectl reads them. Every command takes its files through here.

mod merge;
mod paths;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::Value;

use crate::{
    base::{Key, split_api_version, text::nearest},
    catalog::{Catalog, Resource},
    snapshot::Kind,
    yaml::{self, Detail, File, Span},
};
pub use merge::applied_over;

/// One object, and where it was written.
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
}

#[derive(Default)]
pub struct Files {
    pub manifests: Vec<Manifest>,
    pub broken: Vec<Broken>,
}

impl Manifest {
    pub fn api_version(&self) -> &str {
        self.value["apiVersion"].as_str().unwrap_or_default()
    }

    pub fn group(&self) -> &str {
        split_api_version(self.api_version()).0
    }

    pub fn kind(&self) -> &str {
        self.value["kind"].as_str().unwrap_or_default()
    }

    /// `file:line`.
    pub fn place(&self) -> String {
        self.file.place(self.span.start())
    }

    pub fn defines(&self) -> Option<Resource> {
        Resource::defined_by(&self.value)
    }
}

impl std::fmt::Display for Broken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.file.place(self.offset), self.cause)
    }
}

impl Files {
    /// Reads one file. A file that was only found in a folder may hold things other than manifests.
    fn add(&mut self, file: &Arc<File>, detail: Detail, named: bool) {
        for parsed in yaml::documents(&file.text, detail) {
            match parsed {
                Ok((value, span)) => self.add_value(file, value, span, named),
                Err((offset, cause)) => self.broken.push(Broken { file: file.clone(), offset, cause }),
            }
        }
    }

    fn add_value(&mut self, file: &Arc<File>, mut value: Value, mut span: Span, named: bool) {
        let text = |field: &str| value[field].as_str().unwrap_or_default().to_owned();
        let (api_version, kind) = (text("apiVersion"), text("kind"));
        if let Some(item_kind) = kind.strip_suffix("List").filter(|_| value.get("items").is_some()) {
            let items = value["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
            for (mut item, span) in items.into_iter().zip(span.take_items()) {
                // A list straight from the API server states the kind once.
                if let Some(fields) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
                    fields.entry("apiVersion").or_insert_with(|| api_version.clone().into());
                    fields.entry("kind").or_insert_with(|| item_kind.into());
                }
                self.add_value(file, item, span, true);
            }
            return;
        }
        let metadata = &value["metadata"];
        let ours = Kind::ALL.iter().any(|known| known.name() == kind);
        let half_written = metadata.is_object() && !(api_version.is_empty() && kind.is_empty());
        let cause = match () {
            () if value.is_null() || api_version.starts_with("kustomize.config.k8s.io/") => return,
            () if !named && !ours && !half_written => return,
            () if !value.is_object() => "not a manifest: expected an object with apiVersion and kind",
            () if api_version.is_empty() => "apiVersion: missing, or not a string",
            () if kind.is_empty() => "kind: missing, or not a string",
            () if !metadata["name"].is_string() && !metadata["generateName"].is_string() => {
                "metadata.name: missing, or not a string; quote a name such as no or 010"
            }
            () if !metadata["namespace"].is_string() && !metadata["namespace"].is_null() => {
                "metadata.namespace: not a string; quote a name such as no or 010"
            }
            () => return self.manifests.push(Manifest { key: Key::of(&value), value, file: file.clone(), span }),
        };
        self.broken.push(Broken { file: file.clone(), offset: span.start(), cause: cause.into() });
    }

    /// Gives each object the key that the API server would. Returns the catalog with the input's CRDs added.
    pub fn place(&mut self, catalog: &Arc<Catalog>, namespace: &str) -> Arc<Catalog> {
        let catalog = catalog.with(self.manifests.iter().filter_map(Manifest::defines));
        let built_in = Catalog::built_in();
        for manifest in &mut self.manifests {
            let resource =
                [&catalog, &built_in].into_iter().find_map(|it| it.by_kind(manifest.group(), manifest.kind()));
            let ours = Kind::ALL.iter().filter(|kind| kind.group() == manifest.group()).map(|kind| kind.name());
            if let Some(meant) = resource.is_none().then(|| nearest(manifest.kind(), ours)).flatten() {
                let cause = format!("kind: there is no {}; did you mean {meant}?", manifest.kind());
                self.broken.push(Broken { file: manifest.file.clone(), offset: manifest.span.start(), cause });
            }
            if resource.is_some_and(|resource| !resource.namespaced) {
                manifest.key.namespace = Default::default();
            } else if manifest.key.is_cluster() {
                manifest.key.namespace = namespace.into();
            }
        }
        catalog
    }

    /// A warning for each object that replaces a different one of the same name.
    pub fn conflicts(&self) -> Vec<String> {
        let mut seen = foldhash::HashMap::default();
        let named = self.manifests.iter().filter(|it| !it.key.name.is_empty());
        let pairs =
            named.filter_map(|later| Some((seen.insert((later.group(), later.kind(), &later.key), later)?, later)));
        let differing = pairs.filter(|(earlier, later)| earlier.value != later.value);
        differing
            .map(|(earlier, it)| {
                format!("{}: {} {} replaces the one at {}", it.place(), it.kind(), it.key, earlier.place())
            })
            .collect()
    }

    #[cfg(test)]
    pub fn of_text(text: &str) -> Self {
        let mut input = Self::default();
        input.add(&Arc::new(File::new("test.yaml".into(), text.into())), Detail::Fields, true);
        assert_eq!(crate::base::text::join(&input.broken, "\n"), "");
        input.place(&Catalog::built_in(), "default");
        input
    }
}
