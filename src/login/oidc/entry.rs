//! A user's entry in a kubeconfig, to which new tokens are saved as kubectl saves them.

use std::{fs, io::Write, path::PathBuf};

use anyhow::{Context, Result};
use kube::config::{AuthProviderConfig, Kubeconfig};
use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;

use super::{Fields, ID_TOKEN, REFRESH_TOKEN, issuer::Tokens};

pub struct Entry {
    pub file: PathBuf,
    pub user: String,
}

impl Entry {
    /// The lock is on the folder, since the file is replaced.
    pub(super) async fn lock(&self) -> Option<fs::File> {
        let folder = fs::File::open(self.real_path()?.parent()?).ok()?;
        spawn_blocking(|| folder.lock().map(|()| folder))
            .await
            .ok()?
            .ok()
    }

    pub(super) fn read(&self) -> Option<Fields> {
        Some(Fields(self.provider(&mut self.contents()?)?.config.clone()))
    }

    /// The file holds other credentials too, so it is replaced whole or not at all.
    pub(super) fn save(&self, tokens: &Tokens) -> Result<()> {
        let (path, mut contents) = self
            .real_path()
            .zip(self.contents())
            .context("it cannot be read again")?;
        let config = &mut self
            .provider(&mut contents)
            .context("the user is gone")?
            .config;
        config.insert(ID_TOKEN.into(), tokens.id_token.clone());
        config.extend(
            tokens
                .refresh_token
                .clone()
                .map(|token| (REFRESH_TOKEN.into(), token)),
        );
        let mut new = NamedTempFile::new_in(path.parent().context("it has no folder")?)?;
        new.write_all(serde_saphyr::to_string(&contents)?.as_bytes())?;
        new.as_file()
            .set_permissions(fs::metadata(&path)?.permissions())?;
        new.as_file().sync_all()?;
        new.persist(path)?;
        Ok(())
    }

    /// `None` for a pipe.
    fn real_path(&self) -> Option<PathBuf> {
        self.file.canonicalize().ok().filter(|path| path.is_file())
    }

    /// Not by `Kubeconfig::read_from`, which rewrites relative paths.
    fn contents(&self) -> Option<Kubeconfig> {
        Kubeconfig::from_yaml(&fs::read_to_string(self.real_path()?).ok()?).ok()
    }

    fn provider<'a>(&self, contents: &'a mut Kubeconfig) -> Option<&'a mut AuthProviderConfig> {
        let user = contents
            .auth_infos
            .iter_mut()
            .find(|known| known.name == self.user)?;
        user.auth_info.as_mut()?.auth_provider.as_mut()
    }
}
