//! What becomes of a stored workload's pods, and of the claims that they wait for.

use serde_json::Value;

use super::{Outcome, Trial, reads::lookup, world::World};
use crate::{
    base::Key,
    policy::admission::Verdict,
    rbac::Identity,
    snapshot::NAMESPACES,
    storage::pods::{self, Started},
};

impl World<'_> {
    /// `tried` is the workload's dry run, with the cluster that it met.
    pub(super) fn judge_pods(
        &self,
        workload: &Value,
        tried: Option<(&Trial, &Self)>,
        outcome: &mut Outcome,
    ) {
        let Some(Started {
            controller,
            pod,
            claims,
        }) = pods::started_by(workload)
        else {
            return;
        };
        let mut verdict = self.judge_dependent(&pod, &controller, outcome);
        let tried = tried.filter(|_| outcome.is_accepted());
        if let Some((trial, today)) = tried {
            let alone =
                |sender: &Identity| today.judge_dependent(&pod, sender, &mut outcome.clone());
            if !trial.settle_pod(&mut verdict, alone, outcome.is_new()) {
                outcome.set_aside(&mut verdict);
                let home = NAMESPACES
                    .kind()
                    .object(&Key::cluster(outcome.namespace.clone()));
                // The server's warning is about the labels that the namespace has today.
                if verdict.denials().next().is_none()
                    && verdict.warnings.is_empty()
                    && !self.changed.contains(&home)
                {
                    verdict.undecided.extend(trial.pod_security_warning());
                }
            }
        }
        for claim in claims.iter().filter(|own| self.would_create(own)) {
            let mut of_claim = self.judge_dependent(claim, &controller, outcome);
            if tried.is_some() {
                outcome.set_aside(&mut of_claim);
            }
            add_claim(&mut verdict, &Key::of(claim).name, of_claim);
        }
        outcome.pods = Some(verdict);
    }

    /// A claim outlives its StatefulSet, and the next one of that name takes it up.
    fn would_create(&self, claim: &Value) -> bool {
        let found = self.find(&lookup("v1", "PersistentVolumeClaim", Key::of(claim)));
        found.unwrap_or_default().is_empty()
    }
}

impl Outcome {
    /// For what no dry run could try, of a workload that the server accepted. What only the server
    /// can ask is then no doubt about the apply, which is known to go through.
    fn set_aside(&mut self, verdict: &mut Verdict) {
        self.untried.extend(verdict.unasked.drain(..));
        if verdict.denials().next().is_none() {
            self.untried.extend(verdict.mutators.drain(..));
        }
    }
}

fn add_claim(pods: &mut Verdict, name: &str, mut claim: Verdict) {
    // What could change the claim cannot overturn a refusal of the pod.
    if pods.denials().next().is_some() {
        claim.mutators.clear();
    }
    for failure in &mut claim.failures {
        failure.message = format!("the claim {name}: {}", failure.message);
    }
    pods.failures.append(&mut claim.failures);
    pods.undecided.append(&mut claim.undecided);
    pods.unasked.append(&mut claim.unasked);
    pods.mutators.append(&mut claim.mutators);
}
