//! The flags that say where Istio and Kyverno are installed, and how Pod Security is set up.

use crate::{base::Name, model::Settings};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Istio and Kyverno")]
pub struct Args {
    /// Istio's root namespace [default: rootNamespace in the mesh ConfigMap, else istio-system]
    #[arg(long, value_name = "NS")]
    root_namespace: Option<Name>,
    /// The namespace of istiod and its mesh ConfigMap
    #[arg(long, value_name = "NS", default_value_t = Settings::default().istio_namespace)]
    istio_namespace: Name,
    /// The Istio revision whose ConfigMap is read, and that serves namespaces with no istio.io/rev
    /// label
    #[arg(long, value_name = "REV", default_value_t = Settings::default().revision, visible_alias = "istio-revision")]
    revision: Name,
    /// The namespace of Kyverno's controllers and its ConfigMap
    #[arg(long, value_name = "NS", default_value_t = Settings::default().kyverno_namespace)]
    kyverno_namespace: Name,
    /// The name of that ConfigMap. Commands other than run follow Kyverno's Deployment instead
    #[arg(long, value_name = "NAME", default_value_t = Settings::default().kyverno_config_map)]
    kyverno_config_map: Name,
    #[command(flatten)]
    pod_security: PodSecurityArgs,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct PodSecurityArgs {
    /// The cluster refuses privileged pods in namespaces with no Pod Security label, by its
    /// admission configuration or a policy engine. It closes the routes through a node
    #[arg(long, help_heading = "Indirect access")]
    baseline_by_default: bool,
}

impl PodSecurityArgs {
    pub fn get(&self) -> Settings {
        Settings {
            is_baseline_by_default: self.baseline_by_default,
            ..Settings::default()
        }
    }
}

impl Args {
    pub fn get(&self) -> Settings {
        Settings {
            root_namespace: self.root_namespace.clone(),
            istio_namespace: self.istio_namespace.clone(),
            revision: self.revision.clone(),
            kyverno_namespace: self.kyverno_namespace.clone(),
            kyverno_config_map: self.kyverno_config_map.clone(),
            ..self.pod_security.get()
        }
    }
}
