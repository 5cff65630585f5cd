//! The serving certificate, read again when its files change.

use std::{
    convert::Infallible,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

/// Its name in the handshake.
pub const HTTP_2: &[u8] = b"h2";
const POLL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Tls {
    certificate: PathBuf,
    key: PathBuf,
    config: Arc<Mutex<Arc<ServerConfig>>>,
    /// What the files last held, even if it could not be used, so that each change is tried and
    /// logged once.
    loaded: PemFiles,
}

#[derive(Clone, PartialEq)]
struct PemFiles {
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl PemFiles {
    fn read(certificate: &Path, key: &Path) -> Result<Self> {
        Ok(Self {
            certificate: read_file(certificate)?,
            key: read_file(key)?,
        })
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn configure(PemFiles { certificate, key }: &PemFiles) -> Result<Arc<ServerConfig>> {
    let chain = CertificateDer::pem_slice_iter(certificate)
        .collect::<Result<_, _>>()
        .context("--tls-cert is not a PEM certificate")?;
    // The parser's own error could quote the key, so it is dropped.
    let key = PrivateKeyDer::from_pem_slice(key)
        .ok()
        .context("--tls-key is not a PEM private key")?;
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but the client already links it"
    )]
    let builder =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let mut config = builder
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("--tls-cert and --tls-key are not a pair")?;
    config.alpn_protocols = vec![HTTP_2.to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

impl Tls {
    pub fn load(certificate: PathBuf, key: PathBuf) -> Result<Self> {
        let loaded = PemFiles::read(&certificate, &key)?;
        Ok(Self {
            config: Arc::new(Mutex::new(configure(&loaded)?)),
            certificate,
            key,
            loaded,
        })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.config.lock().clone().into()
    }

    /// A pair that is half replaced or broken leaves the last good one in use.
    pub async fn reload(mut self) -> Result<Infallible> {
        loop {
            sleep(POLL).await;
            let Ok(files) = PemFiles::read(&self.certificate, &self.key) else {
                continue;
            };
            if files == self.loaded {
                continue;
            }
            match configure(&files) {
                Ok(config) => {
                    *self.config.lock() = config;
                    info!("reloaded the serving certificate");
                }
                Err(error) => warn!(
                    error = format!("{error:#}"),
                    "keeping the old serving certificate"
                ),
            }
            self.loaded = files;
        }
    }
}
