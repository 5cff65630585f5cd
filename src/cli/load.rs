//! The arguments that say what a command asks about, and the reading of files.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Result, ensure};
use tokio::task::spawn_blocking;

use super::{
    connection::Connection,
    output::{warn, with_progress},
};
use crate::{
    base::Name,
    manifest::Files,
    model::Settings,
    snapshot::{Kind, Snapshot},
    source::{Loader, kinds, read_files},
    yaml::Detail,
};

const SHOWN_CONFLICTS: usize = 5;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The namespace, also of manifests that name none [default: the context's, else default]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<Name>,
    /// Read these files, folders or - instead of a cluster
    #[arg(long, value_name = "PATH")]
    from: Vec<PathBuf>,
    /// With --from, leave out Kubernetes' default roles and bindings: for a full dump of a cluster
    #[arg(long, requires = "from")]
    no_default_rbac: bool,
}

impl Args {
    pub fn cluster(namespace: Option<Name>) -> Self {
        Self {
            namespace,
            from: Vec::new(),
            no_default_rbac: false,
        }
    }

    /// What files are added to.
    pub fn base(&self, settings: Settings) -> Snapshot {
        let mut snapshot = Snapshot::new(settings, kinds::offline_catalog());
        if !self.no_default_rbac {
            snapshot.load_default_rbac();
        }
        snapshot
    }

    /// The loader, and the namespace that is meant. Of files, only these kinds are kept.
    pub async fn open(
        &self,
        connection: &Connection,
        settings: Settings,
        kinds: &[Kind],
    ) -> Result<(Loader, Name)> {
        if self.from.is_empty() {
            let login = connection.log_in().await?;
            let namespace = self
                .namespace
                .clone()
                .unwrap_or_else(|| login.namespace().into());
            let loader =
                with_progress("reaching the cluster", Loader::cluster(&login, settings)).await?;
            return Ok((loader, namespace));
        }
        let namespace = self.namespace.clone().unwrap_or_else(|| "default".into());
        let mut files = read(&self.from, Detail::Objects).await?;
        let mut snapshot = self.base(settings);
        snapshot.catalog = files.place(&snapshot.catalog, &namespace);
        if files.is_empty() {
            warn("--from holds no manifest, so the cluster is taken to be empty");
        }
        for conflict in files.conflicts().iter().take(SHOWN_CONFLICTS) {
            warn(conflict);
        }
        Ok((Loader::files(snapshot, files, kinds), namespace))
    }
}

pub async fn read(paths: &[PathBuf], detail: Detail) -> Result<Files> {
    static STDIN_TAKEN: AtomicBool = AtomicBool::new(false);
    for _ in paths.iter().filter(|path| path.as_os_str() == "-") {
        ensure!(
            !STDIN_TAKEN.swap(true, Ordering::Relaxed),
            "standard input can be read only once"
        );
    }
    let paths = paths.to_vec();
    with_progress(
        "reading files",
        spawn_blocking(move || read_files(&paths, detail)),
    )
    .await?
}

pub async fn fetching<T>(work: impl Future<Output = T>) -> T {
    with_progress("reading from the cluster", work).await
}

pub async fn asking<T>(work: impl Future<Output = T>) -> T {
    with_progress("asking the API server", work).await
}
