//! Sorts what lies under some paths into plain files and roots.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use walkdir::{DirEntry, FilterEntry, WalkDir};

use super::{
    Bytes, Input, chart,
    kustomization::{self, Kustomization},
    root::{Root, Tool},
};
use crate::{
    base::text::some_of,
    manifest::{PassedOver, Raw},
};

const SHOWN_ROOTS: usize = 12;

#[derive(Default)]
pub struct Tree {
    /// Each with the position of the path under which it was found.
    loose: Vec<(usize, Loose)>,
    pub roots: Vec<Root>,
    /// The files in folders that have a kustomization. Only those that it names count.
    kustomized: Vec<PathBuf>,
    passed_over: PassedOver,
}

enum Loose {
    Stdin,
    File {
        path: PathBuf,
        shown: PathBuf,
        is_named: bool,
    },
}

impl Tree {
    pub fn of(input: Input<'_>) -> Result<Self> {
        let mut tree = Self::default();
        for (position, shown) in input.paths.iter().enumerate() {
            if shown == Path::new("-") {
                tree.loose.push((position, Loose::Stdin));
                continue;
            }
            let path = match input.revision {
                Some(revision) => revision.find(shown)?,
                None => Some(shown.clone()),
            };
            if let Some(path) = path {
                tree.add(&path, position, input)?;
            }
        }
        tree.drop_what_is_rendered();
        Ok(tree)
    }

    fn add(&mut self, top: &Path, under: usize, input: Input<'_>) -> Result<()> {
        let shown_top = &input.paths[under];
        let mut roots = Vec::new();
        // The depth of the outermost folder above the entry that has a kustomization.
        let mut kustomized_from = None;
        let mut entries = walk(top);
        while let Some(entry) = entries.next() {
            let Some(entry) = unless_loop(entry, top)? else {
                continue;
            };
            let (path, is_named) = (entry.path(), entry.depth() == 0);
            let shown = match path.strip_prefix(top) {
                Ok(below) if !is_named => shown_top.join(below),
                _ => shown_top.to_owned(),
            };
            kustomized_from = kustomized_from.filter(|&depth| depth < entry.depth());
            let root = |tool, folder: &Path, shown: &Path| Root {
                tool,
                folder: Path::new(".").join(folder),
                shown: shown.to_owned(),
                under,
                is_named,
            };

            let is_folder = entry.file_type().is_dir();
            let is_manifest = entry.file_type().is_file() && has_manifest_extension(path);
            if input.exclusions.matches(&shown) {
                self.passed_over.excluded += usize::from(is_folder || is_manifest);
                if is_folder {
                    entries.skip_current_dir();
                }
            } else if is_folder {
                let tool = Tool::of_folder(path);
                if tool == Some(Tool::Helm) {
                    entries.skip_current_dir();
                } else if tool.is_some() {
                    kustomized_from.get_or_insert(entry.depth());
                }
                roots.extend(tool.map(|tool| root(tool, path, &shown)));
            } else if is_named && let Some(tool) = Tool::of_file(path) {
                roots.push(root(tool, parent(path), parent(&shown)));
            } else if is_manifest && kustomized_from.is_some() {
                self.kustomized.push(path.to_owned());
            } else if is_manifest || is_named {
                let path = path.to_owned();
                self.loose.push((
                    under,
                    Loose::File {
                        path,
                        shown,
                        is_named,
                    },
                ));
            }
        }
        // `--exclude 'old/**'` matches all that is in a folder, but not the folder.
        roots.retain(|root| {
            let index = root.tool.index_in(&root.folder);
            let shown = root.shown.join(index.file_name().unwrap_or_default());
            !input.exclusions.matches(&shown)
        });
        self.add_outermost(roots);
        Ok(())
    }

    /// Leaves out the bases, components and library charts, unless they were asked for by name.
    fn add_outermost(&mut self, mut found: Vec<Root>) {
        let mut parts = BTreeSet::new();
        for root in &found {
            if root.tool == Tool::Kustomize {
                let kustomization = Kustomization::read(&root.folder);
                parts.extend(kustomization.folders.iter().map(|folder| real(folder)));
                if kustomization.is_component {
                    parts.insert(real(&root.folder));
                }
            } else if chart::is_library(&root.folder) {
                parts.insert(real(&root.folder));
            }
        }
        found.retain(|root| root.is_named || !parts.contains(&real(&root.folder)));
        self.roots.extend(found);
    }

    /// A shell's `dir/*` names a kustomization and its patches side by side.
    fn drop_what_is_rendered(&mut self) {
        let mut seen = BTreeSet::new();
        self.roots.retain(|root| seen.insert(real(&root.folder)));
        let rendered = self.rendered();
        if !rendered.is_empty() {
            self.loose.retain(|(_, loose)| match loose {
                Loose::File { path, .. } => !rendered.contains(&real(path)),
                Loose::Stdin => true,
            });
        }
    }

    pub fn loose_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.loose.iter().filter_map(|(_, loose)| match loose {
            Loose::File { path, .. } => Some(path),
            Loose::Stdin => None,
        })
    }

    /// For files and roots that are read another way, each by its [real] name.
    pub fn leave_out(&mut self, parts: &BTreeSet<PathBuf>) {
        if parts.is_empty() {
            return;
        }
        let folders = parts.iter().filter(|part| part.is_dir());
        let files = folders.flat_map(|folder| kustomization::files_of(folder));
        let rendered: BTreeSet<PathBuf> = files.map(|path| real(&path)).collect();
        let is_read = |path: &Path| parts.contains(&real(path)) || rendered.contains(&real(path));
        self.roots
            .retain(|root| !is_read(&root.folder) && !is_read(&root.tool.index_in(&root.folder)));
        self.kustomized.retain(|path| !is_read(path));
        self.loose
            .retain(|(_, loose)| !matches!(loose, Loose::File { path, .. } if is_read(path)));
    }

    fn rendered(&self) -> BTreeSet<PathBuf> {
        let files = self.roots.iter().flat_map(Root::files);
        files.map(|path| real(&path)).collect()
    }

    /// Fails unless each path has at most one root. A folder that is a root itself means that one,
    /// whatever lies below it.
    pub fn keep_one_root_for_each(&mut self, paths: &[PathBuf]) -> Result<()> {
        for roots in self.roots.chunk_by(|one, next| one.under == next.under) {
            ensure!(
                roots.len() == 1 || roots[0].is_named,
                "{} holds {} overlays or charts, which may be alternatives: {}. Name the one that \
                 you mean, or each of those that are applied together",
                paths[roots[0].under].display(),
                roots.len(),
                some_of(roots, SHOWN_ROOTS, ", "),
            );
        }
        let named = self.roots.iter().filter(|root| root.is_named);
        let named: BTreeSet<usize> = named.map(|root| root.under).collect();
        let is_below = |root: &mut Root| !root.is_named && named.contains(&root.under);
        for dropped in self.roots.extract_if(.., is_below) {
            if dropped.tool == Tool::Helm {
                let files = dropped.files().into_iter();
                self.kustomized
                    .extend(files.filter(|path| has_manifest_extension(path)));
            }
        }
        Ok(())
    }

    /// Each with the position of its path.
    pub fn read_loose(&self, bytes: &mut Bytes) -> Result<Vec<(usize, Raw)>> {
        let mut files = Vec::new();
        for (under, loose) in &self.loose {
            let raw = match loose {
                Loose::Stdin => bytes.stdin(),
                Loose::File {
                    path,
                    shown,
                    is_named,
                } => bytes.file(path, shown, *is_named),
            };
            files.push((*under, raw?));
        }
        Ok(files)
    }

    pub fn passed_over(&self) -> PassedOver {
        let rendered = self.rendered();
        let is_unlisted = |path: &&PathBuf| !rendered.contains(&real(path));
        PassedOver {
            unlisted: self.kustomized.iter().filter(is_unlisted).count(),
            ..self.passed_over
        }
    }
}

/// Hidden entries are editor droppings, `.git`, and the `..data` copies in a mounted volume.
pub fn walk(top: &Path) -> FilterEntry<walkdir::IntoIter, fn(&DirEntry) -> bool> {
    let entries = WalkDir::new(top).follow_links(true).sort_by_file_name();
    entries.into_iter().filter_entry(|entry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    })
}

/// A link to a folder above leads to nothing new, and one that leads nowhere matters only if it
/// has a manifest's name.
fn unless_loop(entry: walkdir::Result<DirEntry>, top: &Path) -> Result<Option<DirEntry>> {
    let error = match entry {
        Ok(entry) => return Ok(Some(entry)),
        Err(error) => error,
    };
    let path = error.path().unwrap_or(top).to_owned();
    let is_stray_link = error.depth() > 0 && !path.exists() && !has_manifest_extension(&path);
    if error.loop_ancestor().is_some() || is_stray_link {
        return Ok(None);
    }
    Err(error.into_io_error().unwrap_or(io::ErrorKind::Other.into()))
        .with_context(|| format!("cannot read {}", path.display()))
}

pub fn has_manifest_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"]
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

fn parent(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

/// The one name of a file, however it was reached.
pub fn real(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}
