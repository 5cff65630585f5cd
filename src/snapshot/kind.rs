//! The table of kinds that we read. Watching, fetching and loading files are all driven by it.

use serde_json::Value;

use super::{Object, Settings, Unreadable};
use crate::{
    base::{Key, Read, text::clip},
    crd::{effective_policy, executor, guardrail},
    model::{core, istio, kyverno, vap as admission},
    policy::executor::ocm,
    rbac,
};

struct Row {
    group: &'static str,
    name: &'static str,
    plural: &'static str,
    namespaced: bool,
    read: fn(&Key, &Value) -> anyhow::Result<Object>,
}

const NAMESPACED: bool = true;
const CLUSTER: bool = false;

macro_rules! kinds {
    ($($variant:ident: $group:expr, $name:literal, $plural:literal, $scope:ident => $body:ty;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($variant),* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            fn row(self) -> &'static Row {
                match self {
                    $(Self::$variant => &Row {
                        group: $group,
                        name: $name,
                        plural: $plural,
                        namespaced: $scope,
                        read: |key, object| <$body>::read(key, object).map(Object::new),
                    }),*
                }
            }
        }
    };
}

kinds! {
    Namespace: "", "Namespace", "namespaces", CLUSTER => core::Namespace;
    Role: rbac::GROUP, "Role", "roles", NAMESPACED => rbac::Role;
    ClusterRole: rbac::GROUP, "ClusterRole", "clusterroles", CLUSTER => rbac::Role;
    RoleBinding: rbac::GROUP, "RoleBinding", "rolebindings", NAMESPACED => rbac::Binding;
    ClusterRoleBinding: rbac::GROUP, "ClusterRoleBinding", "clusterrolebindings", CLUSTER => rbac::Binding;

    MeshConfig: "", "ConfigMap", "configmaps", NAMESPACED => istio::MeshConfig;
    PeerAuthentication: istio::GROUP, "PeerAuthentication", "peerauthentications", NAMESPACED => istio::PeerAuthentication;
    AuthorizationPolicy: istio::GROUP, "AuthorizationPolicy", "authorizationpolicies", NAMESPACED => istio::Attachable;
    RequestAuthentication: istio::GROUP, "RequestAuthentication", "requestauthentications", NAMESPACED => istio::Attachable;
    Service: "", "Service", "services", NAMESPACED => core::Service;

    Vap: admission::GROUP, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", CLUSTER => admission::Policy;
    VapBinding: admission::GROUP, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", CLUSTER => admission::Binding;

    KyvernoConfig: "", "ConfigMap", "configmaps", NAMESPACED => kyverno::Config;
    KyvernoController: "apps", "Deployment", "deployments", NAMESPACED => kyverno::Controller;
    ClusterPolicy: kyverno::GROUP, "ClusterPolicy", "clusterpolicies", CLUSTER => kyverno::Policy;
    Policy: kyverno::GROUP, "Policy", "policies", NAMESPACED => kyverno::Policy;
    Exception: kyverno::GROUP, "PolicyException", "policyexceptions", NAMESPACED => kyverno::Exception;
    Validating: kyverno::CEL_GROUP, "ValidatingPolicy", "validatingpolicies", CLUSTER => kyverno::CelPolicy;
    Mutating: kyverno::CEL_GROUP, "MutatingPolicy", "mutatingpolicies", CLUSTER => kyverno::CelPolicy;
    Generating: kyverno::CEL_GROUP, "GeneratingPolicy", "generatingpolicies", CLUSTER => kyverno::CelPolicy;
    ImageValidating: kyverno::CEL_GROUP, "ImageValidatingPolicy", "imagevalidatingpolicies", CLUSTER => kyverno::CelPolicy;
    Deleting: kyverno::CEL_GROUP, "DeletingPolicy", "deletingpolicies", CLUSTER => kyverno::CelPolicy;
    LocalValidating: kyverno::CEL_GROUP, "NamespacedValidatingPolicy", "namespacedvalidatingpolicies", NAMESPACED => kyverno::CelPolicy;
    LocalMutating: kyverno::CEL_GROUP, "NamespacedMutatingPolicy", "namespacedmutatingpolicies", NAMESPACED => kyverno::CelPolicy;
    LocalGenerating: kyverno::CEL_GROUP, "NamespacedGeneratingPolicy", "namespacedgeneratingpolicies", NAMESPACED => kyverno::CelPolicy;
    LocalImageValidating: kyverno::CEL_GROUP, "NamespacedImageValidatingPolicy", "namespacedimagevalidatingpolicies", NAMESPACED => kyverno::CelPolicy;
    LocalDeleting: kyverno::CEL_GROUP, "NamespacedDeletingPolicy", "namespaceddeletingpolicies", NAMESPACED => kyverno::CelPolicy;
    CelException: kyverno::CEL_GROUP, "PolicyException", "policyexceptions", NAMESPACED => kyverno::CelException;

    Executor: crate::crd::GROUP, "Executor", "executors", NAMESPACED => executor::Stored;
    Guardrail: crate::crd::GROUP, "Guardrail", "guardrails", CLUSTER => guardrail::Stored;
    EffectivePolicy: crate::crd::GROUP, "EffectivePolicy", "effectivepolicies", NAMESPACED => effective_policy::Stored;
    ManifestWork: "work.open-cluster-management.io", "ManifestWork", "manifestworks", NAMESPACED => ocm::ManifestWork;
}

impl Kind {
    pub const RBAC: &[Self] = Self::Role.through(Self::ClusterRoleBinding);
    pub const MTLS: &[Self] = Self::MeshConfig.through(Self::PeerAuthentication);
    pub const MESH: &[Self] = Self::MeshConfig.through(Self::Service);
    pub const ADMISSION: &[Self] = Self::Vap.through(Self::CelException);
    pub const CEL_POLICIES: &[Self] = Self::Validating.through(Self::LocalDeleting);
    pub const OURS: &[Self] = Self::Executor.through(Self::EffectivePolicy);
    /// What an EffectivePolicy is computed from.
    pub const INPUTS: &[Self] = Self::Namespace.through(Self::Guardrail);
    /// What the operator watches on its own cluster.
    pub const WATCHED: &[Self] = Self::Namespace.through(Self::EffectivePolicy);

    const fn through(self, last: Self) -> &'static [Self] {
        Self::ALL.split_at(last as usize + 1).0.split_at(self as usize).1
    }

    /// The kind under which we keep this object, if we keep it.
    pub fn of(group: &str, name: &str, key: &Key, settings: &Settings) -> Option<Self> {
        let mut named = Self::ALL.iter().copied().filter(|kind| kind.name() == name && kind.group() == group);
        named.find(|kind| kind.pinned(settings).is_none_or(|pinned| pinned == *key))
    }

    pub fn group(self) -> &'static str {
        self.row().group
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub fn plural(self) -> &'static str {
        self.row().plural
    }

    pub fn is_namespaced(self) -> bool {
        self.row().namespaced
    }

    /// `roles.rbac.authorization.k8s.io`.
    pub fn resource(self) -> String {
        rbac::qualified(self.plural(), self.group())
    }

    pub fn object(self, key: &Key) -> crate::finding::ObjectRef {
        crate::finding::ObjectRef::new(self.name(), key)
    }

    pub fn title(self, key: &Key) -> String {
        self.object(key).to_string()
    }

    /// The one object that is read, for kinds of which we need, and may read, no other.
    pub fn pinned(self, settings: &Settings) -> Option<Key> {
        let Settings { istio_namespace: istio, kyverno_namespace: kyverno, revision, .. } = settings;
        match self {
            Self::MeshConfig if revision == "default" => Some(Key::new(istio.clone(), "istio")),
            Self::MeshConfig => Some(Key::new(istio.clone(), format!("istio-{revision}"))),
            Self::KyvernoConfig => Some(Key::new(kyverno.clone(), "kyverno")),
            Self::KyvernoController => Some(Key::new(kyverno.clone(), "kyverno-admission-controller")),
            _ => None,
        }
    }

    pub fn target(self, settings: &Settings, namespace: &str) -> crate::kube_io::Target {
        let filter =
            self.pinned(settings).unwrap_or_else(|| Key::new(if self.is_namespaced() { namespace } else { "" }, ""));
        crate::kube_io::Target { group: self.group(), plural: self.plural(), filter, beside: self.accompanies() }
    }

    /// For a built-in kind that matters only beside a product: that product's API groups.
    pub fn accompanies(self) -> &'static [&'static str] {
        match self {
            Self::MeshConfig | Self::Service => &[istio::GROUP],
            Self::KyvernoConfig | Self::KyvernoController => &[kyverno::GROUP, kyverno::CEL_GROUP],
            _ => &[],
        }
    }

    /// Trims an object. Null fields are dropped from it first, as the API server drops them.
    pub fn read(self, key: &Key, object: &mut Value) -> Object {
        crate::base::json::drop_nulls(object);
        (self.row().read)(key, object).unwrap_or_else(|error| Object::new(Unreadable(clip(&format!("{error:#}"), 500))))
    }
}
