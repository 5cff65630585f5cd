//! Files, folders and standard input.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use walkdir::{DirEntry, WalkDir};

use super::{Broken, Detail, File, Input};

/// For all the input of one flag together.
const MAX_BYTES: u64 = 1 << 30;

impl Input {
    /// Reads files, the `.yaml`, `.yml` and `.json` files below folders, and standard input for `-`.
    pub fn read(paths: &[PathBuf], detail: Detail) -> Result<Self> {
        let (mut input, mut budget) = (Self::default(), MAX_BYTES);
        for path in paths {
            if path == Path::new("-") {
                input.read_one("<stdin>".into(), io::stdin().lock(), &mut budget, detail, true)?;
                continue;
            }
            // Hidden entries are editor droppings, `.git`, and the `..data` copies in a mounted volume.
            let visible =
                |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
            for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible) {
                let entry = match entry {
                    Err(error) if error.loop_ancestor().is_some() => continue,
                    Err(error) => {
                        let context = format!("cannot read {}", error.path().unwrap_or(path).display());
                        return Err(error.into_io_error().unwrap_or(io::ErrorKind::Other.into())).context(context);
                    }
                    Ok(entry) => entry,
                };
                let named = entry.depth() == 0 && !entry.file_type().is_dir();
                if named || is_manifest_file(&entry) {
                    let name = entry.path().display().to_string();
                    let file = fs::File::open(entry.path()).with_context(|| format!("cannot read {name}"))?;
                    ensure!(file.metadata()?.len() <= budget, "{name}: the input is larger than the limit of 1 GiB");
                    input.read_one(name, file, &mut budget, detail, named)?;
                }
            }
        }
        Ok(input)
    }

    fn read_one(
        &mut self,
        name: String,
        source: impl Read,
        budget: &mut u64,
        detail: Detail,
        named: bool,
    ) -> Result<()> {
        let mut bytes = Vec::new();
        let size = source.take(*budget + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
        *budget = budget
            .checked_sub(size as u64)
            .with_context(|| format!("{name}: the input is larger than the limit of 1 GiB"))?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let file = Arc::new(File::new(name, text.into_owned()));
        drop(bytes);
        if malformed {
            let offset = file.text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
            self.broken.push(Broken { file, offset, cause: "not valid UTF-8; save the file as UTF-8".into() });
        } else {
            self.add(&file, detail, named);
        }
        Ok(())
    }
}

fn is_manifest_file(entry: &DirEntry) -> bool {
    let extension = entry.path().extension().unwrap_or_default();
    entry.file_type().is_file() && ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}
