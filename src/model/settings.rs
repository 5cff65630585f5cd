//! Where the products that we read are installed.

use crate::base::Name;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Overrides `rootNamespace` in Istio's mesh configuration.
    pub root_namespace: Option<Name>,
    pub istio_namespace: Name,
    /// The Istio revision whose ConfigMap is read, and that serves namespaces with no
    /// `istio.io/rev` label.
    pub revision: Name,
    pub kyverno_namespace: Name,
    pub kyverno_config_map: Name,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            root_namespace: None,
            istio_namespace: "istio-system".into(),
            revision: "default".into(),
            kyverno_namespace: "kyverno".into(),
            kyverno_config_map: "kyverno".into(),
        }
    }
}
