//! The CustomResourceDefinitions.

use super::{assert_none, compare::losses, from_yaml, recorded, schema::tightenings};
use crate::support::*;

#[test]
fn the_crds_keep_their_names_columns_and_schemas() {
    let mut lost = Vec::new();
    for plural in ["effectivepolicies", "executors", "guardrails"] {
        let released = recorded(&format!("crd-{plural}"));
        let today = from_yaml(&run(&mut command(INFORCE, &format!("crds {plural}")), "").ok());
        lost.extend(losses(plural, &released["definition"], &today));
        let versions = today["spec"]["versions"].as_array().unwrap();
        let version = versions
            .iter()
            .find(|version| version["name"] == "v1alpha1")
            .expect("v1alpha1 is gone");
        lost.extend(tightenings(
            plural,
            &released["schema"],
            &version["schema"]["openAPIV3Schema"],
        ));
    }
    assert_none(&lost);
}
