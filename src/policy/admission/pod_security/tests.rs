//! What a 1.34 server cannot show. It is the oracle for the rest, in `e2e/preflight`.

use super::*;
use crate::yaml::parse_embedded;

const ROOT_OF_ITS_OWN: &str = "hostUsers: false, containers: [{name: a, securityContext: {runAsUser: 0,
    allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}}]";
const UNMASKED: &str =
    "hostUsers: false, containers: [{name: a, securityContext: {procMount: Unmasked}}]";

fn enforced(level: &str, version: &str) -> Standard {
    let labels = [("enforce", level), ("enforce-version", version)];
    Standard::of(
        &labels
            .map(|(key, value)| (format!("{PREFIX}/{key}"), value.into()))
            .into(),
        "enforce",
    )
}

fn failed(standard: Standard, spec: &str, server: Option<u32>) -> Option<String> {
    let pod = parse_embedded(&format!("{{spec: {{{spec}}}}}")).unwrap();
    let violations = standard.violations(&pod, server).ok()?;
    Some(join(violations.iter().map(|own| own.check), ", "))
}

#[test]
fn from_1_35_a_user_namespace_excuses_root() {
    let at = |version| failed(enforced("restricted", version), ROOT_OF_ITS_OWN, None).unwrap();
    assert_eq!(
        ["v1.34", "v1.35"].map(at),
        ["runAsNonRoot != true, runAsUser=0", ""]
    );
}

#[test]
fn only_baseline_lets_a_user_namespace_excuse_an_unmasked_proc() {
    let at = |level| failed(enforced(level, "v1.35"), UNMASKED, None).unwrap();
    assert_eq!(at("baseline"), "");
    assert!(at("restricted").contains("procMount"));
}

#[test]
fn latest_is_unknown_where_versions_differ_and_the_servers_is_not_known() {
    let on = |server| failed(enforced("baseline", "latest"), UNMASKED, server);
    assert_eq!(
        [None, Some(34), Some(35)].map(on),
        [None, Some("procMount".into()), Some(String::new())]
    );
}

#[test]
fn a_version_beyond_the_servers_is_the_servers() {
    assert_eq!(
        failed(enforced("baseline", "v1.99"), UNMASKED, Some(34)).unwrap(),
        "procMount"
    );
}

#[test]
fn a_stored_label_that_is_misspelt_is_the_strictest() {
    for version in ["1.30", "v1.05", "v1.30.1", "v1.+5"] {
        assert_eq!(
            enforced("Baseline", version),
            enforced("restricted", "latest")
        );
    }
}
