//! What a kustomization is made of, as far as it takes to tell a base from an overlay and to point
//! at a source. Rendering is kustomize's.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use path_clean::PathClean;
use serde_json::Value;
use tokio::process::Command;

use super::program::{self, Ran};
use crate::{base::json::items, finding::Node, yaml::parse_embedded};

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The fields whose entries may be other kustomizations.
const INCLUDING: [&str; 6] = [
    "resources",
    "bases",
    "components",
    "generators",
    "transformers",
    "validators",
];

#[derive(Default)]
pub struct Kustomization {
    /// It only adds to another, and cannot stand alone.
    pub is_component: bool,
    /// Those of other kustomizations.
    pub folders: Vec<PathBuf>,
    /// Itself, its resources, its patches and whatever else it names.
    pub files: Vec<PathBuf>,
    /// Which of `namePrefix` and `nameSuffix` it sets.
    pub affixes: Vec<&'static str>,
}

/// Where the files that a kustomization names may lie.
#[derive(Clone, Copy, PartialEq)]
pub enum Loading {
    BelowItself,
    /// As with Flux. The caller must have seen that they are in the repository.
    Anywhere,
}

pub fn file_in(folder: &Path) -> Option<PathBuf> {
    let mut candidates = FILE_NAMES.iter().map(|name| folder.join(name));
    candidates.find(|path| path.is_file())
}

impl Kustomization {
    /// One that cannot be read is taken to name nothing. Kustomize will say what is wrong with it.
    pub fn read(folder: &Path) -> Self {
        let Some(file) = file_in(folder) else {
            return Self::default();
        };
        let bytes = fs::read(&file).unwrap_or_default();
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let value = parse_embedded(&text).unwrap_or_default();
        // A generator's file can be written KEY=PATH.
        let resolve =
            |entry: &Value| Some(folder.join(entry.as_str()?.rsplit('=').next()?).clean());

        let included = INCLUDING.iter().flat_map(|field| items(&value[field]));
        let mut folders: Vec<PathBuf> = included.filter_map(resolve).collect();
        folders.retain(|folder| file_in(folder).is_some());
        let mut files: Vec<PathBuf> = items(&value["resources"])
            .iter()
            .filter_map(resolve)
            .collect();
        Node::root(&value).walk(&mut |field, node| {
            if field != "resources" {
                files.extend(
                    items(node.value)
                        .iter()
                        .chain([node.value])
                        .filter_map(resolve),
                );
            }
        });
        files.retain(|path| path.is_file());
        files.push(file.clean());
        Self {
            is_component: value["kind"] == "Component",
            affixes: ["namePrefix", "nameSuffix"]
                .into_iter()
                .filter(|own| value[own].is_string())
                .collect(),
            folders,
            files,
        }
    }
}

/// Every file that goes into the folder's rendering, those of its bases first.
pub fn files_of(folder: &Path) -> Vec<PathBuf> {
    let mut seen = BTreeSet::new();
    let mut pending = vec![folder.clean()];
    let mut layers = Vec::new();
    while let Some(folder) = pending.pop() {
        if fs::canonicalize(&folder).is_ok_and(|real| seen.insert(real)) {
            let kustomization = Kustomization::read(&folder);
            pending.extend(kustomization.folders);
            layers.push(kustomization.files);
        }
    }
    layers.into_iter().rev().flatten().collect()
}

/// No flag that enables plugins, functions or Helm is ever passed.
pub async fn render(
    folder: &Path,
    shown: &Path,
    loading: Loading,
) -> Result<Result<Vec<u8>, String>> {
    for [program, verb] in [["kustomize", "build"], ["kubectl", "kustomize"]] {
        let mut command = Command::new(program);
        // A relative path might be taken for a flag or a URL, and a kuberc file can add flags.
        command
            .arg(verb)
            .arg(std::path::absolute(folder)?)
            .env("KUBERC", "off");
        if loading == Loading::Anywhere {
            command.arg("--load-restrictor=LoadRestrictionsNone");
        }
        match program::run(&mut command).await? {
            Ran::Printed(manifests) => return Ok(Ok(manifests)),
            Ran::Failed(why) => return Ok(Err(why)),
            Ran::NotOnPath => {}
        }
    }
    bail!(
        "{} has a kustomization, and neither kustomize nor kubectl is on PATH to render it",
        shown.display()
    )
}
