//! Renders a folder as Flux or Argo CD would.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::{Captures, Regex};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    checkout::Checkout,
    recipe::{Deployer, Recipe, Variables},
};
use crate::{
    base::{Key, json::items, pattern},
    manifest::{Files, Raw},
    policy::executor::derived::Pattern,
    source::files::{Bytes, Input, Release, chart, kustomization, parse, root::Tool, tree},
    yaml::Detail,
};

/// The folder itself if a tool renders it, and otherwise what is taken from it.
pub fn parts(folder: &Path, recipe: &Recipe) -> Vec<PathBuf> {
    if Tool::of_folder(folder).is_some() {
        return vec![folder.to_owned()];
    }
    let mut parts = Vec::new();
    let mut entries = tree::walk(folder);
    while let Some(entry) = entries.next() {
        let Some(entry) = entry.ok().filter(|own| own.depth() > 0) else {
            continue;
        };
        let (path, is_folder) = (entry.path(), entry.file_type().is_dir());
        let (is_part, is_entered) = match &recipe.deployer {
            Deployer::Flux { .. } if is_folder => {
                let is_root = kustomization::file_in(path).is_some();
                (is_root, !is_root)
            }
            Deployer::Flux { .. } => (tree::has_manifest_extension(path), false),
            Deployer::ArgoCd { directory, .. } if is_folder => {
                (false, directory["recurse"] == true)
            }
            Deployer::ArgoCd { directory, .. } => {
                let below = path.strip_prefix(folder).unwrap_or(path);
                (
                    (tree::has_manifest_extension(path) || is_jsonnet(path))
                        && is_included(directory, below),
                    false,
                )
            }
        };
        parts.extend(is_part.then(|| path.to_owned()));
        if is_folder && !is_entered {
            entries.skip_current_dir();
        }
    }
    parts
}

fn is_jsonnet(path: &Path) -> bool {
    path.extension().is_some_and(|own| own == "jsonnet")
}

fn is_included(directory: &Value, path: &Path) -> bool {
    let matches = |field: &str| {
        let glob = directory[field].as_str().filter(|own| !own.is_empty())?;
        Some(Pattern::glob(glob).matches(&path.to_string_lossy()))
    };
    matches("include") != Some(false) && matches("exclude") != Some(true)
}

pub async fn render(
    folder: &Path,
    recipe: &Recipe,
    checkout: &Checkout,
    input: Input<'_>,
) -> Result<Files> {
    let mut bytes = Bytes::new(None);
    let mut raw = Vec::new();
    for part in parts(folder, recipe) {
        let part = checkout.within(&part)?;
        let shown = part
            .strip_prefix(tree::real(checkout.top()))
            .unwrap_or(&part);
        ensure!(!is_jsonnet(&part), "inforce does not run Jsonnet");
        let rendered = match Tool::of_folder(&part) {
            None => {
                raw.push(bytes.file(&part, shown, false)?);
                continue;
            }
            Some(Tool::Kustomize) => kustomization::render(&part, shown).await?,
            Some(Tool::Helm) => render_chart(&part, shown, recipe, checkout, input).await?,
        };
        raw.push(bytes.rendered(shown.display(), rendered.map_err(|why| anyhow!(why))?)?);
    }
    let mut files = parse(raw, Detail::Objects);
    if !recipe.overlay.is_empty() && !files.manifests.is_empty() {
        let overlaid = overlay(&files, folder, recipe, checkout).await?;
        let overlaid: Raw = bytes.rendered(&recipe.path, overlaid)?;
        files.manifests = parse(vec![overlaid], Detail::Objects).manifests;
    }
    if let Deployer::Flux {
        variables: Some(variables),
    } = &recipe.deployer
    {
        for manifest in &mut files.manifests {
            substitute(&mut manifest.value, variables, checkout);
            manifest.key = Key::of(&manifest.value);
        }
    }
    Ok(files)
}

async fn render_chart(
    folder: &Path,
    shown: &Path,
    recipe: &Recipe,
    checkout: &Checkout,
    input: Input<'_>,
) -> Result<Result<Vec<u8>, String>> {
    let Deployer::ArgoCd {
        release,
        helm,
        references,
        ..
    } = &recipe.deployer
    else {
        bail!("it is a chart, which a Kustomization cannot apply");
    };
    let mut values = Vec::new();
    for file in items(&helm["valueFiles"]).iter().filter_map(Value::as_str) {
        let (first, rest) = file.split_once('/').unwrap_or_default();
        let path = match references.get(first) {
            Some(url) if !checkout.is_own(url) => bail!("{file} is in another repository"),
            None if !file.starts_with('/') => folder.join(file),
            _ => checkout.top().join(rest),
        };
        if path.exists() || helm["ignoreMissingValueFiles"] != true {
            values.push(checkout.within(&path)?);
        }
    }
    let scratch = TempDir::new()?;
    let inline = match &helm["valuesObject"] {
        Value::Null => helm["values"].as_str().unwrap_or_default().to_owned(),
        object => object.to_string(),
    };
    values.push(scratch.path().join("values.yaml"));
    fs::write(scratch.path().join("values.yaml"), inline)?;

    let parameters = items(&helm["parameters"]).iter().map(|own| {
        let [name, value] = ["name", "value"].map(|field| own[field].as_str().unwrap_or_default());
        let flag = if own["forceString"] == true {
            "--set-string"
        } else {
            "--set"
        };
        // A list keeps its commas, and any other value is one text.
        let value = if value.starts_with('{') {
            value.into()
        } else {
            value.replace(',', r"\,")
        };
        format!("{flag}={name}={value}")
    });
    let skips_crds = (helm["skipCrds"] == true).then(|| "--include-crds=false".into());
    let release = Release {
        name: Some(release.clone()),
        namespace: helm["namespace"]
            .as_str()
            .unwrap_or(&recipe.namespace)
            .into(),
        values,
        flags: parameters.chain(skips_crds).collect(),
    };
    chart::render(folder, shown, &release, input.revision).await
}

/// Has kustomize lay the source's namespace, patches and components over the objects.
async fn overlay(
    files: &Files,
    folder: &Path,
    recipe: &Recipe,
    checkout: &Checkout,
) -> Result<Vec<u8>> {
    let scratch = TempDir::new()?;
    let here = tree::real(scratch.path());
    let mut kustomization = recipe.overlay.clone();
    let components = kustomization
        .get_mut("components")
        .and_then(Value::as_array_mut);
    for component in components.into_iter().flatten() {
        let found = checkout.within(&folder.join(component.as_str().unwrap_or_default()))?;
        // Kustomize takes no absolute path.
        let to_root = "../".repeat(here.components().count() - 1);
        *component = json!(Path::new(&to_root).join(found.strip_prefix("/")?));
    }
    kustomization.insert("resources".into(), json!(["objects.json"]));
    let objects = Vec::from_iter(files.manifests.iter().map(|own| &own.value));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    fs::write(here.join("objects.json"), list.to_string())?;
    fs::write(
        here.join("kustomization.yaml"),
        json!(kustomization).to_string(),
    )?;
    let rendered = kustomization::render(&here, Path::new(&recipe.path)).await?;
    rendered
        .map_err(|why| anyhow!(why))
        .context("with its patches")
}

/// A variable that may be defined where we cannot look is left as it is.
fn substitute(value: &mut Value, variables: &Variables, checkout: &Checkout) {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{(\w+)(?::?[=-]([^}]*))?\}"));
    let replace = |found: &Captures<'_>| {
        let maps = variables.config_maps.iter().rev();
        let maps = maps.map(|key| checkout.config_maps.get(key));
        for map in [Some(&variables.literal)].into_iter().chain(maps) {
            match map.map(|own| own[&found[1]].as_str()) {
                Some(Some(text)) => return text.to_owned(),
                Some(None) => {}
                None => return found[0].to_owned(),
            }
        }
        let default = found.get(2).filter(|_| !variables.has_secrets);
        default.map_or(&found[0], |own| own.as_str()).to_owned()
    };
    match value {
        Value::String(text) => *text = VARIABLE.replace_all(text, replace).into_owned(),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|own| substitute(own, variables, checkout)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|own| substitute(own, variables, checkout)),
        _ => {}
    }
}
