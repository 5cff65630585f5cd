//! A GitOps repository: its manifests, and what the Kustomizations and Applications among them apply.
//!
//! A folder that a source applies is read through that source, and so with its namespace and
//! patches. What is rendered may hold more sources, which are followed in turn.

mod checkout;
mod recipe;
mod render;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use serde_json::Value;

use super::{Bytes, Input, Tree, at_once, parse, tree::real};
use crate::{
    base::{Gap, Key, aside},
    finding::ObjectRef,
    manifest::{Files, Manifest},
    policy::executor::{
        derived::{APPLICATIONS, HELM_RELEASES, Rendered, is_source},
        identity_of_any,
    },
    yaml::Detail,
};
use checkout::Checkout;
use recipe::Recipe;

/// A source can render itself under ever new names.
const MAX_SOURCES: usize = 5000;
const MAX_DEPTH: usize = 20;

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
    pub fn into_files(mut self) -> Files {
        self.own.manifests.append(&mut self.synced);
        self.own
    }
}

impl Input<'_> {
    /// `urls` are those of the repository, beside its git remotes.
    pub async fn repository(self, urls: &[String]) -> Result<Repository> {
        let mut tree = aside(|| Tree::of(self))?;
        let mut checkout = None;
        if self.paths.iter().any(|path| path.is_dir()) {
            let found = self.discover(&tree).await?;
            let manifests = Vec::from_iter(found.iter().map(|(_, manifest)| manifest));
            let located = Checkout::of(self, urls, &manifests).await?;
            tree.leave_out(&claims(&found, &located));
            checkout = Some(located);
        }
        let mut own = self.read(tree).await?;
        let checkout = match checkout {
            Some(checkout) => checkout,
            None => Checkout::of(self, urls, &Vec::from_iter(&own.manifests)).await?,
        };

        let mut follower = Follower {
            input: self,
            checkout,
            followed: BTreeMap::new(),
            repository: Repository::default(),
        };
        let mut wave = follower.follow(&mut own.manifests).await;
        for depth in 1.. {
            if wave.is_empty() {
                break;
            }
            ensure!(
                depth < MAX_DEPTH && follower.followed.len() < MAX_SOURCES,
                "the sources apply more than {MAX_SOURCES} others, or are nested {MAX_DEPTH} deep; does one apply itself under a new name?"
            );
            let next = follower.follow(&mut wave).await;
            follower.repository.synced.append(&mut wave);
            wave = next;
        }
        Ok(Repository {
            own,
            ..follower.repository
        })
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
        for path in tree.loose_files().filter(|path| mentions(path)) {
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
fn claims(found: &[(PathBuf, Manifest)], checkout: &Checkout) -> BTreeSet<PathBuf> {
    let mut claims = BTreeSet::new();
    for (place, source) in found {
        for recipe in Recipe::all_of(source).iter().flatten() {
            if let Ok(Ok(folder)) = checkout.locate(recipe) {
                let parts =
                    Vec::from_iter(render::parts(&folder, recipe).iter().map(|own| real(own)));
                if !parts.contains(place) {
                    claims.extend(parts);
                }
            }
        }
    }
    claims
}

struct Follower<'a> {
    input: Input<'a>,
    checkout: Checkout,
    /// Each source as it was last seen, with its status filled in.
    followed: BTreeMap<ObjectRef, Value>,
    repository: Repository,
}

/// What one source comes to.
#[derive(Default)]
struct Outcome {
    rendered: Rendered,
    manifests: Vec<Manifest>,
    /// Those of its unknowns that may hide objects. A folder that is not there hides none.
    failures: Vec<String>,
    assumed: Vec<String>,
}

impl Follower<'_> {
    /// Notes in each source among the manifests what it applies, and returns all of that.
    async fn follow(&mut self, manifests: &mut [Manifest]) -> Vec<Manifest> {
        self.checkout.learn(manifests.iter());
        manifests
            .iter()
            .for_each(|own| self.name_if_generator(own, manifests));
        let mut sources = Vec::from_iter(manifests.iter_mut().filter(|own| is_source(own)));
        for source in &mut sources {
            if source.key.is_cluster() {
                source.key = Key::new(
                    self.input.release.namespace.clone(),
                    source.key.name.clone(),
                );
            }
        }
        let renders = sources
            .iter()
            .map(|source| self.render_unless_known(source));
        let outcomes: Vec<_> = stream::iter(renders).buffered(at_once()).collect().await;

        let mut applied = Vec::new();
        for (source, outcome) in sources.into_iter().zip(outcomes) {
            // A dump of the cluster may have come first, with an inventory of what is elsewhere.
            if let Some(earlier) = self.followed.get(&source.object())
                && source.value["status"].is_null()
                && !earlier["status"].is_null()
            {
                source.value["status"] = earlier["status"].clone();
            }
            if let Some(outcome) = outcome {
                for why in &outcome.failures {
                    let gap = Gap::new(format_args!("{} {}: {why}", source.kind(), source.key));
                    self.repository.failures.push((source.object(), gap));
                }
                self.repository.assumed.extend(outcome.assumed);
                outcome.rendered.put_into(&mut source.value);
                applied.extend(outcome.manifests);
            }
            self.followed.insert(source.object(), source.value.clone());
        }
        applied
    }

    /// What an ApplicationSet makes is known only to its controller.
    fn name_if_generator(&mut self, manifest: &Manifest, beside: &[Manifest]) {
        let is_its_own = |own: &Manifest| {
            own.value["metadata"]["ownerReferences"][0]["name"] == *manifest.key.name
        };
        if (manifest.group(), manifest.kind()) == (APPLICATIONS.kind().group(), "ApplicationSet")
            && !beside.iter().any(is_its_own)
        {
            self.repository.generators.insert(manifest.object());
        }
    }

    async fn render_unless_known(&self, source: &Manifest) -> Option<Outcome> {
        let is_known = self.followed.get(&source.object()).is_some_and(|earlier| {
            earlier["spec"] == source.value["spec"]
                && source.value["status"].is_null()
                && Rendered::of(earlier)
                    .is_ok_and(|own| own.is_some_and(|own| own.elsewhere.is_empty()))
        });
        if is_known || !self.checkout.is_repository() {
            return None;
        }
        let mut outcome = Outcome::default();
        if source.kind() == HELM_RELEASES.kind().name() {
            let why = "its chart is not rendered, and it has no inventory here";
            outcome.rendered.elsewhere.push(why.into());
        }
        for recipe in Recipe::all_of(source) {
            let located = recipe.and_then(|recipe| Ok((self.checkout.locate(&recipe)?, recipe)));
            match located {
                Err(why) => outcome.rendered.elsewhere.push(why),
                Ok((Err(why), _)) => outcome.rendered.unknowns.push(why),
                Ok((Ok(folder), recipe)) => {
                    outcome.assumed.extend(self.checkout.assumption(&recipe));
                    let files = render::render(&folder, &recipe, &self.checkout, self.input).await;
                    outcome.add(files, &recipe);
                }
            }
        }
        for why in &mut outcome.failures {
            *why = self.checkout.without_own_paths(why);
            outcome.rendered.unknowns.push(why.clone());
        }
        Some(outcome)
    }
}

impl Outcome {
    fn add(&mut self, files: Result<Files>, recipe: &Recipe) {
        let failures = &mut self.failures;
        let mut files = match files {
            Ok(files) => files,
            Err(error) => {
                return failures.push(format!("{} does not render: {error:#}", recipe.path));
            }
        };
        failures.extend(files.gaps().iter().map(Gap::to_string));
        let (unresolved, manifests): (Vec<_>, _) = files.manifests.into_iter().partition(|own| {
            [&own.key.namespace, &own.key.name]
                .iter()
                .any(|own| own.contains("${"))
        });
        files.manifests = manifests;
        self.rendered.elsewhere.extend(unresolved.iter().map(|own| {
            format!(
                "{} {} is named by a variable that is not among the files",
                own.kind(),
                own.key
            )
        }));

        files.place(&super::kinds::offline_catalog(), &recipe.namespace);
        for mut manifest in files.manifests {
            let placed = manifest.placed();
            let sent = if recipe.defaults_namespace {
                &placed
            } else {
                &manifest.value
            };
            match identity_of_any(sent) {
                Ok(identity) => self.rendered.manifests.push(identity),
                Err(error) => failures.push(format!("{}: {error:#}", manifest.place())),
            }
            manifest.value = placed;
            self.manifests.push(manifest);
        }
    }
}
