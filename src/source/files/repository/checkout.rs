//! Which of the repositories that sources name is the one at hand, and where its top is.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::process::Command;

use super::recipe::{Origin, Recipe};
use crate::{
    base::Key,
    manifest::Manifest,
    source::files::{
        Input,
        program::{self, Ran},
        tree::real,
    },
};

/// Outside git, how far above the input the top is looked for.
const MOST_LEVELS: usize = 3;
/// The namespace and the name of the GitRepository that `flux bootstrap` makes.
const BOOTSTRAP: &str = "flux-system";

#[derive(Default)]
pub struct Checkout {
    top: PathBuf,
    /// The input is a folder, and not only a manifest or a dump.
    is_folder: bool,
    /// Those of this repository, each [plain].
    urls: BTreeSet<String>,
    /// No remote or flag gave them.
    are_urls_guessed: bool,
    git_repositories: BTreeMap<Key, String>,
    pub config_maps: BTreeMap<Key, Value>,
}

/// The host and the path, which are the same over SSH and HTTPS, and hold no password.
pub fn plain(url: &str) -> String {
    let (has_scheme, rest) = url
        .split_once("://")
        .map_or((false, url), |(_, rest)| (true, rest));
    let (host, path) = rest
        .split_once(if has_scheme { '/' } else { ':' })
        .unwrap_or((rest, ""));
    let host = host.rsplit('@').next().unwrap_or(host);
    let host = host.split(':').next().unwrap_or(host);
    let path = path.trim_matches('/').trim_end_matches(".git");
    format!("{host}/{path}")
        .trim_end_matches('/')
        .to_lowercase()
}

impl Checkout {
    pub async fn of(input: Input<'_>, urls: &[String], manifests: &[&Manifest]) -> Result<Self> {
        let recipes = manifests.iter().flat_map(|own| Recipe::all_of(own));
        let recipes: Vec<Recipe> = recipes.flatten().collect();
        let paths = input.paths.iter().filter(|path| path.as_os_str() != "-");
        let paths: Vec<PathBuf> = paths.map(|path| real(path)).collect();
        let mut checkout = Self {
            is_folder: paths.iter().any(|path| path.is_dir()),
            ..Self::default()
        };
        checkout.learn(manifests.iter().copied());
        let candidates = paths.iter().flat_map(|path| possible_tops(path));
        // Of equals the first is the nearest, so two copies in one repository stay apart.
        let best = candidates.min_by_key(|top| {
            let telling = recipes.iter().filter(|own| is_below_top(own));
            let found = telling
                .filter(|own| top.join(relative(own)).is_dir())
                .count();
            (Reverse(found), found == 0 && !is_git_top(top))
        });
        let Some(top) = best.filter(|_| !recipes.is_empty()) else {
            return Ok(checkout);
        };

        checkout.urls = remotes(top).await?;
        checkout.urls.extend(urls.iter().map(|url| plain(url)));
        checkout.top = match input.revision {
            Some(revision) => real(&revision.find(top)?.unwrap_or_default()),
            None => top.to_owned(),
        };
        if checkout.urls.is_empty() && checkout.is_folder {
            checkout.urls.extend(checkout.guess(&recipes));
            checkout.are_urls_guessed = true;
        }
        Ok(checkout)
    }

    /// Notes the objects that sources refer to.
    pub fn learn<'a>(&mut self, manifests: impl Iterator<Item = &'a Manifest>) {
        for manifest in manifests {
            let Manifest { key, value, .. } = manifest;
            match (manifest.group(), manifest.kind()) {
                ("source.toolkit.fluxcd.io", "GitRepository") => {
                    let url = value["spec"]["url"].as_str().unwrap_or_default();
                    self.git_repositories.insert(key.clone(), plain(url));
                }
                ("", "ConfigMap") if self.has_top() => {
                    self.config_maps.insert(key.clone(), value["data"].clone());
                }
                _ => {}
            }
        }
    }

    pub fn is_repository(&self) -> bool {
        self.is_folder || !self.urls.is_empty()
    }

    fn url_of(&self, origin: &Origin) -> Option<String> {
        match origin {
            Origin::Url(url) => Some(plain(url)),
            Origin::GitRepository(key) => self.git_repositories.get(key).cloned(),
        }
    }

    /// The top is in every repository, so that path tells nothing.
    fn seems_here(&self, recipe: &Recipe) -> bool {
        let is_plausible = match &recipe.origin {
            Origin::GitRepository(key) if *key == Key::new(BOOTSTRAP, BOOTSTRAP) => true,
            // Among files that define their GitRepositories, one that is missing is a mistake.
            Origin::GitRepository(key) if !self.git_repositories.contains_key(key) => {
                self.git_repositories.is_empty() && is_below_top(recipe)
            }
            _ => is_below_top(recipe),
        };
        self.is_folder
            && !recipe.has_inventory
            && is_plausible
            && self.top.join(relative(recipe)).is_dir()
    }

    /// The one repository of which the most paths are here.
    fn guess(&self, recipes: &[Recipe]) -> Option<String> {
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        for recipe in recipes.iter().filter(|own| self.seems_here(own)) {
            if let Some(url) = self.url_of(&recipe.origin) {
                *counts.entry(url).or_default() += 1;
            }
        }
        let most = *counts.values().max()?;
        counts.retain(|_, count| *count == most);
        let (url, _) = counts.pop_first()?;
        counts.is_empty().then_some(url)
    }

    pub fn is_own(&self, url: &str) -> bool {
        self.urls.contains(&plain(url))
    }

    /// The outer error is that the folder is elsewhere, and the inner that it should be here.
    pub fn locate(&self, recipe: &Recipe) -> Result<Result<PathBuf, String>, String> {
        let path = &recipe.path;
        match (self.url_of(&recipe.origin), &recipe.origin) {
            (Some(url), _) if !self.urls.contains(&url) => {
                return Err(format!(
                    "{path} is in {url}, another repository; if that is this one, give --repo-url"
                ));
            }
            (None, Origin::GitRepository(key)) if !self.seems_here(recipe) => {
                return Err(format!(
                    "{path} is in GitRepository {key}, which is not among the files"
                ));
            }
            _ => {}
        }
        let folder = self.within(&self.top.join(relative(recipe)));
        Ok(folder.map_err(|_| format!("this repository has no {path}")))
    }

    pub fn assumption(&self, recipe: &Recipe) -> Option<String> {
        let taken = match (self.url_of(&recipe.origin), &recipe.origin) {
            (Some(url), _) if self.are_urls_guessed => url,
            (None, Origin::GitRepository(key)) => format!("GitRepository {key}"),
            _ => return None,
        };
        Some(format!(
            "{taken} is taken to be this repository, since its paths are here"
        ))
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    /// No manifest can have a file from outside the repository read.
    pub fn within(&self, path: &Path) -> Result<PathBuf> {
        let found = path.canonicalize().ok();
        let found = found.filter(|own| own.starts_with(&self.top) && self.has_top());
        found.with_context(|| format!("this repository has no {}", path.display()))
    }

    /// It has none if no source names a path.
    fn has_top(&self) -> bool {
        self.top.is_absolute()
    }

    pub fn shown<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(&self.top).unwrap_or(path)
    }

    pub fn without_own_paths(&self, message: &str) -> String {
        message.replace(&format!("{}/", self.top.display()), "")
    }
}

fn relative(recipe: &Recipe) -> &str {
    recipe.path.trim_start_matches('/')
}

fn is_below_top(recipe: &Recipe) -> bool {
    !recipe.path.trim_matches(['.', '/']).is_empty()
}

fn is_git_top(folder: &Path) -> bool {
    folder.join(".git").exists()
}

/// The nearest comes first.
fn possible_tops(path: &Path) -> Vec<&Path> {
    let mut folders = Vec::from_iter(path.ancestors().filter(|own| own.is_dir()));
    match folders.iter().position(|own| is_git_top(own)) {
        Some(top) => folders.truncate(top + 1),
        None => folders.truncate((MOST_LEVELS + 1).min(folders.len().saturating_sub(1))),
    }
    folders
}

/// None if the folder is not in git.
async fn remotes(folder: &Path) -> Result<BTreeSet<String>> {
    let mut git = Command::new("git");
    git.current_dir(folder).args(["remote", "--verbose"]);
    let Ran::Printed(listed) = program::run(&mut git).await? else {
        return Ok(BTreeSet::new());
    };
    let listed = String::from_utf8_lossy(&listed);
    let urls = listed
        .lines()
        .filter_map(|line| line.split_whitespace().nth(1));
    Ok(urls.map(plain).collect())
}

#[cfg(test)]
mod tests {
    use super::plain;

    #[test]
    fn a_repository_is_the_same_however_it_is_reached() {
        for url in [
            "https://git.example.com/Org/fleet.git",
            "https://jane:hunter2@git.example.com/org/fleet/",
            "ssh://git@git.example.com:22/org/fleet",
            "git@git.example.com:org/fleet.git",
            "git.example.com/org/fleet",
        ] {
            assert_eq!(plain(url), "git.example.com/org/fleet");
        }
    }
}
