//! What the controller manager would do with a Deployment.

use serde_json::{Value, json};

use super::*;

fn owned(kind: &str, name: &str, owner: &Value, mut body: Value) -> Value {
    let metadata = &owner["metadata"];
    body["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "apps/v1", "kind": owner["kind"], "name": metadata["name"], "uid": "0", "controller": true,
    }]);
    object(
        kind,
        &format!("{}/{name}", text(&metadata["namespace"])),
        body,
    )
}

impl Cluster {
    /// Applies the Deployment, with a ReplicaSet and one pod. Returns the pod.
    pub async fn roll_out(&self, deployment: &Value) -> Value {
        let spec = &deployment["spec"];
        let name = format!("{}-5d4f", text(&deployment["metadata"]["name"]));
        let set = owned(
            "ReplicaSet",
            &name,
            deployment,
            json!({"spec": {"selector": spec["selector"], "template": spec["template"]}}),
        );
        let pod = owned("Pod", &format!("{name}-x"), &set, spec["template"].clone());
        for object in [deployment, &set, &pod] {
            self.put(object).await;
        }
        pod
    }
}
