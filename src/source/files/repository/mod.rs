//! A GitOps repository: its manifests, and what the Kustomizations and Applications among them apply.
//!
//! A folder that a source applies is read through that source, and so with its namespace and
//! patches. What is rendered may hold more sources, which are followed in turn.

mod argo;
mod checkout;
mod flux;
mod follow;
mod recipe;
mod render;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::Result;

use super::{Bytes, Input, Tree, parse, tree::real};
use crate::{
    base::{Gap, Name, aside},
    finding::ObjectRef,
    manifest::{Files, Manifest},
    yaml::Detail,
};
use checkout::Checkout;
use recipe::Recipe;

#[derive(Default)]
pub struct Repository {
    /// What no source applies.
    pub own: Files,
    pub synced: Vec<Manifest>,
    /// What could not be rendered, by its source.
    pub failures: Vec<(ObjectRef, Gap)>,
    /// The ApplicationSets whose Applications are not among the files.
    pub generators: BTreeSet<ObjectRef>,
    /// What the files do not say, and was taken for granted.
    pub assumed: BTreeSet<String>,
}

impl Repository {
    /// An object that is synced stands as it is rendered, which is no conflict with how it was written.
    pub fn into_files(mut self) -> Files {
        let id = |own: &Manifest| (Name::new(own.group()), own.object());
        let synced: BTreeSet<_> = self.synced.iter().map(id).collect();
        if !synced.is_empty() {
            self.own.manifests.retain(|own| !synced.contains(&id(own)));
        }
        self.own.manifests.append(&mut self.synced);
        self.own
    }
}

impl Input<'_> {
    /// `urls` are those of the repository, beside its git remotes.
    pub async fn repository(self, urls: &[String]) -> Result<Repository> {
        let mut tree = aside(|| Tree::of(self))?;
        let (mut located, mut claimed) = (None, BTreeMap::new());
        if self.paths.iter().any(|path| path.is_dir()) {
            let found = self.discover(&tree).await?;
            let manifests = Vec::from_iter(found.iter().map(|(_, manifest)| manifest));
            let checkout = Checkout::of(self, urls, &manifests).await?;
            claimed = claims(&found, &checkout);
            tree.leave_out(&claimed.keys().cloned().collect());
            located = Some(checkout);
        }
        let own = self.read(tree).await?;
        let checkout = match located {
            Some(checkout) => checkout,
            None => Checkout::of(self, urls, &Vec::from_iter(&own.manifests)).await?,
        };
        follow::all(self, checkout, own, claimed).await
    }

    /// The objects of the files and roots that mention Flux or Argo CD, each with where it is.
    async fn discover(self, tree: &Tree) -> Result<Vec<(PathBuf, Manifest)>> {
        let mentions = |path: &PathBuf| {
            let bytes = std::fs::read(path).unwrap_or_default();
            let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
            text.contains("toolkit.fluxcd.io/") || text.contains("argoproj.io/")
        };
        let mut bytes = Bytes::new(None);
        let mut raw = Vec::new();
        // A pipe can be read only once, so it is left for the reading in earnest.
        let files = tree.loose_files().filter(|path| path.is_file());
        for path in files.filter(|path| mentions(path)) {
            raw.push((real(path), bytes.file(path, path, false)?));
        }
        for root in tree
            .roots
            .iter()
            .filter(|own| own.files().iter().any(mentions))
        {
            // One that does not render is reported when it is read in earnest.
            if let Ok(rendered) = root.render(self).await? {
                raw.push((real(&root.folder), bytes.rendered(root, rendered)?));
            }
        }
        let objects = raw.into_iter().flat_map(|(place, raw)| {
            let manifests = parse(vec![raw], Detail::Objects).manifests.into_iter();
            manifests.map(move |manifest| (place.clone(), manifest))
        });
        Ok(objects.collect())
    }
}

/// The files and roots that some source applies. A source that applies itself is where the rest
/// begins, so it claims nothing.
fn claims(found: &[(PathBuf, Manifest)], checkout: &Checkout) -> BTreeMap<PathBuf, ObjectRef> {
    let mut claims = BTreeMap::new();
    for (place, source) in found {
        for recipe in Recipe::all_of(source).iter().flatten() {
            if let Ok(Ok(folder)) = checkout.locate(recipe) {
                let parts =
                    Vec::from_iter(render::parts(&folder, recipe).iter().map(|own| real(own)));
                if !parts.contains(place) {
                    claims.extend(parts.into_iter().map(|part| (part, source.object())));
                }
            }
        }
    }
    claims
}
