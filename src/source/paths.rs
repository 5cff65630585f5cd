//! Files, folders and standard input.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use walkdir::{DirEntry, WalkDir};

use super::kinds;
use crate::{
    manifest::{Files, Raw},
    yaml::Detail,
};

/// For all the input of one flag together.
const MAX_BYTES: u64 = 1 << 30;
const TOO_LARGE: &str = "the input is larger than the limit of 1 GiB";

/// Reads files, the `.yaml`, `.yml` and `.json` files below folders, and standard input for `-`.
pub fn read_files(paths: &[PathBuf], detail: Detail) -> Result<Files> {
    let mut reader = Reader {
        files: Vec::new(),
        budget: MAX_BYTES,
    };
    for path in paths {
        if path == Path::new("-") {
            reader.read("<stdin>".into(), io::stdin().lock(), true)?;
        } else {
            reader.walk(path)?;
        }
    }
    Ok(Files::parse(reader.files, detail, kinds::resources()))
}

struct Reader {
    files: Vec<Raw>,
    budget: u64,
}

impl Reader {
    fn walk(&mut self, path: &Path) -> Result<()> {
        let entries = WalkDir::new(path)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter();
        for entry in entries.filter_entry(is_visible) {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) if error.loop_ancestor().is_some() => continue,
                Err(error) => {
                    let context = format!("cannot read {}", error.path().unwrap_or(path).display());
                    return Err(error.into_io_error().unwrap_or(io::ErrorKind::Other.into()))
                        .context(context);
                }
            };
            let named = entry.depth() == 0 && !entry.file_type().is_dir();
            if named || is_manifest_file(&entry) {
                let name = entry.path().display().to_string();
                let file =
                    fs::File::open(entry.path()).with_context(|| format!("cannot read {name}"))?;
                ensure!(file.metadata()?.len() <= self.budget, "{name}: {TOO_LARGE}");
                self.read(name, file, named)?;
            }
        }
        Ok(())
    }

    fn read(&mut self, name: String, source: impl Read, named: bool) -> Result<()> {
        let mut bytes = Vec::new();
        let size = source
            .take(self.budget + 1)
            .read_to_end(&mut bytes)
            .with_context(|| format!("cannot read {name}"))?;
        self.budget = self
            .budget
            .checked_sub(size as u64)
            .with_context(|| format!("{name}: {TOO_LARGE}"))?;
        self.files.push(Raw { name, bytes, named });
        Ok(())
    }
}

/// Hidden entries are editor droppings, `.git`, and the `..data` copies in a mounted volume.
fn is_visible(entry: &DirEntry) -> bool {
    entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
}

fn is_manifest_file(entry: &DirEntry) -> bool {
    let extension = entry.path().extension().unwrap_or_default();
    entry.file_type().is_file()
        && ["yaml", "yml", "json"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
}
