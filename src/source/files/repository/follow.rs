//! Renders what each source applies, and then what the sources among that apply.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use serde_json::Value;

use super::{
    Repository,
    checkout::Checkout,
    recipe::Recipe,
    render::{self, Rendering},
};
use crate::{
    base::{Gap, Key},
    finding::ObjectRef,
    manifest::{Files, Manifest},
    policy::executor::{
        ANY_NAME,
        derived::{APPLICATIONS, HELM_RELEASES, Rendered, is_source},
        identity_of,
    },
    source::{
        files::{Bytes, Input, at_once, tree::real},
        kinds,
    },
};

/// A source can render itself under ever new names.
const MAX_SOURCES: usize = 5000;
const MAX_DEPTH: usize = 20;
const VARIABLE: &str = "${";

/// `claimed` are the files and roots that were left out of `own`, each with the source that applies it.
pub async fn all(
    input: Input<'_>,
    checkout: Checkout,
    mut own: Files,
    claimed: BTreeMap<PathBuf, ObjectRef>,
) -> Result<Repository> {
    let mut follower = Follower {
        input,
        checkout,
        followed: BTreeMap::new(),
        unread: claimed,
        repository: Repository::default(),
    };
    let mut wave = follower.follow(&mut own.manifests).await;
    let mut depth = 1;
    while !wave.is_empty() {
        ensure!(
            depth < MAX_DEPTH && follower.followed.len() < MAX_SOURCES,
            "the sources apply more than {MAX_SOURCES} others, or are nested {MAX_DEPTH} deep; does one apply itself under a new name?"
        );
        let next = follower.follow(&mut wave).await;
        follower.repository.synced.append(&mut wave);
        (wave, depth) = (next, depth + 1);
    }
    let mut repository = follower.repository;
    for (part, source) in follower.unread {
        let part = follower.checkout.shown(&part).display();
        let gap = Gap::new(format_args!(
            "{part} was not read, since nothing applies {source}, which applies it"
        ));
        repository.failures.push((source, gap));
    }
    Ok(Repository { own, ..repository })
}

struct Follower<'a> {
    input: Input<'a>,
    checkout: Checkout,
    /// Each source as it was last seen, with its status filled in.
    followed: BTreeMap<ObjectRef, Value>,
    unread: BTreeMap<PathBuf, ObjectRef>,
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
    parts: Vec<PathBuf>,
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
                for part in &outcome.parts {
                    self.unread.remove(&real(part));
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
                    outcome.parts.extend(render::parts(&folder, &recipe));
                    let mut rendering = Rendering {
                        folder: &folder,
                        recipe: &recipe,
                        checkout: &self.checkout,
                        revision: self.input.revision,
                        bytes: Bytes::new(self.input.revision),
                        doubts: Vec::new(),
                    };
                    match rendering.render().await {
                        Ok(files) => outcome.add(files, &recipe),
                        Err(error) => outcome
                            .failures
                            .push(format!("{} does not render: {error:#}", recipe.path)),
                    }
                    outcome.rendered.unknowns.append(&mut rendering.doubts);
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
    fn add(&mut self, mut files: Files, recipe: &Recipe) {
        self.failures
            .extend(files.gaps().iter().map(Gap::to_string));
        let namespace = recipe.default_namespace();
        files.place(
            &kinds::offline_catalog(),
            namespace.unwrap_or(&recipe.source.namespace),
        );
        for mut manifest in files.manifests {
            let mut sent = manifest.placed();
            let placed = sent.clone();
            if manifest.is_defaulted() && namespace.is_none() {
                sent["metadata"]["namespace"].take();
            }
            let Key { namespace, name } = &manifest.key;
            if name.is_empty() || name.contains(VARIABLE) {
                sent["metadata"]["name"] = ANY_NAME.into();
            }
            match identity_of(&sent) {
                Ok(_) if namespace.contains(VARIABLE) => self.rendered.unknowns.push(format!(
                    "the namespace of {} is a variable that is not among the files",
                    manifest.object()
                )),
                Ok(identity) => self.rendered.manifests.push(identity),
                Err(error) => self
                    .failures
                    .push(format!("{}: {error:#}", manifest.place())),
            }
            manifest.value = placed;
            self.manifests.push(manifest);
        }
    }
}
