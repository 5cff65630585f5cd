//! A policy that names one version of a resource is shown a write of another in its own.

use serde_json::Value;

use crate::{
    cel::unknown::mark,
    model::vap::MatchResources,
    policy::admission::{Request, resources::has},
};

/// What the two versions of a HorizontalPodAutoscaler do not share.
const SCALING_FIELDS: [&str; 3] = ["behavior", "metrics", "targetCPUUtilizationPercentage"];

pub struct Converted<'a> {
    version: &'a str,
    object: Value,
    old_object: Option<Value>,
}

impl<'a> Converted<'a> {
    /// `None` for any other kind, whose conversion may be a webhook's.
    pub fn new(request: &Request<'a>, constraints: &MatchResources) -> Option<Self> {
        let resource = request.resource;
        if (&*resource.group, &*resource.kind) != ("autoscaling", "HorizontalPodAutoscaler") {
            return None;
        }
        let rules = constraints
            .resource_rules
            .iter()
            .filter(|rule| has(&rule.api_groups, &resource.group));
        let mut named = rules.flat_map(|rule| &rule.api_versions);
        let wanted = named.find(|version| resource.serves(version))?;
        let version = resource.versions.iter().find(|own| *own == wanted)?;
        let convert = |object: &Value| {
            let why = "it would see another version of the object";
            let mut converted = object.clone();
            converted["apiVersion"] = format!("autoscaling/{version}").into();
            mark(&mut converted, "status", why);
            mark(&mut converted["metadata"], "annotations", why);
            for field in SCALING_FIELDS {
                converted["spec"]
                    .as_object_mut()
                    .map(|spec| spec.remove(field));
                mark(&mut converted["spec"], field, why);
            }
            converted
        };
        Some(Self {
            version,
            object: convert(request.object),
            old_object: request.old_object.map(convert),
        })
    }

    pub fn request<'r>(&'r self, written: &Request<'r>) -> Request<'r> {
        Request {
            version: self.version,
            object: &self.object,
            old_object: self.old_object.as_ref(),
            ..*written
        }
    }
}
