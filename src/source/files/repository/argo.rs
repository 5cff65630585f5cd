//! What is particular to Argo CD in rendering a folder.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::{
    recipe::text,
    render::{self, Rendering},
};
use crate::{
    base::json::items,
    catalog::Catalog,
    manifest::Files,
    policy::executor::derived::Pattern,
    source::files::{
        Release, chart,
        kustomization::Loading,
        parse,
        root::{Root, Tool},
        tree,
    },
    yaml::{Detail, parse_embedded},
};

/// The files of a plain folder that its `directory` settings take.
pub fn parts(folder: &Path, directory: &Value) -> Vec<PathBuf> {
    let [include, exclude] = ["include", "exclude"].map(|field| {
        let glob = directory[field].as_str().filter(|own| !own.is_empty());
        glob.map(Pattern::glob)
    });
    let is_taken = |path: &Path| {
        let below = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
        (tree::has_manifest_extension(path) || is_jsonnet(path))
            && include.as_ref().is_none_or(|own| own.matches(&below))
            && !exclude.as_ref().is_some_and(|own| own.matches(&below))
    };
    let entries = tree::walk(folder).flatten();
    let entries = entries.filter(|own| own.depth() == 1 || directory["recurse"] == true);
    let paths = entries.map(|entry| entry.into_path());
    paths
        .filter(|path| path.is_file() && is_taken(path))
        .collect()
}

fn is_jsonnet(path: &Path) -> bool {
    path.extension().is_some_and(|own| own == "jsonnet")
}

/// As a JSON merge patch does.
fn merge(into: &mut Value, patch: Value) {
    match (into.as_object_mut(), patch) {
        (Some(own), Value::Object(fields)) => {
            for (name, field) in fields {
                merge(own.entry(name).or_insert(Value::Null), field);
            }
        }
        (_, patch) => *into = patch,
    }
}

impl Rendering<'_> {
    pub(super) async fn as_argo_cd(
        &mut self,
        part: &Value,
        references: &BTreeMap<String, String>,
    ) -> Result<Files> {
        let part = self.with_overrides(part)?;
        if Tool::of_folder(self.folder) == Some(Tool::Helm) {
            return self.render_chart(&part["helm"], references).await;
        }
        let parts = render::parts(self.folder, self.recipe);
        ensure!(
            !parts.iter().any(|own| is_jsonnet(own)),
            "inforce does not run Jsonnet"
        );
        let mut files = self.read_parts(Loading::BelowItself).await?;
        let kustomize = &part["kustomize"];
        self.overlay(&mut files, kustomize, &kustomize["namespace"])
            .await?;
        Ok(files)
    }

    /// Files in the folder can override what the Application says.
    fn with_overrides(&self, part: &Value) -> Result<Value> {
        let mut part = part.clone();
        let (namespace, name) = (&self.recipe.source.namespace, &self.recipe.source.name);
        for suffix in [
            String::new(),
            format!("-{name}"),
            format!("-{namespace}_{name}"),
        ] {
            let file = format!(".argocd-source{suffix}.yaml");
            if let Ok(path) = self.checkout.within(&self.folder.join(&file)) {
                let overrides = parse_embedded(&encoding_rs::UTF_8.decode(&fs::read(path)?).0);
                let overrides = Some(overrides.context(file)?).filter(Value::is_object);
                overrides.into_iter().for_each(|own| merge(&mut part, own));
            }
        }
        Ok(part)
    }

    async fn render_chart(
        &mut self,
        helm: &Value,
        references: &BTreeMap<String, String>,
    ) -> Result<Files> {
        let mut values = Vec::new();
        for file in items(&helm["valueFiles"]).iter().map(text) {
            let path = self.resolve(file, references)?;
            if path.exists() || helm["ignoreMissingValueFiles"] != true {
                values.push(self.checkout.within(&path)?);
            }
        }
        let scratch = TempDir::new()?;
        let inline = match &helm["valuesObject"] {
            Value::Null => text(&helm["values"]).to_owned(),
            object => object.to_string(),
        };
        values.push(scratch.path().join("values.yaml"));
        fs::write(scratch.path().join("values.yaml"), inline)?;

        let mut flags = flags(helm);
        for parameter in items(&helm["fileParameters"]) {
            let path = self.resolve(text(&parameter["path"]), references)?;
            let (name, path) = (text(&parameter["name"]), self.checkout.within(&path)?);
            // Helm would take either for the start of another file's name.
            ensure!(
                !format!("{name}{}", path.display()).contains([',', '=']),
                "{name} is no plain parameter"
            );
            flags.push(format!("--set-file={name}={}", path.display()));
        }
        let namespace = self.recipe.default_namespace().map_or("default", |own| own);
        let release = Release {
            name: Some(
                helm["releaseName"]
                    .as_str()
                    .unwrap_or(&self.recipe.source.name)
                    .into(),
            ),
            namespace: helm["namespace"].as_str().unwrap_or(namespace).into(),
            values,
            flags,
        };
        let shown = self.checkout.shown(self.folder);
        let printed = chart::render(self.folder, shown, &release, self.revision).await?;
        let raw = self.rendered(shown, printed)?;
        let templates = Root::chart(self.folder, shown).templates(&raw.bytes, &mut self.bytes)?;
        let mut files = parse(vec![raw], Detail::Objects);
        for (template, rendered_objects) in templates {
            files.note_template(template, rendered_objects);
        }
        let held_back = files.held_back.iter().map(|own| &own.file.name);
        self.doubts
            .extend(held_back.map(|name| format!("{name} may render more on the cluster")));
        Ok(files)
    }

    fn resolve(&self, file: &str, references: &BTreeMap<String, String>) -> Result<PathBuf> {
        let (first, rest) = file.split_once('/').unwrap_or_default();
        Ok(match references.get(first) {
            _ if file.contains(['*', '?', '['])
                || file.contains("://")
                || file.contains("$ARGOCD") =>
            {
                bail!("{file} is no plain path")
            }
            Some(url) if !self.checkout.is_own(url) => bail!("{file} is in another repository"),
            None if !file.starts_with('/') => self.folder.join(file),
            _ => self.checkout.top().join(rest),
        })
    }
}

fn flags(helm: &Value) -> Vec<String> {
    let mut flags = Vec::from_iter(items(&helm["parameters"]).iter().map(|own| {
        let (name, value) = (text(&own["name"]), text(&own["value"]));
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
    }));
    flags.extend((helm["skipCrds"] == true).then(|| "--include-crds=false".into()));
    // Argo CD tells Helm which kinds the cluster serves. Of those we know Kubernetes' own.
    let built_in = Catalog::built_in();
    let kinds = built_in
        .resources
        .iter()
        .map(|own| format!("{}/{}", own.api_version(), own.kind));
    let named = items(&helm["apiVersions"])
        .iter()
        .map(|own| text(own).to_owned());
    flags.extend(
        kinds
            .chain(named)
            .map(|own| format!("--api-versions={own}")),
    );
    flags
}
