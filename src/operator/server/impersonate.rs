//! `Impersonate-*` headers: whom they name, and the rights that the API server would demand for
//! that.
//!
//! See <https://kubernetes.io/docs/reference/access-authn-authz/user-impersonation/>.

use std::collections::BTreeMap;

use http::HeaderMap;
use percent_encoding::percent_decode_str;

use super::status::Refusal;
use crate::rbac::{Action, Identity};

const MAX_VALUES: usize = 64;
const AUTHENTICATION_GROUP: &str = "authentication.k8s.io";

/// `None` if there are no such headers. One that we do not understand is refused, never ignored.
pub fn requested(headers: &HeaderMap) -> Result<Option<(Identity, Vec<Action>)>, Refusal> {
    let Claims {
        users,
        groups,
        uids,
        extra,
        mut rights,
    } = Claims::read(headers)?;
    let user = match users[..] {
        [] if rights.is_empty() => return Ok(None),
        [user] if !user.is_empty() && uids.len() <= 1 && rights.len() <= MAX_VALUES => user,
        _ => {
            return Err(Refusal::bad_request(
                "impersonation takes one user, at most one UID, and at most 64 groups and extras",
            ));
        }
    };
    let uid = uids.first().copied().unwrap_or_default();
    let who = Identity::impersonated(user, &groups)
        .with_uid(uid)
        .with_extra(extra);
    let to_be_user = match who.account() {
        Some(account) => right("", "serviceaccounts", &account.name).namespace(&account.namespace),
        None => right("", "users", user),
    };
    rights.insert(0, to_be_user);
    Ok(Some((who, rights)))
}

/// What the headers say, before their numbers are checked.
#[derive(Default)]
struct Claims<'a> {
    users: Vec<&'a str>,
    groups: Vec<&'a str>,
    uids: Vec<&'a str>,
    extra: BTreeMap<String, Vec<String>>,
    /// One for each group, UID and extra.
    rights: Vec<Action>,
}

impl<'a> Claims<'a> {
    fn read(headers: &'a HeaderMap) -> Result<Self, Refusal> {
        let mut claims = Self::default();
        for (name, value) in headers {
            if let Some(attribute) = name.as_str().strip_prefix("impersonate-") {
                let value = str::from_utf8(value.as_bytes()).map_err(Refusal::bad_request)?;
                claims.add(attribute, value)?;
            }
        }
        Ok(claims)
    }

    fn add(&mut self, attribute: &str, value: &'a str) -> Result<(), Refusal> {
        match attribute {
            "user" => self.users.push(value),
            "group" => {
                self.groups.push(value);
                self.rights.push(right("", "groups", value));
            }
            "uid" => {
                self.uids.push(value);
                self.rights.push(right(AUTHENTICATION_GROUP, "uids", value));
            }
            _ => {
                let Some(key) = attribute.strip_prefix("extra-") else {
                    return Err(Refusal::bad_request(format!(
                        "the header impersonate-{attribute} is not supported"
                    )));
                };
                let key = percent_decode_str(key)
                    .decode_utf8()
                    .map_err(Refusal::bad_request)?;
                self.rights
                    .push(right(AUTHENTICATION_GROUP, "userextras", value).subresource(&key));
                self.extra.entry(key.into()).or_default().push(value.into());
            }
        }
        Ok(())
    }
}

fn right(group: &str, resource: &str, name: &str) -> Action {
    Action::resource("impersonate", group, resource).name(name)
}

#[cfg(test)]
mod tests {
    use http::{HeaderValue, StatusCode};

    use super::*;

    const JANE: (&str, &str) = ("impersonate-user", "jane");

    type Headers<'a> = &'a [(&'static str, &'static str)];

    fn read(pairs: Headers<'_>) -> Result<Option<(Identity, Vec<Action>)>, Refusal> {
        let mut headers = HeaderMap::new();
        for &(name, value) in pairs {
            headers.append(name, HeaderValue::from_static(value));
        }
        requested(&headers)
    }

    fn rights(headers: Headers<'_>) -> Vec<String> {
        let (_, rights) = read(headers).unwrap().unwrap();
        rights.iter().map(Action::to_string).collect()
    }

    fn is_bad_request(headers: Headers<'_>) -> bool {
        read(headers)
            .is_err_and(|refusal| refusal.respond(None).status() == StatusCode::BAD_REQUEST)
    }

    #[test]
    fn other_headers_impersonate_nobody() {
        assert!(read(&[("accept", "*/*")]).unwrap().is_none());
    }

    #[test]
    fn the_identity_holds_every_attribute() {
        let headers = [
            JANE,
            ("impersonate-group", "dev"),
            ("impersonate-uid", "7"),
            ("impersonate-extra-acme.io%2fteam", "red"),
        ];
        let (who, _) = read(&headers).unwrap().unwrap();
        assert_eq!(who.name(), "jane");
        assert!(who.groups().contains(&"dev".into()));
        assert_eq!(who.uid(), "7");
        assert_eq!(who.extra()["acme.io/team"], ["red"]);
    }

    #[test]
    fn each_attribute_needs_a_right_of_its_own() {
        let headers = [
            ("impersonate-group", "dev"),
            ("impersonate-uid", "7"),
            ("impersonate-extra-team", "red"),
            JANE,
        ];
        assert_eq!(
            rights(&headers),
            [
                "impersonate users named jane cluster-wide",
                "impersonate groups named dev cluster-wide",
                "impersonate uids.authentication.k8s.io named 7 cluster-wide",
                "impersonate userextras.authentication.k8s.io/team named red cluster-wide",
            ]
        );
    }

    #[test]
    fn a_service_account_needs_a_right_in_its_namespace() {
        let found = rights(&[("impersonate-user", "system:serviceaccount:shop:web")]);
        assert_eq!(found, ["impersonate serviceaccounts named web in shop"]);
    }

    #[test]
    fn anything_but_one_named_user_is_refused() {
        assert!(is_bad_request(&[("impersonate-group", "dev")]));
        assert!(is_bad_request(&[("impersonate-user", "")]));
        assert!(is_bad_request(&[JANE, ("impersonate-user", "joe")]));
    }

    #[test]
    fn a_second_uid_is_refused() {
        assert!(is_bad_request(&[
            JANE,
            ("impersonate-uid", "7"),
            ("impersonate-uid", "8")
        ]));
    }

    #[test]
    fn one_group_past_the_limit_is_refused() {
        let mut headers = vec![("impersonate-group", "dev"); MAX_VALUES];
        headers.push(JANE);
        assert!(read(&headers).is_ok());
        headers.push(("impersonate-group", "ops"));
        assert!(is_bad_request(&headers));
    }

    #[test]
    fn an_unknown_attribute_is_refused() {
        assert!(is_bad_request(&[JANE, ("impersonate-role", "admin")]));
    }
}
