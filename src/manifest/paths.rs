//! Files, folders and standard input.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use walkdir::{DirEntry, WalkDir};

use super::{Broken, Detail, File, Files};
use crate::catalog::Resource;

/// For all the input of one flag together.
const MAX_BYTES: u64 = 1 << 30;
const TOO_LARGE: &str = "the input is larger than the limit of 1 GiB";

impl Files {
    /// Reads files, the `.yaml`, `.yml` and `.json` files below folders, and standard input for
    /// `-`.
    pub fn read(paths: &[PathBuf], detail: Detail, expected: &'static [Resource]) -> Result<Self> {
        let mut files = Vec::new();
        let mut budget = MAX_BYTES;
        for path in paths {
            if path == Path::new("-") {
                files.push(Raw::read(
                    "<stdin>".into(),
                    io::stdin().lock(),
                    &mut budget,
                    true,
                )?);
                continue;
            }
            // Hidden entries are editor droppings, `.git`, and the `..data` copies in a mounted
            // volume.
            let visible = |entry: &DirEntry| {
                entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
            };
            for entry in WalkDir::new(path)
                .follow_links(true)
                .sort_by_file_name()
                .into_iter()
                .filter_entry(visible)
            {
                let entry = match entry {
                    Err(error) if error.loop_ancestor().is_some() => continue,
                    Err(error) => {
                        let context =
                            format!("cannot read {}", error.path().unwrap_or(path).display());
                        return Err(error.into_io_error().unwrap_or(io::ErrorKind::Other.into()))
                            .context(context);
                    }
                    Ok(entry) => entry,
                };
                let named = entry.depth() == 0 && !entry.file_type().is_dir();
                if named || is_manifest_file(&entry) {
                    let name = entry.path().display().to_string();
                    let file = fs::File::open(entry.path())
                        .with_context(|| format!("cannot read {name}"))?;
                    ensure!(file.metadata()?.len() <= budget, "{name}: {TOO_LARGE}");
                    files.push(Raw::read(name, file, &mut budget, named)?);
                }
            }
        }
        let empty = || Self {
            expected,
            ..Self::default()
        };
        let parsed = files
            .into_par_iter()
            .map(|file| empty().parse(file, detail));
        Ok(parsed.reduce(empty, |mut all, next| {
            all.manifests.extend(next.manifests);
            all.broken.extend(next.broken);
            all
        }))
    }

    fn parse(mut self, Raw { name, bytes, named }: Raw, detail: Detail) -> Self {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let file = Arc::new(File::new(name, text.into_owned()));
        drop(bytes);
        if malformed {
            let offset = file
                .text
                .find(char::REPLACEMENT_CHARACTER)
                .unwrap_or_default();
            self.broken.push(Broken {
                file,
                offset,
                cause: "not valid UTF-8; save the file as UTF-8".into(),
            });
        } else {
            self.add(&file, detail, named);
        }
        self
    }
}

struct Raw {
    name: String,
    bytes: Vec<u8>,
    /// It was named itself, and not only found in a folder.
    named: bool,
}

impl Raw {
    fn read(name: String, source: impl Read, budget: &mut u64, named: bool) -> Result<Self> {
        let mut bytes = Vec::new();
        let size = source
            .take(*budget + 1)
            .read_to_end(&mut bytes)
            .with_context(|| format!("cannot read {name}"))?;
        *budget = budget
            .checked_sub(size as u64)
            .with_context(|| format!("{name}: {TOO_LARGE}"))?;
        Ok(Self { name, bytes, named })
    }
}

fn is_manifest_file(entry: &DirEntry) -> bool {
    let extension = entry.path().extension().unwrap_or_default();
    entry.file_type().is_file()
        && ["yaml", "yml", "json"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
}
