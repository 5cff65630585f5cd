//! Makes keys and certificates, strictly enough for OpenSSL's strict mode, which Python uses.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PublicKeyData,
};

use super::plan::{AUTHORITY_LIFE, Certificate, SERVING_LIFE};
use crate::base::text::short_digest;

/// For clients whose clock is behind.
const BACKDATING: SignedDuration = SignedDuration::from_hours(1);

pub fn authority(now: Timestamp) -> Result<Certificate> {
    let key = KeyPair::generate()?;
    let pem = authority_params(&key, now).self_signed(&key)?.pem();
    Ok(Certificate {
        authority: pem.clone(),
        pem,
        key: key.serialize_pem(),
        issued: now,
        names: Some(Vec::new()),
    })
}

pub fn serving(authority: &Certificate, names: &[String], now: Timestamp) -> Result<Certificate> {
    let signer = KeyPair::from_pem(&authority.key).ok();
    let signer = signer.context("the authority's key is unreadable; delete its Secret")?;
    let issuer = Issuer::new(authority_params(&signer, now), signer);
    let mut params = params("inforce", now, SERVING_LIFE);
    params.subject_alt_names = CertificateParams::new(names)?.subject_alt_names;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.is_ca = IsCa::ExplicitNoCa;
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    Ok(Certificate {
        pem: params.signed_by(&key, &issuer)?.pem(),
        key: key.serialize_pem(),
        authority: authority.pem.clone(),
        issued: now,
        names: Some(names.into()),
    })
}

/// Each authority has a name of its own, since clients find an issuer by its name.
fn authority_params(key: &KeyPair, issued: Timestamp) -> CertificateParams {
    let name = format!(
        "inforce CA {}",
        short_digest(&BASE64_STANDARD.encode(key.der_bytes()))
    );
    let mut params = params(&name, issued, AUTHORITY_LIFE);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params
}

fn params(name: &str, issued: Timestamp, life: SignedDuration) -> CertificateParams {
    let time = |time: SignedDuration| {
        rcgen::date_time_ymd(1970, 1, 1) + (issued.as_duration() + time).unsigned_abs()
    };
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = (time(-BACKDATING), time(life));
    params
}
