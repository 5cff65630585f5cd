//! What is particular to Flux in rendering a folder.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Result, ensure};
use regex::{Captures, Regex};
use serde_json::Value;

use super::{recipe::text, render::Rendering};
use crate::{
    base::{Key, json::items, pattern},
    manifest::Files,
    source::files::{
        kustomization::{self, Loading},
        root::Tool,
        tree,
    },
};

/// With no kustomization, Flux makes one of the YAML files and the kustomizations below the folder.
pub fn parts(folder: &Path) -> Vec<PathBuf> {
    let mut parts = Vec::new();
    let mut entries = tree::walk(folder);
    while let Some(entry) = entries.next() {
        let Ok(path) = entry.map(|own| own.into_path()) else {
            continue;
        };
        let is_yaml = path
            .extension()
            .is_some_and(|own| own == "yaml" || own == "yml");
        if kustomization::file_in(&path).is_some() {
            entries.skip_current_dir();
            parts.push(path);
        } else if is_yaml && path.is_file() {
            parts.push(path);
        }
    }
    parts
}

impl Rendering<'_> {
    pub(super) async fn as_flux(&mut self, spec: &Value) -> Result<Files> {
        ensure!(
            Tool::of_folder(self.folder) != Some(Tool::Helm),
            "it is a chart, which a Kustomization cannot apply"
        );
        let mut files = self.read_parts(Loading::Anywhere).await?;
        self.overlay(&mut files, spec, &spec["targetNamespace"])
            .await?;
        let variables = self.variables(&spec["postBuild"]);
        for manifest in &mut files.manifests {
            if spec["postBuild"].is_object() {
                substitute(&mut manifest.value, &variables);
                manifest.key = Key::of(&manifest.value);
            }
            for field in ["labels", "annotations"] {
                if let Some(common) = spec["commonMetadata"][field].as_object() {
                    let own = &mut manifest.value["metadata"][field];
                    let mut all = own.as_object().cloned().unwrap_or_default();
                    all.extend(common.clone());
                    *own = all.into();
                }
            }
        }
        Ok(files)
    }

    /// Each place that can define a variable, the strongest first. `None` for one that is not at hand.
    fn variables<'v>(&'v self, post_build: &'v Value) -> Vec<Option<&'v Value>> {
        let from = items(&post_build["substituteFrom"])
            .iter()
            .rev()
            .map(|own| {
                let key = Key::new(self.recipe.source.namespace.clone(), text(&own["name"]));
                let found = self.checkout.config_maps.get(&key);
                found.filter(|_| own["kind"] == "ConfigMap")
            });
        [Some(&post_build["substitute"])]
            .into_iter()
            .chain(from)
            .collect()
    }
}

/// A variable that may be defined where we cannot look is left as it is.
fn substitute(value: &mut Value, variables: &[Option<&Value>]) {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{(\w+)(?::?[=-]([^}]*))?\}"));
    let replace = |found: &Captures<'_>| {
        for place in variables {
            match place.map(|own| own[&found[1]].as_str()) {
                Some(Some(text)) => return text.to_owned(),
                Some(None) => {}
                None => return found[0].to_owned(),
            }
        }
        found
            .get(2)
            .map_or(&found[0], |own| own.as_str())
            .to_owned()
    };
    match value {
        Value::String(text) => *text = VARIABLE.replace_all(text, replace).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|own| substitute(own, variables)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|own| substitute(own, variables)),
        _ => {}
    }
}
