//! A kustomization or a chart that no other one includes.

use std::{
    collections::HashMap,
    fmt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use path_clean::PathClean;

use super::{
    Bytes, Input, chart,
    kustomization::{self, Loading},
    parse, tree,
};
use crate::{
    base::Gap,
    manifest::{Raw, SOURCE_COMMENT, Sources},
    yaml::Detail,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Kustomize,
    Helm,
}

pub struct Root {
    pub tool: Tool,
    pub folder: PathBuf,
    /// The folder as the user knows it.
    pub shown: PathBuf,
    /// The position, among the flag's paths, of the one under which it was found.
    pub under: usize,
    /// That path is the root itself.
    pub is_named: bool,
}

impl Tool {
    pub fn of_folder(folder: &Path) -> Option<Self> {
        if kustomization::file_in(folder).is_some() {
            Some(Self::Kustomize)
        } else {
            folder
                .join(chart::FILE_NAME)
                .is_file()
                .then_some(Self::Helm)
        }
    }

    /// The file that makes the folder a root.
    pub fn index_in(self, folder: &Path) -> PathBuf {
        match self {
            Self::Kustomize => kustomization::file_in(folder).unwrap_or_default(),
            Self::Helm => folder.join(chart::FILE_NAME),
        }
    }

    /// For a file that stands for its folder.
    pub fn of_file(file: &Path) -> Option<Self> {
        match file.file_name()?.to_str()? {
            chart::FILE_NAME => Some(Self::Helm),
            name if kustomization::FILE_NAMES.contains(&name) => Some(Self::Kustomize),
            _ => None,
        }
    }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown.clean().display().fmt(f)
    }
}

impl Root {
    /// One that no flag names.
    pub fn chart(folder: &Path, shown: &Path) -> Self {
        Self {
            tool: Tool::Helm,
            folder: folder.to_owned(),
            shown: shown.to_owned(),
            under: 0,
            is_named: false,
        }
    }

    pub fn chart_name(&self) -> Option<String> {
        (self.tool == Tool::Helm).then(|| self.to_string())
    }

    pub async fn render(&self, input: Input<'_>) -> Result<Result<Vec<u8>, Gap>> {
        let (folder, shown) = (&self.folder, &self.shown.clean());
        let rendered = match self.tool {
            Tool::Kustomize => kustomization::render(folder, shown, Loading::BelowItself).await?,
            Tool::Helm => chart::render(folder, shown, input.release, input.revision).await?,
        };
        Ok(rendered.map_err(|why| match input.revision {
            Some(revision) => Gap::new(format_args!(
                "{}{self} does not render: {}",
                revision.prefix(),
                revision.without_own_paths(&why)
            )),
            None => Gap::new(format_args!("{self} does not render: {why}")),
        }))
    }

    /// The files that go into its rendering.
    pub fn files(&self) -> Vec<PathBuf> {
        match self.tool {
            Tool::Kustomize => kustomization::files_of(&self.folder),
            Tool::Helm => {
                let entries = tree::walk(&self.folder).flatten();
                let files = entries.filter(|entry| entry.file_type().is_file());
                files.map(|entry| entry.path().clean()).collect()
            }
        }
    }

    /// A chart's templates, each with the number of objects that it gave.
    pub fn templates(&self, rendered: &[u8], bytes: &mut Bytes) -> Result<Vec<(Raw, usize)>> {
        if self.tool != Tool::Helm {
            return Ok(Vec::new());
        }
        let rendered = String::from_utf8_lossy(rendered);
        let mut counts: HashMap<&Path, usize> = HashMap::new();
        for source in rendered
            .lines()
            .filter_map(|line| line.strip_prefix(SOURCE_COMMENT))
        {
            // It starts with the chart's name.
            let (_, below) = source.split_once('/').unwrap_or_default();
            *counts.entry(Path::new(below)).or_default() += 1;
        }
        let mut templates = Vec::new();
        for path in self
            .files()
            .iter()
            .filter(|own| tree::has_manifest_extension(own))
        {
            let below = path.strip_prefix(self.folder.clean()).unwrap_or(path);
            let raw = bytes.file(path, &self.shown.join(below).clean(), false)?;
            templates.push((raw, counts.get(below).copied().unwrap_or_default()));
        }
        Ok(templates)
    }

    pub fn sources(&self, bytes: &mut Bytes) -> Result<Sources> {
        let mut read = |path: &Path| bytes.file(path, &path.clean(), false);
        let index = read(&self.tool.index_in(&self.folder))?;
        let mut files = self.files();
        files.retain(|path| tree::has_manifest_extension(path));
        let files = files.iter().map(|path| read(path)).collect::<Result<_>>()?;
        Ok(match self.tool {
            Tool::Kustomize => {
                Sources::of_kustomization(self.to_string(), index, parse(files, Detail::Fields))
            }
            Tool::Helm => Sources::of_chart(self.to_string(), index, files),
        })
    }
}
