//! ResourceQuotas and LimitRanges.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    base::{
        Key, Name, Read, field,
        json::{holds_something, items},
    },
    quantity::Quantity,
    storage::{Typing, decode},
};

pub type Amounts = BTreeMap<Name, Quantity>;

#[derive(Debug, PartialEq)]
pub struct Quota {
    pub hard: Amounts,
    /// Empty until its controller has counted.
    pub used: Amounts,
    /// It counts only some pods or claims.
    pub is_scoped: bool,
}

impl Read for Quota {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let spec = &object["spec"];
        Ok(Self {
            hard: field(object, "spec.hard")?,
            used: field(object, "status.used")?,
            is_scoped: holds_something(&spec["scopes"]) || holds_something(&spec["scopeSelector"]),
        })
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct LimitRange {
    pub limits: Vec<Limit>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limit {
    pub r#type: Name,
    pub min: Amounts,
    pub max: Amounts,
    pub max_limit_request_ratio: Amounts,
    /// The server has filled these in from `max` and `min`.
    #[serde(skip)]
    pub default_limits: Value,
    #[serde(skip)]
    pub default_requests: Value,
}

impl Read for LimitRange {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let mut range: Self = field(object, "spec")?;
        let stored = decode(object.clone(), Typing::of(object, None));
        for (limit, stored) in range
            .limits
            .iter_mut()
            .zip(items(&stored["spec"]["limits"]))
        {
            limit.default_limits = stored["default"].clone();
            limit.default_requests = stored["defaultRequest"].clone();
        }
        Ok(range)
    }
}
