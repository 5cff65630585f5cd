//! The places in a pod that the checks look at.

use serde_json::Value;

use crate::base::json::items;

#[derive(Clone, Copy)]
pub struct Pod<'a> {
    pub object: &'a Value,
    /// The version of the checks.
    pub minor: u32,
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    let lists = ["initContainers", "containers", "ephemeralContainers"];
    lists.into_iter().flat_map(|list| items(&pod["spec"][list]))
}

pub fn images(pod: &Value) -> impl Iterator<Item = &Value> {
    containers(pod).map(|container| &container["image"])
}

impl<'a> Pod<'a> {
    pub fn spec(self) -> &'a Value {
        &self.object["spec"]
    }

    pub fn containers(self) -> impl Iterator<Item = &'a Value> {
        containers(self.object)
    }

    pub fn annotations(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let all = self.object["metadata"]["annotations"]
            .as_object()
            .into_iter()
            .flatten();
        all.map(|(key, value)| (key.as_str(), value.as_str().unwrap_or_default()))
    }

    pub fn containers_where(self, is_wrong: impl Fn(&Value) -> bool) -> Vec<String> {
        let wrong = self.containers().filter(|own| is_wrong(own));
        wrong
            .map(|own| format!("container {}", own["name"]))
            .collect()
    }

    pub fn volumes_where(self, is_wrong: impl Fn(&Value) -> bool) -> Vec<String> {
        let wrong = items(&self.spec()["volumes"])
            .iter()
            .filter(|own| is_wrong(own));
        wrong.map(|own| format!("volume {}", own["name"])).collect()
    }

    /// The values of one field of `securityContext`: the pod's, then each container's.
    pub fn settings(self, field: &'a str) -> impl Iterator<Item = &'a Value> {
        let owners = [self.spec()].into_iter().chain(self.containers());
        owners.map(move |own| &own["securityContext"][field])
    }

    /// Where that field is set to something wrong. A good value in a container does not excuse a bad
    /// one in its pod.
    pub fn anywhere(self, field: &str, is_wrong: impl Fn(&Value) -> bool) -> Vec<String> {
        let is_wrong_in =
            |owner: &Value| owner["securityContext"].get(field).is_some_and(&is_wrong);
        let mut places = Vec::from_iter(is_wrong_in(self.spec()).then(|| "the pod".to_owned()));
        places.extend(self.containers_where(is_wrong_in));
        places
    }

    /// The same, or else the containers for which neither they nor the pod set it.
    pub fn wrong_or_unset(self, field: &str, is_wrong: impl Fn(&Value) -> bool) -> Vec<String> {
        let wrong = self.anywhere(field, is_wrong);
        let is_unset = |owner: &Value| owner["securityContext"][field].is_null();
        if wrong.is_empty() && is_unset(self.spec()) {
            self.containers_where(is_unset)
        } else {
            wrong
        }
    }

    /// Linux's settings are not asked of it.
    pub fn is_windows(self) -> bool {
        self.minor >= 25 && self.spec()["os"]["name"] == "windows"
    }

    /// Its root is not the node's.
    pub fn has_own_users(self) -> bool {
        self.minor >= 35 && self.spec()["hostUsers"] == false
    }
}
