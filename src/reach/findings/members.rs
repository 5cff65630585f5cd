//! Workloads that the mesh does not protect as its policies suggest.

use super::{Survey, is_generated, names};
use crate::{
    base::{Key, Labels, requirements, selects, show_labels, text::counted},
    crd::effective_policy::{DataPlane, Mode},
    finding::{Finding, Path, Rule},
    policy::mesh::{self, PEER_AUTHENTICATIONS, members},
    reach::Node,
    snapshot::Kind,
};

impl Survey<'_, '_> {
    pub(super) fn is_root(&self) -> bool {
        self.namespace.name == mesh::root_namespace(self.snapshot)
    }

    pub(super) fn members(&mut self) {
        let is_system = members::is_never_injected(self.namespace)
            || self.namespace.name == self.snapshot.settings.istio_namespace;
        if !is_system && !self.is_root() {
            let outside = self
                .nodes
                .iter()
                .filter(|own| !own.is_in_mesh() && !own.member.is_in_doubt);
            outside.for_each(|node| self.outside(node));
        }
        self.weakened();
        for (key, policy) in self
            .snapshot
            .within(&PEER_AUTHENTICATIONS, &self.namespace.name)
        {
            self.selector(PEER_AUTHENTICATIONS.kind(), key, &policy.selector);
        }
    }

    /// A policy of the root namespace may be meant for a workload anywhere.
    pub(super) fn selector(&mut self, kind: Kind, key: &Key, selector: &Labels) {
        if selector.is_empty() || self.is_root() || selector.keys().any(|key| is_generated(key)) {
            return;
        }
        let residents = self.elsewhere.residents(&self.namespace.name);
        let has_none = residents.is_some_and(|own| {
            own.selected(&requirements(selector), |labels| selects(selector, labels))
                .next()
                .is_none()
        });
        if has_none {
            let message = format!("no workload has the labels {}", show_labels(selector));
            self.flag(
                Rule::SelectsNoWorkload,
                kind,
                key,
                Path::of(&["spec", "selector"]),
                message,
            );
        }
    }

    fn outside(&mut self, node: &Node<'_>) {
        let setting = node.member.mode(None);
        let strict = setting.source.filter(|_| setting.mode == Mode::Strict);
        let strict = strict.map(|policy| PEER_AUTHENTICATIONS.kind().object(&policy.key));
        let authorizing = node.authorizer.policies.iter();
        let authorizing = authorizing.map(|own| {
            mesh::AUTHORIZATION_POLICIES
                .kind()
                .object(&own.attachment.key)
        });
        let idle = Vec::from_iter(strict.into_iter().chain(authorizing));
        let is_enrolled = members::is_enrolled(self.namespace);
        let own = idle
            .iter()
            .find(|policy| policy.key.namespace == self.namespace.name);
        let why = node.member.why_outside;
        let message = match own.or(idle.first()) {
            Some(policy) => format!(
                "is not in the mesh, so {} {} does nothing for it: {why}",
                policy.kind, policy.key
            ),
            None if is_enrolled => format!("is not in the mesh: {why}"),
            None => return,
        };
        self.found.push(Finding::new(
            Rule::OutsideMesh,
            node.pod().object(),
            message,
        ));
        // Most clusters have namespaces that were never meant to join.
        if own.is_none() && (idle.is_empty() || !is_enrolled) {
            self.soften();
        }
    }

    fn weakened(&mut self) {
        let by_policy = self.grouped(|node| {
            let member = &node.member;
            let (weakest, port) = member.weakest();
            let is_lowered = matches!(member.plane, DataPlane::Sidecar | DataPlane::Ambient)
                && weakest < member.inherited.mode;
            let policy = member.policy.filter(|_| !member.skips_sidecar(port));
            is_lowered.then_some((
                policy.map(|own| &own.key),
                member.inherited.mode,
                weakest,
                port,
            ))
        });
        for ((policy, from, to, port), nodes) in by_policy {
            let Some(key) = policy else {
                nodes.iter().for_each(|node| self.skipping(node, port));
                continue;
            };
            let (path, on) = match port {
                Some(port) => (
                    Path::of(&["spec", "portLevelMtls", &port.to_string()]),
                    format!(" on port {port}"),
                ),
                None => (Path::of(&["spec", "mtls", "mode"]), String::new()),
            };
            let share = format!(
                "{} of {}",
                nodes.len(),
                counted(self.nodes.len(), "workload")
            );
            let message = format!(
                "lowers mTLS from {from} to {to}{on} for {share}: {}",
                names(&nodes)
            );
            self.flag(
                Rule::MtlsLowered,
                PEER_AUTHENTICATIONS.kind(),
                key,
                path,
                message,
            );
            if port.is_some() {
                self.soften();
            }
        }
    }

    fn skipping(&mut self, node: &Node<'_>, port: Option<u16>) {
        let ports = port.map_or("ports".into(), |port| format!("port {port}"));
        let message =
            format!("its annotations let {ports} skip the sidecar, and so mTLS and authorization");
        self.found.push(Finding::new(
            Rule::MtlsLowered,
            node.pod().object(),
            message,
        ));
    }
}
