//! verifyImages rules.

use super::{Findings, Node, Policy, Rule};

const ALGORITHMS: [&str; 5] = ["", "sha224", "sha256", "sha384", "sha512"];

pub fn check(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>) {
    for verify in rule.list("verifyImages") {
        if !verify.has("imageReferences") && !verify.has("image") {
            let message = "imageReferences is required";
            findings.flag(Rule::VerifyImagesInvalid, &verify, message);
        }
        // It is on unless it is turned off.
        let mutate_digest = verify.get("mutateDigest");
        if *mutate_digest.value != false && !enforces(policy, &verify) {
            let message = "an audit must not change the image, and mutateDigest is on";
            findings.flag(Rule::VerifyImagesAuditDigest, &mutate_digest, message);
        }
        let of_attestations = verify
            .list("attestations")
            .flat_map(|attestation| attestation.list("attestors"));
        for set in of_attestations.chain(verify.list("attestors")) {
            check_attestor_set(findings, &set);
        }
    }
}

fn enforces(policy: &Policy<'_>, verify: &Node<'_>) -> bool {
    let in_rule = verify.value["failureAction"].as_str();
    let in_policy = policy.spec.value["validationFailureAction"].as_str();
    in_rule
        .or(in_policy)
        .is_some_and(|action| action.eq_ignore_ascii_case("enforce"))
}

fn check_attestor_set(findings: &mut Findings, set: &Node<'_>) {
    findings.require(Rule::VerifyImagesInvalid, set, &["entries"]);
    let possible = 1..=set.list("entries").count() as i64;
    if let Some(count) = set.value["count"].as_i64()
        && !possible.contains(&count)
    {
        let message = "count must be from 1 to the number of entries";
        findings.flag(Rule::VerifyImagesInvalid, &set.get("count"), message);
    }
    for entry in set.list("entries") {
        check_attestor(findings, &entry);
    }
}

fn check_attestor(findings: &mut Findings, entry: &Node<'_>) {
    let sources = ["keys", "certificates", "keyless", "attestor"];
    findings.one_of(Rule::VerifyImagesInvalid, entry, &sources, true);
    let keys = entry.get("keys");
    check_algorithm(findings, &entry.get("signatureAlgorithm"));
    check_algorithm(findings, &keys.get("signatureAlgorithm"));
    require_any(findings, &keys, &["publicKeys", "kms", "secret"]);
    require_any(findings, &entry.get("certificates"), &["cert", "certChain"]);
    if entry.has("attestor") {
        check_attestor_set(findings, &entry.get("attestor"));
    }
}

fn check_algorithm(findings: &mut Findings, algorithm: &Node<'_>) {
    if !ALGORITHMS.contains(&algorithm.text()) {
        let message = "use sha224, sha256, sha384 or sha512";
        findings.flag(Rule::VerifyImagesInvalid, algorithm, message);
    }
}

fn require_any(findings: &mut Findings, source: &Node<'_>, fields: &[&str]) {
    if source.is_set() && !fields.iter().any(|field| source.has(field)) {
        let message = format!("needs one of {}", fields.join(", "));
        findings.flag(Rule::VerifyImagesInvalid, source, message);
    }
}
