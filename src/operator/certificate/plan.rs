//! What to do next, such that the webhook trusts whatever a pod may be serving at every moment.

use std::collections::BTreeSet;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

const YEAR_HOURS: i64 = 365 * 24;
pub const AUTHORITY_LIFE: SignedDuration = SignedDuration::from_hours(10 * YEAR_HOURS);
pub const SERVING_LIFE: SignedDuration = SignedDuration::from_hours(YEAR_HOURS);
/// How long an old authority stays trusted. The kubelet takes a minute or two to update a volume.
const OVERLAP: SignedDuration = SignedDuration::from_hours(1);
const END: &str = "-----END CERTIFICATE-----";

/// All in PEM. It has no `Debug`, so that the key cannot be logged.
#[derive(Clone)]
pub struct Certificate {
    pub pem: String,
    pub key: String,
    pub authority: String,
    pub issued: Timestamp,
    /// `None` if an older chart made it. Its authority's key is gone, so to replace it unasked would
    /// cut off every client. It lasts as long as an authority.
    pub names: Option<Vec<String>>,
}

#[derive(Default)]
pub struct Held {
    pub authority: Option<Certificate>,
    pub serving: Option<Certificate>,
    /// `None` if there is no webhook.
    pub bundle: Option<String>,
}

pub enum Step<'a> {
    Rest,
    MakeAuthority,
    /// Sets the bundle.
    Trust(String),
    /// Has this authority issue the serving certificate.
    Issue(&'a Certificate),
}

impl Certificate {
    fn is_due(&self, life: SignedDuration, now: Timestamp) -> bool {
        now.duration_since(self.issued) > life * 2 / 3
    }

    fn serves(&self, names: &[String], authority: &Self, now: Timestamp) -> bool {
        match &self.names {
            Some(own) => {
                own == names && self.authority == authority.pem && !self.is_due(SERVING_LIFE, now)
            }
            None => !self.is_due(AUTHORITY_LIFE, now),
        }
    }
}

impl Held {
    pub fn next_step(&self, names: &[String], now: Timestamp) -> Step<'_> {
        let authority = self.authority.as_ref();
        let Some(authority) = authority.filter(|own| !own.is_due(AUTHORITY_LIFE, now)) else {
            return Step::MakeAuthority;
        };
        let current = self
            .serving
            .as_ref()
            .filter(|serving| serving.serves(names, authority, now));
        if let Some(bundle) = &self.bundle {
            let is_settled =
                current.is_some_and(|serving| now.duration_since(serving.issued) > OVERLAP);
            let older = if is_settled { "" } else { bundle };
            let in_use = self
                .serving
                .as_ref()
                .map_or("", |serving| &serving.authority);
            let next = current.map_or(&authority.pem, |serving| &serving.authority);
            let wanted = union([older, in_use, next]);
            if wanted != *bundle {
                return Step::Trust(wanted);
            }
        }
        match current {
            Some(_) => Step::Rest,
            None => Step::Issue(authority),
        }
    }
}

fn union(bundles: [&str; 3]) -> String {
    let certificates = bundles
        .iter()
        .flat_map(|bundle| bundle.split_inclusive(END));
    let certificates: BTreeSet<&str> = certificates
        .map(str::trim)
        .filter(|pem| pem.ends_with(END))
        .collect();
    certificates
        .into_iter()
        .flat_map(|pem| [pem, "\n"])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operator::certificate::issue;

    const DAY: SignedDuration = SignedDuration::from_hours(24);

    fn names() -> Vec<String> {
        vec!["inforce-api".into()]
    }

    fn day(number: i32) -> Timestamp {
        Timestamp::constant(1_800_000_000, 0) + DAY * number
    }

    /// Takes steps until there are none, and names them.
    fn settle(held: &mut Held, names: &[String], now: Timestamp) -> Vec<&'static str> {
        let mut steps = Vec::new();
        while steps.len() < 10 {
            match held.next_step(names, now) {
                Step::Rest => break,
                Step::MakeAuthority => {
                    held.authority = issue::authority(now).ok();
                    steps.push("authority");
                }
                Step::Trust(bundle) => {
                    held.bundle = Some(bundle);
                    steps.push("trust");
                }
                Step::Issue(authority) => {
                    held.serving = issue::serving(authority, names, now).ok();
                    steps.push("issue");
                }
            }
        }
        steps
    }

    fn installed() -> Held {
        let mut held = Held {
            bundle: Some(String::new()),
            ..Held::default()
        };
        assert_eq!(
            settle(&mut held, &names(), day(0)),
            ["authority", "trust", "issue"]
        );
        held
    }

    fn trusts(held: &Held, certificate: &Certificate) -> bool {
        held.bundle
            .as_ref()
            .unwrap()
            .contains(&certificate.authority)
    }

    #[test]
    fn with_no_webhook_there_is_only_a_certificate() {
        assert_eq!(
            settle(&mut Held::default(), &names(), day(0)),
            ["authority", "issue"]
        );
    }

    #[test]
    fn a_certificate_is_renewed_well_before_its_end_by_the_same_authority() {
        let mut held = installed();
        assert_eq!(settle(&mut held, &names(), day(240)), [""; 0]);
        assert_eq!(settle(&mut held, &names(), day(250)), ["issue"]);
    }

    #[test]
    fn new_names_get_a_new_certificate() {
        assert_eq!(
            settle(&mut installed(), &["other".into()], day(1)),
            ["issue"]
        );
    }

    #[test]
    fn an_emptied_bundle_is_filled_again() {
        let mut held = Held {
            bundle: Some(String::new()),
            ..installed()
        };
        assert_eq!(settle(&mut held, &names(), day(1)), ["trust"]);
    }

    #[test]
    fn a_new_authority_is_trusted_before_it_issues_and_the_old_one_for_a_while_after() {
        for is_serving_deleted in [false, true] {
            let mut held = Held {
                authority: None,
                ..installed()
            };
            let old = held.serving.clone().unwrap();
            held.serving.take_if(|_| is_serving_deleted);
            assert_eq!(
                settle(&mut held, &names(), day(1)),
                ["authority", "trust", "issue"]
            );
            assert!(trusts(&held, &old));
            assert_eq!(settle(&mut held, &names(), day(2)), ["trust"]);
            assert!(!trusts(&held, &old) && trusts(&held, held.serving.as_ref().unwrap()));
        }
    }

    #[test]
    fn an_older_charts_certificate_is_kept_and_stays_trusted() {
        let old = Certificate {
            names: None,
            ..installed().serving.unwrap()
        };
        let mut held = Held {
            authority: None,
            bundle: Some(old.authority.clone()),
            serving: Some(old.clone()),
        };
        assert_eq!(settle(&mut held, &names(), day(400)), ["authority"]);
        assert!(trusts(&held, &old));
    }
}
