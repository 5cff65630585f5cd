//! The ways into pods, and from there onto nodes.

use super::{Asset, Names, Needs, Ways, What};
use crate::{
    base::Name,
    rbac::{Objects, Power},
};

const ENTRANCES: [(Power, &str); 3] = [
    (Power::Exec, "run a command in the pod"),
    (Power::Debug, "add a container to the pod"),
    (Power::Edit(Objects::Pods), "change the pod's image"),
];

const BY_CERTIFICATE: &str = "get the certificate of a node";

/// A controller names its pods after their workload.
fn is_pod_of(pod: &str, workload: &str) -> bool {
    let suffix = pod.strip_prefix(workload);
    suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('-'))
}

impl Ways<'_, '_> {
    /// No Pod Security level limits a pod's Secrets or its account.
    pub(super) fn pod(&mut self) {
        self.by_own(What::Creating(Objects::Pods, Names::Some), "start a pod");
        self.by_own(What::Writing(Objects::Workloads), "start a pod");
        let webhooks = What::Writing(Objects::MutatingWebhooks).cluster_wide();
        self.by(webhooks, "rewrite a pod as it is created");
    }

    pub(super) fn entering(&mut self, workload: Option<&Name>) {
        for (power, deed) in ENTRANCES {
            let Some(workload) = workload else {
                self.by_power(power, Names::Some, deed);
                continue;
            };
            self.by_power(power, Names::All, deed);
            for pod in self.world.names(power, self.namespace) {
                if is_pod_of(&pod, workload) {
                    self.by_power(power, Names::One(pod), deed);
                }
            }
        }
    }

    /// A right to the kubelets covers a namespace's pods whenever they come, as one to exec does. A
    /// breakout from elsewhere counts only if there is a pod to find.
    pub(super) fn by_way_of_nodes(&mut self, deed: &'static str) {
        self.by(Asset::right(Power::ProxyNodes, Names::Some, ""), deed);
        if !self.world.workloads(self.namespace).by_account.is_empty() {
            self.by(What::Node.cluster_wide(), deed);
        }
    }

    pub(super) fn kubelet(&mut self) {
        self.by_power(Power::ProxyNodes, Names::Some, "");
        self.by_own(What::Node, "");
    }

    pub(super) fn node(&mut self) {
        self.by(What::Breakout.anywhere(), "");
        self.by_certificate(
            "kubernetes.io/kube-apiserver-client-kubelet",
            BY_CERTIFICATE,
        );
        let request = What::Creating(Objects::SigningRequests, Names::Some).cluster_wide();
        let approved = self.power(Power::JoinAsNode, Names::All);
        self.add(Needs::Both([approved, request]), BY_CERTIFICATE);
        self.by_own(What::Certificate, "act as a node");

        let named = self.world.names(Power::ImpersonateUsers, "").into_iter();
        let nodes = named.filter(|name| name.starts_with("system:node:"));
        for user in nodes.map(Names::One).chain([Names::All]) {
            let group = self.power(Power::ImpersonateGroups, Names::One("system:nodes".into()));
            let both = [group, self.power(Power::ImpersonateUsers, user)];
            self.add(Needs::Together(both), "act as a node");
        }
    }

    pub(super) fn breakout(&mut self) {
        let namespace = self.namespace;
        // Pod Security does not touch a pod that is running already.
        for workload in &self.world.workloads(namespace).holding_nodes {
            let entering = What::Entering(Some(workload.clone()));
            self.by_own(entering, "get onto the node, which that pod has access to");
        }
        let pod = What::Pod.at(namespace);
        let debug = self.power(Power::Debug, Names::Some);
        if self.world.admits_privileged_pods(namespace) {
            let deed = "break out onto a node (no Pod Security there)";
            self.by(pod, deed);
            self.by(debug, deed);
            return;
        }
        let relabel = self.power(
            Power::Edit(Objects::Namespaces),
            Names::of(&namespace.into()),
        );
        for privileged in [pod, debug] {
            let both = Needs::Both([relabel.clone(), privileged]);
            self.add(both, "lift Pod Security, and break out onto a node");
        }
        let volume = What::Creating(Objects::Volumes, Names::Some).cluster_wide();
        // It takes no right to claims, since a controller makes that of an ephemeral volume.
        let both = Needs::Both([volume, What::Pod.at(namespace)]);
        self.add(both, "mount the files of a node as a volume");
    }
}
