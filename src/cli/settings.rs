//! The flags that say where Istio and Kyverno are installed.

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
}

impl Args {
    pub fn get(&self) -> Settings {
        Settings {
            root_namespace: self.root_namespace.clone(),
            istio_namespace: self.istio_namespace.clone(),
            revision: self.revision.clone(),
            followed_revision: None,
            kyverno_namespace: self.kyverno_namespace.clone(),
            kyverno_config_map: self.kyverno_config_map.clone(),
        }
    }
}
