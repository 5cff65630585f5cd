//! Files, folders and standard input. A kustomization or a chart is rendered by its own program, and
//! never read raw.

mod bytes;
mod chart;
mod exclusions;
mod kustomization;
mod program;
mod repository;
mod revision;
mod root;
mod tree;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

pub use chart::Release;
pub use exclusions::Exclusions;
pub use repository::Repository;
pub use revision::Revision;

use super::kinds;
use crate::{
    base::{Gap, aside},
    manifest::{Files, Raw, Sources},
    yaml::{ALLOWANCE, Budget, Detail, parse_first},
};
use bytes::Bytes;
use root::Root;
use tree::Tree;

/// The paths of one flag, and how they are read.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub paths: &'a [PathBuf],
    pub exclusions: &'a Exclusions,
    pub release: &'a Release,
    /// They are read as this git revision has them, and not as they are now.
    pub revision: Option<&'a Revision>,
}

/// Manifests that are applied together.
pub struct Part {
    pub files: Files,
    /// What they were rendered from, if they were.
    pub sources: Option<Sources>,
}

/// The first document of a file that holds no manifest.
pub fn document(path: &Path) -> Result<Value> {
    let file = Bytes::new(None).file(path, path, true)?.into_file();
    let budget = Budget::new(file.text.len(), ALLOWANCE);
    parse_first(&file.text, budget).with_context(|| file.name.clone())
}

impl Input<'_> {
    /// Everything as one set of objects. Overlays are alternatives, so a folder may hold only one.
    pub async fn world(self) -> Result<Files> {
        self.read(aside(|| Tree::of(self))?).await
    }

    async fn read(self, mut tree: Tree) -> Result<Files> {
        tree.keep_one_root_for_each(self.paths)?;
        let mut bytes = Bytes::new(self.revision);
        let mut raw = aside(|| tree.read_loose(&mut bytes))?;
        let mut templates = Vec::new();
        for (root, rendered) in tree.roots.iter().zip(self.render(&tree.roots).await?) {
            let rendered = rendered?;
            templates.extend(aside(|| root.templates(&rendered, &mut bytes))?);
            raw.push((root.under, bytes.rendered(root, rendered)?));
        }
        // Of two objects with one name, that of the later path wins.
        raw.sort_by_key(|(position, _)| *position);
        let mut files = parse(
            raw.into_iter().map(|(_, raw)| raw).collect(),
            Detail::Objects,
        );
        files.passed_over += tree.passed_over();
        for (template, rendered_objects) in templates {
            files.note_template(template, rendered_objects);
        }
        files.charts = tree.roots.iter().filter_map(Root::chart_name).collect();
        Ok(files)
    }

    /// The plain files, and then each root. One that does not render spoils no other.
    pub async fn parts(self) -> Result<Vec<Result<Part, Gap>>> {
        let tree = aside(|| Tree::of(self))?;
        let mut bytes = Bytes::new(self.revision);
        let raw = aside(|| tree.read_loose(&mut bytes))?;
        let mut files = parse(
            raw.into_iter().map(|(_, raw)| raw).collect(),
            Detail::Fields,
        );
        files.passed_over += tree.passed_over();
        let mut parts = vec![Ok(Part {
            files,
            sources: None,
        })];
        for (root, rendered) in tree.roots.iter().zip(self.render(&tree.roots).await?) {
            parts.push(match rendered {
                Ok(rendered) => Ok(Part {
                    files: parse(vec![bytes.rendered(root, rendered)?], Detail::Fields),
                    sources: Some(aside(|| root.sources(&mut bytes))?),
                }),
                Err(gap) => Err(gap),
            });
        }
        Ok(parts)
    }

    /// Fails if a program is missing. What a program refuses is a gap.
    async fn render(self, roots: &[Root]) -> Result<Vec<Result<Vec<u8>, Gap>>> {
        stream::iter(roots.iter().map(|root| root.render(self)))
            .buffered(at_once())
            .try_collect()
            .await
    }
}

/// How many programs are run at a time.
fn at_once() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn parse(raw: Vec<Raw>, detail: Detail) -> Files {
    aside(|| Files::parse(raw, detail, kinds::resources()))
}

/// Reads one plain file, for the benchmarks.
#[cfg(feature = "internals")]
pub fn read_plain(path: &std::path::Path) -> Result<Files> {
    let raw = Bytes::new(None).file(path, path, true)?;
    Ok(Files::parse(vec![raw], Detail::Objects, kinds::resources()))
}
