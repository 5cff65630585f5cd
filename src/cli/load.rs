//! The arguments that say what a command asks about: a cluster, or files.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{
    connection::Connection,
    output::{warn, with_progress},
    reading::{self, Reader},
};
use crate::{
    base::{Gaps, Name, text::some_of},
    manifest::{Files, Manifest},
    model::Settings,
    snapshot::{Kind, NAMESPACES, Scope, Snapshot},
    source::{Loader, kinds},
};

const SHOWN_CONFLICTS: usize = 5;
const SHOWN_DEFAULTED: usize = 3;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The namespace, also of manifests that name none [default: the context's, else default]
    #[arg(short, long, value_name = "NS")]
    pub namespace: Option<Name>,
    /// Read these files, folders, kustomizations, charts or - instead of a cluster
    #[arg(long, value_name = "PATH")]
    pub from: Vec<PathBuf>,
    /// With --from, leave out Kubernetes' default roles and bindings: for a full dump of a cluster
    #[arg(long, requires = "from")]
    no_default_rbac: bool,
    #[command(flatten)]
    reading: reading::Args,
}

pub struct Opened {
    pub loader: Loader,
    /// The one that is asked about.
    pub namespace: Name,
    /// For the command's other files.
    pub reader: Reader,
}

impl Args {
    /// What files are added to.
    pub fn base(&self, settings: Settings) -> Snapshot {
        let mut snapshot = Snapshot::new(settings, kinds::offline_catalog());
        if !self.no_default_rbac {
            snapshot.load_default_rbac();
        }
        snapshot
    }

    /// For a command that reads no other files. Of `--from`, only these kinds are kept.
    pub async fn open(
        &self,
        connection: &Connection,
        settings: Settings,
        kinds: &[Kind],
    ) -> Result<(Loader, Name)> {
        let opened = self.open_for_more(connection, settings, kinds).await?;
        let Loader { snapshot, .. } = &opened.loader;
        let is_other = |own: &&Manifest| {
            let is_in = |kinds| !snapshot.tables_of(own, kinds).is_empty();
            !is_in(kinds::watched()) && !is_in(kinds) && own.defines().is_none()
        };
        opened
            .reader
            .pass_over_other_kinds(opened.loader.manifests().iter().filter(is_other).count());
        opened.reader.finish()?;
        Ok((opened.loader, opened.namespace))
    }

    /// For one that does, and to which an object of any kind in `--from` may matter.
    pub async fn open_for_more(
        &self,
        connection: &Connection,
        settings: Settings,
        kinds: &[Kind],
    ) -> Result<Opened> {
        if self.from.is_empty() {
            return self.open_cluster(connection, settings).await;
        }
        let (namespace, reader) = self.offline()?;
        let files = reader.world(&self.from, None).await?;
        Ok(Opened {
            loader: self.loader(files, settings, kinds, &reader),
            namespace,
            reader,
        })
    }

    /// Has the files of `--from` stand for a cluster.
    pub fn loader(
        &self,
        mut files: Files,
        settings: Settings,
        kinds: &[Kind],
        reader: &Reader,
    ) -> Loader {
        if files.is_empty() {
            warn("--from holds no manifest, so the cluster is taken to be empty");
        }
        let mut snapshot = self.base(settings);
        settle(&mut files, &mut snapshot, reader);
        let is_read = |manifest: &Manifest| !snapshot.tables_of(manifest, kinds).is_empty();
        warn_of_defaulted(&files, reader, is_read);
        Loader::files(snapshot, files, kinds)
    }

    /// The namespace that is asked about, and a reader, with no look at a kubeconfig.
    pub fn offline(&self) -> Result<(Name, Reader)> {
        let namespace = self.namespace.clone().unwrap_or_else(|| "default".into());
        let reader = self.reading.reader(&namespace)?;
        Ok((namespace, reader))
    }

    pub async fn open_cluster(
        &self,
        connection: &Connection,
        settings: Settings,
    ) -> Result<Opened> {
        open_cluster(
            connection,
            settings,
            self.namespace.as_deref(),
            &self.reading,
        )
        .await
    }
}

pub async fn open_cluster(
    connection: &Connection,
    settings: Settings,
    namespace: Option<&str>,
    reading: &reading::Args,
) -> Result<Opened> {
    let login = connection.log_in().await?;
    let namespace = Name::new(namespace.unwrap_or_else(|| login.namespace()));
    Ok(Opened {
        reader: reading.reader(&namespace)?,
        loader: with_progress("reaching the cluster", Loader::cluster(&login, settings)).await?,
        namespace,
    })
}

/// Returns what is missing of the files, or of the namespaces themselves.
pub async fn read_namespaces(loader: &mut Loader, scope: &Scope) -> Result<Gaps> {
    loader
        .need(|_| vec![(NAMESPACES.kind(), scope.clone())])
        .await;
    let snapshot = &mut loader.snapshot;
    let mut gaps = snapshot.gaps(&[NAMESPACES.kind()], scope);
    if let Scope::Namespace(name) = scope {
        let is_missing =
            snapshot.catalog.is_live() && gaps.is_empty() && snapshot.namespace(name).is_none();
        ensure!(!is_missing, "the cluster has no namespace {name}");
        snapshot.imply(name);
    }
    gaps.extend(snapshot.unparsed.iter().cloned());
    Ok(gaps)
}

/// Makes files ready to stand for a cluster's objects.
pub fn settle(files: &mut Files, snapshot: &mut Snapshot, reader: &Reader) {
    snapshot.catalog = files.place(&snapshot.catalog, reader.namespace());
    files.set_aside_unserved(&snapshot.catalog);
    for conflict in files.conflicts().iter().take(SHOWN_CONFLICTS) {
        warn(conflict);
    }
}

/// Another `-n` would put these elsewhere, and the answer with them.
pub fn warn_of_defaulted(files: &Files, reader: &Reader, is_read: impl Fn(&Manifest) -> bool) {
    if reader.is_namespace_chosen {
        return;
    }
    let defaulted = files
        .manifests
        .iter()
        .filter(|own| own.is_defaulted() && is_read(own));
    let objects = defaulted.map(|own| format!("{} {} ({})", own.kind(), own.key.name, own.place()));
    let charts = files
        .charts
        .iter()
        .map(|chart| format!("the chart {chart}"));
    let moved = some_of(charts.chain(objects), SHOWN_DEFAULTED, ", ");
    if !moved.is_empty() {
        warn(format_args!(
            "no namespace is given for {moved}, so {} is assumed; set it with --default-namespace",
            reader.namespace()
        ));
    }
}

pub async fn fetching<T>(work: impl Future<Output = T>) -> T {
    with_progress("reading from the cluster", work).await
}

pub async fn asking<T>(work: impl Future<Output = T>) -> T {
    with_progress("asking the API server", work).await
}
