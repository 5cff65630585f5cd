//! RequestAuthentication: whose tokens a workload takes.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::{Attachment, validate};
use crate::base::{Key, Name, Read, field};

#[derive(Debug, PartialEq)]
pub struct RequestAuthentication {
    pub attachment: Attachment,
    pub rules: Vec<JwtRule>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JwtRule {
    /// Empty for any.
    pub issuer: Name,
    /// Empty for any.
    pub audiences: Vec<Name>,
    pub space_delimited_claims: Vec<Name>,
    pub output_claim_to_headers: Vec<ClaimToHeader>,
    presence: Name,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct ClaimToHeader {
    pub claim: Name,
    pub header: Name,
}

impl JwtRule {
    pub fn demands_token(&self) -> bool {
        self.presence == "REQUIRED"
    }
}

impl Read for RequestAuthentication {
    fn read(key: &Key, object: &Value) -> Result<Self> {
        validate::ensure_valid_as("RequestAuthentication", object)?;
        Ok(Self {
            attachment: Attachment::read(key, object)?,
            rules: field(object, "spec.jwtRules")?,
        })
    }
}

impl AsRef<Attachment> for RequestAuthentication {
    fn as_ref(&self) -> &Attachment {
        &self.attachment
    }
}
