//! The arguments that say who wants to do what, shared by `can-i`, `who-can` and `preflight`.

use anyhow::{Context, Result, ensure};

use super::{load::fetching, output::warn};
use crate::{
    base::{Gaps, Key, Name},
    catalog::{Catalog, Target},
    rbac::{Action, Identity, VERBS},
    report::who_can::Asked,
    routes::Goal,
    snapshot::{RBAC, Scope},
    source::Loader,
};

#[derive(clap::Args)]
pub struct Who {
    /// The user, such as jane or system:serviceaccount:NS:NAME [default: you]
    #[arg(long = "as", value_name = "USER")]
    pub user: Option<String>,
    /// A group of that user
    #[arg(long = "as-group", value_name = "GROUP", requires = "user")]
    groups: Vec<String>,
}

impl Who {
    /// The identity, and the same again if it is the kubeconfig's own.
    pub async fn resolve(&self, loader: &Loader) -> Result<(Identity, Option<Identity>)> {
        match &self.user {
            Some(user) => Ok((Identity::impersonated(user, &self.groups), None)),
            None => loader.whoami().await.map(|own| (own.clone(), Some(own))),
        }
    }
}

#[derive(clap::Args)]
pub struct What {
    /// get, list, create and so on; or become, with cluster-admin for a resource
    pub verb: Option<String>,
    /// RESOURCE[/NAME], as a kind, plural, short name, name.group or group/version/Kind; or a URL
    /// such as /metrics
    #[arg(value_name = "RESOURCE")]
    target: Option<String>,
    /// The object's name, as an alternative to RESOURCE/NAME
    name: Option<String>,
    /// A subresource, such as log or scale
    #[arg(long, value_name = "S", default_value = "", hide_default_value = true)]
    subresource: String,
    /// In every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,
}

impl What {
    pub fn is_cluster_admin(&self) -> bool {
        self.verb.as_deref() == Some("become") && self.target.as_deref() == Some("cluster-admin")
    }

    /// Any of the verbs, which commas separate.
    pub fn asked(&self, catalog: &Catalog, namespace: &str) -> Result<Asked> {
        if self.is_cluster_admin() {
            return Ok(Asked {
                goal: Goal::ClusterAdmin,
                namespace: Some(Name::default()),
            });
        }
        let (verbs, target) = self.words()?;
        let verbs = Vec::from_iter(
            verbs
                .split(',')
                .map(str::trim)
                .filter(|own| !own.is_empty()),
        );
        ensure!(!verbs.is_empty(), "give a verb, as in: get pods");
        let action = self.resolve(&verbs, target, catalog, namespace)?;
        let with_verb = |verb: &&str| Action {
            verb: Name::new(verb),
            ..action.clone().namespace("")
        };
        Ok(Asked {
            goal: Goal::Any(verbs.iter().map(with_verb).collect()),
            namespace: Some(action.namespace),
        })
    }

    pub fn action(&self, catalog: &Catalog, namespace: &str) -> Result<Action> {
        let (verb, target) = self.words()?;
        self.resolve(&[verb], target, catalog, namespace)
    }

    fn words(&self) -> Result<(&str, &str)> {
        let words = self.verb.as_deref().zip(self.target.as_deref());
        words.context("give a verb and a resource, as in: get pods")
    }

    /// The action, with the first of the verbs.
    fn resolve(
        &self,
        verbs: &[&str],
        target: &str,
        catalog: &Catalog,
        namespace: &str,
    ) -> Result<Action> {
        let verb = verbs.first().copied().unwrap_or_default();
        if target.starts_with('/') {
            return Ok(Action::path(verb, target));
        }

        for verb in verbs.iter().filter(|verb| !VERBS.contains(verb)) {
            warn(format_args!(
                "{verb:?} is not a verb that Kubernetes uses; it is asked as written"
            ));
        }
        let Target {
            resource,
            name,
            unresolved,
        } = catalog.target(target)?;
        if let Some(unresolved) = unresolved {
            let stop = if unresolved.suggestion.is_some() {
                ""
            } else {
                "."
            };
            warn(format_args!("{unresolved}{stop} It is asked as written."));
        }
        let name = self.name.as_deref().unwrap_or(name);
        if self.subresource.is_empty() && resource.subresources.iter().any(|known| known == name) {
            warn(format_args!(
                "{target} asks about an object named {name}; you probably mean --subresource {name}"
            ));
        }
        let key = Key::new(if self.all_namespaces { "" } else { namespace }, name);
        // A name that is given is kept even for create, which server-side apply asks with one.
        Ok(Action {
            verb: verb.into(),
            ..resource.action("get", &self.subresource, &key)
        })
    }
}

/// Reads the RBAC that holds in a scope. Returns what is missing of it.
pub async fn read_rbac(loader: &mut Loader, scope: &Scope) -> Gaps {
    fetching(loader.need(|_| RBAC.map(|kind| (kind, scope.clone())).into())).await;
    let mut gaps = loader.snapshot.gaps(&RBAC, scope);
    gaps.extend(loader.snapshot.unparsed.iter().cloned());
    gaps
}
