//! The rights that lead to other rights. What each leads to is in `routes`.

use std::sync::{Arc, LazyLock};

use super::{Action, GROUP, Role, Rule, rules::allows_some};
use crate::base::Key;

/// Some verbs on some resources, of which any one will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Power {
    /// Every verb on every resource.
    Everything,
    ReadSecrets,
    PatchSecrets,
    CreateTokens,
    ImpersonateAccounts,
    ImpersonateUsers,
    ImpersonateGroups,
    Exec,
    Debug,
    ProxyNodes,
    UpdateApprovals,
    Approve,
    /// Having a request for a node's certificate approved by the controller manager.
    JoinAsNode,
    Bind(Objects),
    Escalate(Objects),
    Create(Objects),
    /// Update or patch.
    Edit(Objects),
    Delete(Objects),
    /// `deletecollection`. A selector can pick one object, but `resourceNames` never match.
    DeleteAll(Objects),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Objects {
    Secrets,
    Pods,
    Workloads,
    Namespaces,
    Volumes,
    SigningRequests,
    Roles,
    ClusterRoles,
    RoleBindings,
    ClusterRoleBindings,
    ValidatingWebhooks,
    MutatingWebhooks,
    Kustomizations,
    HelmReleases,
    Repositories,
    Applications,
    Projects,
}

/// API groups, each with some of its resources as a rule spells them.
type Resources = &'static [(&'static str, &'static str)];

const ADMISSION: &str = "admissionregistration.k8s.io";
const CERTIFICATES: &str = "certificates.k8s.io";

impl Objects {
    pub fn of_role(role: &Key) -> Self {
        if role.is_cluster() {
            Self::ClusterRoles
        } else {
            Self::Roles
        }
    }

    fn resources(self) -> Resources {
        match self {
            Self::Secrets => &[("", "secrets")],
            Self::Pods => &[("", "pods")],
            Self::Workloads => &[
                ("apps", "deployments daemonsets replicasets statefulsets"),
                ("batch", "cronjobs jobs"),
                ("", "replicationcontrollers"),
                ("argoproj.io", "rollouts"),
            ],
            // A write to either subresource can change the labels too.
            Self::Namespaces => &[("", "namespaces namespaces/status namespaces/finalize")],
            Self::Volumes => &[("", "persistentvolumes")],
            Self::SigningRequests => &[(CERTIFICATES, "certificatesigningrequests")],
            Self::Roles => &[(GROUP, "roles")],
            Self::ClusterRoles => &[(GROUP, "clusterroles")],
            Self::RoleBindings => &[(GROUP, "rolebindings")],
            Self::ClusterRoleBindings => &[(GROUP, "clusterrolebindings")],
            Self::ValidatingWebhooks => &[(ADMISSION, "validatingwebhookconfigurations")],
            Self::MutatingWebhooks => &[(ADMISSION, "mutatingwebhookconfigurations")],
            Self::Kustomizations => &[("kustomize.toolkit.fluxcd.io", "kustomizations")],
            Self::HelmReleases => &[("helm.toolkit.fluxcd.io", "helmreleases")],
            Self::Repositories => &[(
                "source.toolkit.fluxcd.io",
                "buckets gitrepositories helmcharts helmrepositories ocirepositories",
            )],
            Self::Applications => &[("argoproj.io", "applications applicationsets")],
            Self::Projects => &[("argoproj.io", "appprojects")],
        }
    }
}

impl Power {
    fn all() -> Vec<Self> {
        use {Objects::*, Power::*};
        let mut all = vec![
            Everything,
            ReadSecrets,
            PatchSecrets,
            Delete(Secrets),
            DeleteAll(Secrets),
            CreateTokens,
            ImpersonateAccounts,
            ImpersonateUsers,
            ImpersonateGroups,
            Exec,
            Debug,
            ProxyNodes,
            UpdateApprovals,
            Approve,
            JoinAsNode,
            Create(Secrets),
            Edit(Namespaces),
        ];
        for roles in [Roles, ClusterRoles] {
            all.extend([Bind(roles), Escalate(roles)]);
        }
        for objects in [Roles, ClusterRoles, Repositories] {
            all.extend([Create, Edit, Delete, DeleteAll].map(|power| power(objects)));
        }
        for objects in [
            Pods,
            Workloads,
            Volumes,
            SigningRequests,
            RoleBindings,
            ClusterRoleBindings,
            ValidatingWebhooks,
            MutatingWebhooks,
            Kustomizations,
            HelmReleases,
            Applications,
            Projects,
        ] {
            all.extend([Create(objects), Edit(objects)]);
        }
        all
    }

    fn spelling(self) -> (&'static str, Resources) {
        let secrets = Objects::Secrets.resources();
        match self {
            Self::Everything => ("*", &[("*", "*")]),
            Self::ReadSecrets => ("get list watch", secrets),
            Self::PatchSecrets => ("patch", secrets),
            Self::CreateTokens => ("create", &[("", "serviceaccounts/token")]),
            Self::ImpersonateAccounts => ("impersonate", &[("", "serviceaccounts")]),
            Self::ImpersonateUsers => ("impersonate", &[("", "users")]),
            Self::ImpersonateGroups => ("impersonate", &[("", "groups")]),
            // Until Kubernetes 1.35, a WebSocket needs only get.
            Self::Exec => ("create get", &[("", "pods/exec")]),
            Self::Debug => ("patch update", &[("", "pods/ephemeralcontainers")]),
            Self::ProxyNodes => ("create get", &[("", "nodes/proxy")]),
            Self::UpdateApprovals => (
                "update patch",
                &[(CERTIFICATES, "certificatesigningrequests/approval")],
            ),
            Self::Approve => ("approve", &[(CERTIFICATES, "signers")]),
            Self::JoinAsNode => (
                "create",
                &[(CERTIFICATES, "certificatesigningrequests/nodeclient")],
            ),
            Self::Bind(roles) => ("bind", roles.resources()),
            Self::Escalate(roles) => ("escalate", roles.resources()),
            Self::Create(objects) => ("create", objects.resources()),
            Self::Edit(objects) => ("patch update", objects.resources()),
            Self::Delete(objects) => ("delete", objects.resources()),
            Self::DeleteAll(objects) => ("deletecollection", objects.resources()),
        }
    }

    /// They have no namespace and no name.
    pub fn actions(self) -> &'static [Action] {
        let row = TABLE.binary_search_by_key(&self, |(power, _)| *power);
        row.map_or(&[], |row| &TABLE[row].1)
    }

    /// Whether the rule holds it, for all objects or for some.
    pub fn is_in(self, rule: &Rule) -> bool {
        let mut actions = self.actions().iter();
        actions.any(|action| allows_some(rule, action))
    }

    pub fn is_impersonation(self) -> bool {
        matches!(
            self,
            Self::ImpersonateAccounts | Self::ImpersonateUsers | Self::ImpersonateGroups
        )
    }
}

/// Sorted.
static TABLE: LazyLock<Vec<(Power, Vec<Action>)>> = LazyLock::new(|| {
    let row = |power: Power| {
        let (verbs, groups) = power.spelling();
        let mut actions = Vec::new();
        for (group, resources) in groups {
            for resource in resources.split(' ') {
                let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
                let on_it = |verb| Action::resource(verb, group, resource).subresource(subresource);
                actions.extend(verbs.split(' ').map(on_it));
            }
        }
        (power, actions)
    };
    let mut table = Vec::from_iter(Power::all().into_iter().map(row));
    table.sort();
    table
});

impl Role {
    /// Those that its rules hold, for all objects or for some. Sorted.
    pub fn powers(&self) -> Arc<Vec<Power>> {
        let holds = |action: &Action| self.rules.iter().any(|rule| allows_some(rule, action));
        let find = || {
            let held = TABLE.iter().filter(|(_, all)| all.iter().any(holds));
            held.map(|(power, _)| *power).collect()
        };
        self.powers.get(|_| true, find)
    }
}
