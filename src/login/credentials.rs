//! A token or a client certificate, wherever it came from.

use std::fs;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::{Client, Config, client::RustlsTlsError, config::AuthInfo};

use crate::kube_io::Failure;

/// Time enough to get new credentials before the old ones fail.
const SOON: SignedDuration = SignedDuration::from_secs(20);

/// It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Default, PartialEq)]
pub struct Credentials {
    pub token: Option<String>,
    /// In PEM, as the key is.
    pub certificate: Option<Vec<u8>>,
    pub key: Option<Vec<u8>>,
    pub expiry: Option<Timestamp>,
}

impl Credentials {
    pub fn have_expired(&self) -> bool {
        self.expiry.is_some_and(|expiry| expiry <= Timestamp::now())
    }

    pub fn expire_soon(&self) -> bool {
        self.expiry
            .is_some_and(|expiry| expiry.duration_since(Timestamp::now()) <= SOON)
    }

    pub fn are_empty(&self) -> bool {
        self.token.is_none() && self.certificate.is_none()
    }

    pub fn client(&self, mut config: Config, rest: AuthInfo) -> Result<Client> {
        // kube would panic.
        ensure!(
            self.token
                .as_ref()
                .is_none_or(|token| HeaderValue::from_str(token).is_ok()),
            "the token holds a line break or another control character"
        );
        ensure!(
            self.certificate.is_none() || self.key.is_some(),
            "the client certificate has no client-key"
        );
        let pair = self.certificate.as_ref().zip(self.key.as_ref());
        config.auth_info = AuthInfo {
            token: self.token.clone().map(Into::into),
            client_certificate_data: pair
                .map(|(certificate, _)| BASE64_STANDARD.encode(certificate)),
            client_key_data: pair.map(|(_, key)| BASE64_STANDARD.encode(key).into()),
            ..rest
        };
        config.default_retry = false;
        Client::try_from(config).map_err(explain)
    }
}

fn explain(error: kube::Error) -> anyhow::Error {
    let kube::Error::RustlsTls(RustlsTlsError::InvalidPrivateKey(cause)) = &error else {
        return Failure::from(error).into();
    };
    anyhow!(match cause {
        rustls::Error::InconsistentKeys(_) => "the client certificate and its key are not a pair",
        rustls::Error::InvalidCertificate(_) => {
            "the client certificate is X.509 version 1 or malformed, and our TLS library takes only version 3; \
             have it signed again with an extension, such as extendedKeyUsage=clientAuth"
        }
        _ => {
            "our TLS library takes RSA of 2048 to 4096 bits, P-256, P-384 and Ed25519, but not this client key, \
             which may be P-521; get a certificate for another key"
        }
    })
}

/// To kubectl an empty field is one that is not set.
pub fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

/// kube resolves an empty path to the kubeconfig's folder.
pub fn file(field: &Option<String>) -> Option<&str> {
    given(field).filter(|path| !path.ends_with('/'))
}

/// Reads the field `NAME-data`, or else the file that the field `NAME` names.
pub fn data_or_file(name: &str, data: Option<&str>, path: Option<&str>) -> Result<Option<Vec<u8>>> {
    let Some(data) = data else {
        let read = |path| fs::read(path).with_context(|| format!("{name} {path}"));
        return path.map(read).transpose();
    };
    // The decoder's own error would quote the key.
    let decoded = BASE64_STANDARD.decode(data.replace(['\r', '\n'], "")).ok();
    decoded
        .map(Some)
        .with_context(|| format!("{name}-data is not base64"))
}
