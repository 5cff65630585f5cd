//! `inforce can-reach` and `inforce who-can-reach`.

pub mod can;
mod diagram;
pub mod who;

const ENDPOINTS: &str = "\
An end is NAMESPACE/KIND/NAME: a workload, a pod or a Service. The namespace and the kind may be left out. It may also be a
Service's DNS name, or an IP address outside the cluster.";
