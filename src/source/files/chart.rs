//! Helm charts. Rendering is Helm's.

use std::{
    fs,
    path::{Path, PathBuf, absolute},
};

use anyhow::{Result, bail};
use serde_json::Value;
use tokio::process::Command;

use super::{
    Revision,
    program::{self, Ran},
};
use crate::{
    base::{Name, json::items},
    yaml::parse_embedded,
};

pub const FILE_NAME: &str = "Chart.yaml";

/// How every chart of the input would be installed.
pub struct Release {
    pub name: Option<String>,
    pub namespace: Name,
    pub values: Vec<PathBuf>,
    /// Others, for `helm template`.
    pub flags: Vec<String>,
}

fn metadata(folder: &Path) -> Value {
    let bytes = fs::read(folder.join(FILE_NAME)).unwrap_or_default();
    parse_embedded(&encoding_rs::UTF_8.decode(&bytes).0).unwrap_or_default()
}

/// It only lends templates to other charts, and cannot be installed.
pub fn is_library(folder: &Path) -> bool {
    metadata(folder)["type"] == "library"
}

pub async fn render(
    folder: &Path,
    shown: &Path,
    release: &Release,
    revision: Option<&Revision>,
) -> Result<Result<Vec<u8>, String>> {
    // Built dependencies are seldom committed. The copy of a revision is ours to write to.
    if revision.is_some() && lacks_dependencies(folder) {
        let mut build = Command::new("helm");
        build.args(["dependency", "build"]).arg(absolute(folder)?);
        if let Err(why) = helm(&mut build, shown).await? {
            return Ok(Err(why));
        }
    }
    let mut template = Command::new("helm");
    template
        .args(["template", "--include-crds"])
        .arg(format!("--namespace={}", release.namespace));
    for values in &release.values {
        let values = match revision {
            Some(revision) => revision.find(values)?,
            None => Some(values.clone()),
        };
        if let Some(values) = values {
            template.arg("--values").arg(absolute(values)?);
        }
    }
    template
        .args(&release.flags)
        .arg("--")
        .args(&release.name)
        .arg(absolute(folder)?);
    helm(&mut template, shown).await
}

fn lacks_dependencies(folder: &Path) -> bool {
    let held = fs::read_dir(folder.join("charts")).map_or(0, Iterator::count);
    held == 0 && !items(&metadata(folder)["dependencies"]).is_empty()
}

async fn helm(command: &mut Command, chart: &Path) -> Result<Result<Vec<u8>, String>> {
    match program::run(command).await? {
        Ran::Printed(manifests) => Ok(Ok(manifests)),
        Ran::Failed(why) => Ok(Err(why)),
        Ran::NotOnPath => bail!(
            "{} is a chart, and helm is not on PATH to render it",
            chart.display()
        ),
    }
}
