//! The files of a git revision, in a temporary folder.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;
use tokio::process::Command;

use super::program::{self, Ran};

pub struct Revision {
    name: String,
    /// The top of the working tree.
    top: PathBuf,
    scratch: TempDir,
    /// The files that have moved since, each before and after, from the top.
    renames: Vec<[PathBuf; 2]>,
}

impl Revision {
    /// Copies the whole of the repository that holds `path`, since a base may lie anywhere in it.
    /// The repository's own index and working tree are not touched.
    pub async fn check_out(name: &str, path: &Path) -> Result<Self> {
        let path = real(path)?;
        let folder = path.ancestors().find(|path| path.is_dir()).unwrap_or(&path);
        let top = git(at(folder).args(["rev-parse", "--show-toplevel"])).await?;
        let top = real(Path::new(&top))?;
        let tree = format!("{name}^{{tree}}");
        let tree = git(at(&top).args(["rev-parse", "--verify", "--end-of-options", &tree])).await;
        let Ok(tree) = tree else {
            bail!("git knows no revision {name}; in a shallow clone, fetch it first");
        };

        let revision = Self {
            name: name.into(),
            renames: renames_since(&tree, &top).await?,
            top,
            scratch: TempDir::new()?,
        };
        fs::create_dir(revision.copy())?;
        // `git archive` would leave out whatever is marked export-ignore.
        let prefix = format!("--prefix={}/", revision.copy().display());
        for args in [
            &["read-tree", &tree][..],
            &["checkout-index", "--all", &prefix],
        ] {
            let index = revision.scratch.path().join("index");
            git(at(&revision.top).env("GIT_INDEX_FILE", index).args(args)).await?;
        }
        Ok(revision)
    }

    fn copy(&self) -> PathBuf {
        self.scratch.path().join("tree")
    }

    /// Git's own way to name a file of a revision starts so.
    pub fn prefix(&self) -> String {
        format!("{}:", self.name)
    }

    pub fn holds(&self, path: &Path) -> Result<bool> {
        Ok(real(path)?.starts_with(&self.top))
    }

    /// Where the revision has a file of the working tree, if it has. One from outside the
    /// repository is the same in every revision.
    pub fn find(&self, path: &Path) -> Result<Option<PathBuf>> {
        let path = real(path)?;
        let Ok(below) = path.strip_prefix(&self.top) else {
            return Ok(Some(path));
        };
        let copy = self.copy().join(below);
        if copy.exists() {
            return Ok(Some(copy));
        }
        if let Some(old) = self.renamed_to(below) {
            return Ok(Some(self.copy().join(old)));
        }
        // Taken for new, it would hide whatever was dropped on the way.
        if let Some(gone) = self.gone_beside(below, path.is_dir()) {
            bail!(
                "--base: {} has no {}, but it has {}, which is gone; if that is its old name, rename it in a commit of its own",
                self.name,
                below.display(),
                gone.display()
            );
        }
        Ok(None)
    }

    /// The earlier name of a file, or of a folder whose files moved with it.
    fn renamed_to(&self, path: &Path) -> Option<&Path> {
        self.renames.iter().find_map(|[old, new]| {
            let depth = new.strip_prefix(path).ok()?.components().count();
            let old = old.ancestors().nth(depth)?;
            (!self.top.join(old).exists()).then_some(old)
        })
    }

    fn gone_beside(&self, path: &Path, is_folder: bool) -> Option<PathBuf> {
        let parent = path.parent()?;
        let entries = fs::read_dir(self.copy().join(parent)).ok()?.flatten();
        let alike = entries.filter(|entry| entry.path().is_dir() == is_folder);
        let siblings = alike.map(|entry| parent.join(entry.file_name()));
        siblings.filter(|own| !self.top.join(own).exists()).min()
    }

    pub fn without_own_paths(&self, message: &str) -> String {
        message.replace(&format!("{}/", self.copy().display()), "")
    }
}

async fn renames_since(tree: &str, top: &Path) -> Result<Vec<[PathBuf; 2]>> {
    // Unlike `git diff`, it leaves the index as it is.
    let args = [
        "diff-index",
        "--find-renames",
        "--diff-filter=R",
        "--name-status",
        "-z",
        tree,
    ];
    let listed = git(at(top).args(args)).await?;
    let fields: Vec<&str> = listed.split('\0').collect();
    let (renames, _) = fields.as_chunks();
    Ok(renames
        .iter()
        .map(|[_status, old, new]| [old.into(), new.into()])
        .collect())
}

fn real(path: &Path) -> Result<PathBuf> {
    fs::canonicalize(path).with_context(|| format!("cannot read {}", path.display()))
}

fn at(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(folder);
    command
}

async fn git(command: &mut Command) -> Result<String> {
    match program::run(command).await? {
        Ran::Printed(line) => Ok(String::from_utf8(line)?.trim_end_matches('\n').into()),
        Ran::Failed(why) => bail!("--base: {why}"),
        Ran::NotOnPath => bail!("--base needs git, which is not on PATH"),
    }
}
