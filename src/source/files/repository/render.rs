//! Renders a folder as Flux or Argo CD would, in so far as they do alike.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use super::{
    argo,
    checkout::Checkout,
    flux,
    recipe::{Deployer, Recipe, text},
};
use crate::{
    base::json::holds_something,
    manifest::{Files, Raw},
    source::files::{
        Bytes, Revision,
        kustomization::{self, Kustomization, Loading},
        parse,
        root::Tool,
        tree,
    },
    yaml::Detail,
};

/// The fields that both pass on to kustomize, and that can change which objects there are.
const OVERLAID: [&str; 5] = [
    "namePrefix",
    "nameSuffix",
    "patches",
    "components",
    "commonAnnotations",
];

/// One folder, on its way to manifests.
pub struct Rendering<'a> {
    pub folder: &'a Path,
    pub recipe: &'a Recipe,
    pub checkout: &'a Checkout,
    pub revision: Option<&'a Revision>,
    pub bytes: Bytes,
    /// Why the deployer may come to something else.
    pub doubts: Vec<String>,
}

/// The folder itself if a tool renders it, and otherwise the files and roots that are taken from it.
pub fn parts(folder: &Path, recipe: &Recipe) -> Vec<PathBuf> {
    match &recipe.deployer {
        _ if Tool::of_folder(folder).is_some() => vec![folder.to_owned()],
        Deployer::Flux { .. } => flux::parts(folder),
        Deployer::ArgoCd { part, .. } => argo::parts(folder, &part["directory"]),
    }
}

impl Rendering<'_> {
    pub async fn render(&mut self) -> Result<Files> {
        match &self.recipe.deployer {
            Deployer::Flux { spec } => self.as_flux(spec).await,
            Deployer::ArgoCd {
                part, references, ..
            } => self.as_argo_cd(part, references).await,
        }
    }

    /// Of a folder that is no chart.
    pub(super) async fn read_parts(&mut self, loading: Loading) -> Result<Files> {
        let mut raw = Vec::new();
        for part in parts(self.folder, self.recipe) {
            let part = self.checkout.within(&part)?;
            let shown = self.checkout.shown(&part);
            raw.push(if part.is_dir() {
                for file in kustomization::files_of(&part) {
                    self.checkout.within(&file)?;
                }
                let rendered = kustomization::render(&part, shown, loading).await?;
                self.rendered(shown, rendered)?
            } else {
                self.bytes.file(&part, shown, false)?
            });
        }
        Ok(parse(raw, Detail::Objects))
    }

    pub(super) fn rendered(
        &mut self,
        shown: &Path,
        printed: Result<Vec<u8>, String>,
    ) -> Result<Raw> {
        let printed = printed.map_err(|why| anyhow!(why))?;
        self.bytes.rendered(shown.display(), printed)
    }

    /// Has kustomize lay the source's namespace, patches and components over the objects.
    pub(super) async fn overlay(
        &mut self,
        files: &mut Files,
        fields: &Value,
        namespace: &Value,
    ) -> Result<()> {
        let given = OVERLAID.map(|name| (name, &fields[name])).into_iter();
        let mut overlay: Map<String, Value> = given
            .chain([("namespace", namespace)])
            .filter(|(_, value)| holds_something(value))
            .map(|(name, value)| (name.into(), value.clone()))
            .collect();
        if overlay.is_empty() || files.manifests.is_empty() {
            return Ok(());
        }
        // The deployer replaces the kustomization's own, where we can only add to it.
        let own = Kustomization::read(self.folder).affixes.into_iter();
        let twice = own.filter(|field| overlay.contains_key(*field));
        self.doubts.extend(twice.map(|field| {
            format!("both it and its kustomization set {field}, so the names of its objects are not known")
        }));

        let scratch = TempDir::new()?;
        let here = tree::real(scratch.path());
        let components = overlay.get_mut("components").and_then(Value::as_array_mut);
        for component in components.into_iter().flatten() {
            let found = self.checkout.within(&self.folder.join(text(component)))?;
            // Kustomize takes no absolute path.
            let to_root = "../".repeat(here.components().count() - 1);
            *component = json!(Path::new(&to_root).join(found.strip_prefix("/")?));
        }
        overlay.insert("resources".into(), json!(["objects.json"]));
        let objects = Vec::from_iter(files.manifests.iter().map(|own| &own.value));
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        fs::write(here.join("objects.json"), list.to_string())?;
        fs::write(here.join("kustomization.yaml"), json!(overlay).to_string())?;
        let shown = self.checkout.shown(self.folder);
        let printed = kustomization::render(&here, shown, Loading::BelowItself).await?;
        let raw = self.rendered(shown, printed).context("with its patches")?;
        files.manifests = parse(vec![raw], Detail::Objects).manifests;
        Ok(())
    }
}
