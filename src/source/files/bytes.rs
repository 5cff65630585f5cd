//! Reads bytes, within one limit for all the input of a flag.

use std::{
    fmt::Display,
    fs,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};

use super::Revision;
use crate::manifest::Raw;

pub const MAX_BYTES: u64 = 1 << 30;
const TOO_LARGE: &str = "the input is larger than the limit of 1 GiB";

pub struct Bytes {
    left: u64,
    /// Stands before each name.
    prefix: String,
}

impl Bytes {
    pub fn new(revision: Option<&Revision>) -> Self {
        Self {
            left: MAX_BYTES,
            prefix: revision.map(Revision::prefix).unwrap_or_default(),
        }
    }

    pub fn stdin(&mut self) -> Result<Raw> {
        self.read("<stdin>".into(), io::stdin().lock(), true)
    }

    /// `shown` is the path as the user knows it.
    pub fn file(&mut self, path: &Path, shown: &Path, named: bool) -> Result<Raw> {
        let name = format!("{}{}", self.prefix, shown.display());
        let file = fs::File::open(path).with_context(|| format!("cannot read {name}"))?;
        ensure!(file.metadata()?.len() <= self.left, "{name}: {TOO_LARGE}");
        self.read(name, file, named)
    }

    pub fn rendered(&mut self, root: impl Display, bytes: Vec<u8>) -> Result<Raw> {
        self.charge(Raw {
            name: format!("{}{root} (rendered)", self.prefix),
            bytes,
            named: true,
        })
    }

    fn read(&mut self, name: String, source: impl Read, named: bool) -> Result<Raw> {
        let mut bytes = Vec::new();
        source
            .take(self.left + 1)
            .read_to_end(&mut bytes)
            .with_context(|| format!("cannot read {name}"))?;
        self.charge(Raw { name, bytes, named })
    }

    fn charge(&mut self, raw: Raw) -> Result<Raw> {
        self.left = (self.left.checked_sub(raw.bytes.len() as u64))
            .with_context(|| format!("{}: {TOO_LARGE}", raw.name))?;
        Ok(raw)
    }
}
