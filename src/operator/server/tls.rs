//! The serving certificate, read again when its files change.

use std::{convert::Infallible, fs, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

const POLL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Tls {
    certificate: PathBuf,
    key: PathBuf,
    config: Arc<Mutex<Arc<ServerConfig>>>,
    loaded: [Vec<u8>; 2],
}

fn read(paths: [&PathBuf; 2]) -> Result<[Vec<u8>; 2]> {
    let [certificate, key] =
        paths.map(|path| fs::read(path).with_context(|| format!("cannot read {}", path.display())));
    Ok([certificate?, key?])
}

fn configure([certificate, key]: &[Vec<u8>; 2]) -> Result<Arc<ServerConfig>> {
    let chain = CertificateDer::pem_slice_iter(certificate)
        .collect::<Result<_, _>>()
        .context("--tls-cert is not a PEM certificate")?;
    // The parser's own error could quote the key.
    let key = PrivateKeyDer::from_pem_slice(key).ok().context("--tls-key is not a PEM private key")?;
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the client already links it")]
    let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let mut config = builder
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("--tls-cert and --tls-key are not a pair")?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

impl Tls {
    pub fn load(certificate: PathBuf, key: PathBuf) -> Result<Self> {
        let loaded = read([&certificate, &key])?;
        Ok(Self { config: Arc::new(Mutex::new(configure(&loaded)?)), certificate, key, loaded })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.config.lock().clone().into()
    }

    /// A pair that is half replaced or broken leaves the last good one in use.
    pub async fn reload(mut self) -> Result<Infallible> {
        loop {
            sleep(POLL).await;
            let Some(files) = read([&self.certificate, &self.key]).ok().filter(|files| *files != self.loaded) else {
                continue;
            };
            match configure(&files) {
                Ok(config) => {
                    *self.config.lock() = config;
                    info!("reloaded the serving certificate");
                }
                Err(error) => warn!(error = format!("{error:#}"), "keeping the old serving certificate"),
            }
            self.loaded = files;
        }
    }
}
