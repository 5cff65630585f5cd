//! verifyImages rules.

use super::{Findings, Node, Policy, Rule};

const ALGORITHMS: [&str; 5] = ["", "sha224", "sha256", "sha384", "sha512"];

pub fn check(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>) {
    for verify in rule.list("verifyImages") {
        let unnamed = !verify.has("imageReferences") && !verify.has("image");
        findings.flag_if(unnamed, Rule::VerifyImagesInvalid, &verify, "imageReferences is required");
        let action = verify.value["failureAction"].as_str().or(policy.spec.value["validationFailureAction"].as_str());
        let audits = !action.is_some_and(|action| action.eq_ignore_ascii_case("enforce"));
        let message = "an audit must not change the image, and mutateDigest is on";
        findings.flag_if(
            audits && verify.value["mutateDigest"] != false,
            Rule::VerifyImagesAuditDigest,
            &verify.get("mutateDigest"),
            message,
        );
        let sets = verify.list("attestations").flat_map(|attestation| attestation.list("attestors"));
        sets.chain(verify.list("attestors")).for_each(|set| check_attestors(findings, &set));
    }
}

fn check_attestors(findings: &mut Findings, set: &Node<'_>) {
    let (rule, count) = (Rule::VerifyImagesInvalid, set.get("count"));
    let possible = 1..=set.list("entries").count() as i64;
    findings.require(rule, set, &["entries"]);
    findings.flag_if(
        count.value.as_i64().is_some_and(|count| !possible.contains(&count)),
        rule,
        &count,
        "count must be from 1 to the number of entries",
    );
    for entry in set.list("entries") {
        findings.one_of(rule, &entry, &["keys", "certificates", "keyless", "attestor"], true);
        for algorithm in [entry.get("signatureAlgorithm"), entry.get("keys").get("signatureAlgorithm")] {
            findings.flag_if(
                !ALGORITHMS.contains(&algorithm.text()),
                rule,
                &algorithm,
                "use sha224, sha256, sha384 or sha512",
            );
        }
        for (source, parts) in
            [("keys", &["publicKeys", "kms", "secret"][..]), ("certificates", &["cert", "certChain"])]
        {
            let (source, message) = (entry.get(source), format!("needs one of {}", parts.join(", ")));
            findings.flag_if(source.is_set() && !parts.iter().any(|part| source.has(part)), rule, &source, &message);
        }
        if entry.has("attestor") {
            check_attestors(findings, &entry.get("attestor"));
        }
    }
}
