//! Where the products that we read are installed, and what no API shows of them.

use crate::base::Name;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Overrides `rootNamespace` in Istio's mesh configuration.
    pub root_namespace: Option<Name>,
    pub istio_namespace: Name,
    /// The Istio revision whose ConfigMap is read, and that serves namespaces with no
    /// `istio.io/rev` label.
    pub revision: Name,
    /// The revision of the namespace that a command is about, if its ConfigMap is read instead.
    pub followed_revision: Option<Name>,
    pub kyverno_namespace: Name,
    pub kyverno_config_map: Name,
    /// Privileged pods are refused in a namespace with no Pod Security label.
    pub is_baseline_by_default: bool,
}

impl Settings {
    /// The revision whose ConfigMap is read.
    pub fn config_revision(&self) -> &Name {
        self.followed_revision.as_ref().unwrap_or(&self.revision)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            root_namespace: None,
            istio_namespace: "istio-system".into(),
            revision: "default".into(),
            followed_revision: None,
            kyverno_namespace: "kyverno".into(),
            kyverno_config_map: "kyverno".into(),
            is_baseline_by_default: false,
        }
    }
}
