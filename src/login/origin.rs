//! Finds the kubeconfig files, and the context in them.

use std::{
    env,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use kube::{
    Config,
    config::{Kubeconfig, KubeconfigError},
};

use super::profile::Profile;
use crate::base::text::{join, some_of};

const CURE: &str = "set KUBECONFIG, or read files with --from";

pub enum Origin {
    /// The pod's service account.
    Pod(Box<Config>),
    /// The context is chosen once, so that `kubectl config use-context` moves no running operator.
    Files { files: Vec<File>, context: String },
}

pub struct File {
    path: PathBuf,
    contents: Kubeconfig,
}

impl Origin {
    pub fn find(file: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let listed = env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let paths: Vec<PathBuf> = match (file, &listed) {
            (Some(file), _) => vec![file.into()],
            (None, Some(list)) => env::split_paths(list).collect(),
            (None, None) => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
        };
        let mut files = Vec::new();
        for path in &paths {
            files.extend(File::read(path).map_err(|why| anyhow!("no cluster: {why}; {CURE}"))?);
        }
        if files.is_empty() {
            // Each of these names a cluster, and the one that this pod runs in may be another.
            let is_named = file.is_some() || context.is_some() || listed.is_some();
            if !is_named && let Ok(config) = Config::incluster() {
                return Ok(Self::Pod(config.into()));
            }
            let paths = join(paths.iter().map(|path| path.display()), " or ");
            bail!("no cluster: there is no kubeconfig at {paths}; {CURE}");
        }
        let context = choose_context(&files, context)?;
        Ok(Self::Files { files, context })
    }

    /// A file that cannot be read again, such as a pipe, keeps what it held.
    pub fn reload(&mut self) {
        let Self::Files { files, .. } = self else {
            return;
        };
        for file in files.iter_mut().filter(|file| file.path.is_file()) {
            if let Ok(Some(again)) = File::read(&file.path) {
                *file = again;
            }
        }
    }

    /// The first file to use a name defines it.
    pub fn profile(&self) -> Result<Profile> {
        let (files, name) = match self {
            Self::Pod(config) => return Profile::of_pod(config),
            Self::Files { files, context } => (files, context),
        };
        let mut contexts = files.iter().flat_map(|file| &file.contents.contexts);
        let context = contexts
            .find(|known| known.name == *name)
            .and_then(|known| known.context.as_ref())
            .with_context(|| format!("the kubeconfig's context {name:?} names no cluster"))?;
        let mut clusters = files.iter().flat_map(|file| &file.contents.clusters);
        let cluster = clusters
            .find(|known| known.name == context.cluster)
            .and_then(|known| known.cluster.as_ref())
            .with_context(|| format!("the kubeconfig has no cluster {:?}", context.cluster))?;
        let user = files.iter().find_map(|file| {
            let mut users = file.contents.auth_infos.iter();
            let user = users.find(|known| Some(&known.name) == context.user.as_ref())?;
            Some((
                user.auth_info.clone().unwrap_or_default(),
                file.path.clone(),
            ))
        });
        let (user, defined_in) = user.unwrap_or_default();
        Profile::of_context(context, cluster, user, defined_in)
    }
}

impl File {
    /// `None` if there is no such file.
    fn read(path: &Path) -> Result<Option<Self>> {
        match Kubeconfig::read_from(path) {
            Ok(contents) => Ok(Some(Self {
                path: path.into(),
                contents,
            })),
            Err(KubeconfigError::ReadConfig(error, _)) if error.kind() == ErrorKind::NotFound => {
                Ok(None)
            }
            Err(KubeconfigError::ReadConfig(error, _)) => {
                bail!("cannot read {}: {error}", path.display())
            }
            // The parser's message quotes the file, which holds credentials, so it is not shown.
            Err(error) => {
                let place = match error {
                    KubeconfigError::Parse(error) => error.location(),
                    _ => None,
                };
                let line = place.map(|place| format!(", at line {}", place.line()));
                bail!(
                    "{} is not a valid kubeconfig{}",
                    path.display(),
                    line.unwrap_or_default()
                )
            }
        }
    }
}

fn choose_context(files: &[File], given: Option<&str>) -> Result<String> {
    let files = files.iter().map(|file| &file.contents);
    let current = files
        .clone()
        .filter_map(|file| file.current_context.as_deref());
    let wanted = given
        .into_iter()
        .chain(current)
        .find(|name| !name.is_empty());
    let known: Vec<&str> = files
        .flat_map(|file| &file.contexts)
        .map(|known| &*known.name)
        .collect();
    let some = some_of(&known, 5, ", ");
    match wanted {
        _ if known.is_empty() => bail!("no cluster: the kubeconfig has no context; {CURE}"),
        Some(wanted) if known.contains(&wanted) => Ok(wanted.into()),
        Some(wanted) => {
            bail!("the kubeconfig has no context {wanted:?}; give --context one of {some}")
        }
        None => bail!("the kubeconfig has no current-context; give --context one of {some}"),
    }
}
