//! `Impersonate-*` headers: whom they name, and the rights that the API server would demand for that.

use std::collections::BTreeMap;

use http::HeaderMap;

use super::status::Refusal;
use crate::rbac::{Action, Identity};

const MAX_VALUES: usize = 64;

/// `None` if there are no such headers. One that we do not understand is refused, never ignored.
pub fn requested(headers: &HeaderMap) -> Result<Option<(Identity, Vec<Action>)>, Refusal> {
    let (mut users, mut groups, mut uids, mut extra) =
        (Vec::new(), Vec::new(), Vec::new(), BTreeMap::<String, Vec<String>>::new());
    let mut actions = Vec::new();
    let impersonate = |group, resource, name| Action::resource("impersonate", group, resource).name(name);
    for (name, value) in headers {
        let Some(what) = name.as_str().strip_prefix("impersonate-") else { continue };
        let value = std::str::from_utf8(value.as_bytes()).map_err(Refusal::bad_request)?;
        match (what, what.strip_prefix("extra-")) {
            ("user", _) => users.push(value),
            ("group", _) => {
                groups.push(value);
                actions.push(impersonate("", "groups", value));
            }
            ("uid", _) => {
                uids.push(value);
                actions.push(impersonate("authentication.k8s.io", "uids", value));
            }
            (_, Some(key)) => {
                let key = percent_encoding::percent_decode_str(key).decode_utf8().map_err(Refusal::bad_request)?;
                actions.push(impersonate("authentication.k8s.io", "userextras", value).subresource(&key));
                extra.entry(key.into()).or_default().push(value.into());
            }
            _ => return Err(Refusal::bad_request(format!("the header {name} is not supported"))),
        }
    }
    let user = match users[..] {
        [] if actions.is_empty() => return Ok(None),
        [user] if !user.is_empty() && uids.len() <= 1 && actions.len() <= MAX_VALUES => user,
        _ => {
            return Err(Refusal::bad_request(
                "impersonation takes one user, at most one UID, and at most 64 groups and extras",
            ));
        }
    };
    let who = Identity::impersonated(user, &groups).with_uid(uids.pop().unwrap_or_default()).with_extra(extra);
    let as_user = match who.account() {
        Some(account) => {
            Action::resource("impersonate", "", "serviceaccounts").namespace(&account.namespace).name(&account.name)
        }
        None => impersonate("", "users", user),
    };
    actions.insert(0, as_user);
    Ok(Some((who, actions)))
}
