//! What an Executor keeps of a manifest.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    id::Id,
    marks::{self, Marks, Treatment},
};
use crate::{
    base::json::{drop_nulls, group_and_kind},
    catalog::is_definition,
    crd::method::Method,
    rbac::{self, RbacWrite},
};

/// The name of an object that gets a new one each time.
pub const ANY_NAME: &str = "*";
const RBAC_FIELDS: [&str; 4] = ["rules", "aggregationRule", "roleRef", "subjects"];

#[derive(Debug, PartialEq)]
pub(super) struct Applied {
    pub id: Id,
    pub marks: Marks,
    pub hands_out: Option<Box<HandsOut>>,
}

/// What a role or a binding grants.
#[derive(Debug, PartialEq)]
pub(super) enum HandsOut {
    AsWritten(RbacWrite),
    /// The manifest only names it, as an inventory does.
    AsStored,
}

/// The part of a manifest that an Executor reads. No other object's body, a Secret's above all, is
/// kept.
pub fn identity_of(manifest: &Value) -> Result<Value> {
    let Id { class, name } = whole_id(manifest)?;
    let (api_version, kind) = (&class.api_version, &class.kind);
    let namespace = Some(&class.namespace).filter(|namespace| !namespace.is_empty());
    let annotations = Some(marks::annotations(manifest)).filter(|own| !own.is_empty());
    let metadata = json!({"name": name, "namespace": namespace, "annotations": annotations});
    let mut kept = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    if class.group() == rbac::GROUP {
        for body in RBAC_FIELDS {
            kept[body] = manifest[body].clone();
        }
        // So that an empty role is not taken for one that is only named.
        if kind.ends_with("Role") && is_only_named(&kept) {
            kept["rules"] = json!([]);
        }
    } else if is_definition(manifest) {
        let spec = &manifest["spec"];
        let names = json!({"kind": spec["names"]["kind"], "plural": spec["names"]["plural"]});
        kept["spec"] = json!({"group": spec["group"], "scope": spec["scope"], "names": names});
    }
    drop_nulls(&mut kept);
    Ok(kept)
}

/// Whether it stands for the role or binding that is stored, in an Executor that names a method.
pub fn is_only_named(manifest: &Value) -> bool {
    group_and_kind(manifest).0 == rbac::GROUP
        && RBAC_FIELDS.iter().all(|body| manifest[body].is_null())
}

impl Applied {
    pub fn read(manifest: &Value, method: Option<Method>, default_namespace: &str) -> Result<Self> {
        let mut id = whole_id(manifest)?;
        let namespace = match &*id.class.namespace {
            "" => default_namespace,
            written => written,
        };
        let marks = Marks::of(method, manifest);
        let hands_out = match marks.treatment {
            Treatment::Leftover | Treatment::OnlyRead | Treatment::Skipped => None,
            _ if method.is_some() && is_only_named(manifest) => Some(HandsOut::AsStored),
            _ => RbacWrite::of(manifest, namespace)?.map(HandsOut::AsWritten),
        };
        if method.is_some() && *id.name == *ANY_NAME {
            id.name = Box::default();
        }
        Ok(Self {
            id,
            marks,
            hands_out: hands_out.map(Box::new),
        })
    }
}

fn whole_id(manifest: &Value) -> Result<Id> {
    let id = Id::of(manifest);
    ensure!(
        !id.class.api_version.is_empty() && !id.class.kind.is_empty() && !id.name.is_empty(),
        "give apiVersion, kind and metadata.name"
    );
    Ok(id)
}
