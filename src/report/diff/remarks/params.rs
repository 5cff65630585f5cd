//! Objects that a policy or its engine reads: params, contexts and settings.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::{Remark, marks::Marks};
use crate::{
    base::{Key, Name, Selector, text::some_of},
    finding::Node,
    model::{Settings, kyverno, vap},
    policy::{admission::kyverno::CONFIG, mesh::MESH_CONFIG},
    report::diff::{
        Risk,
        causes::title,
        objects::{Edit, Family, Id, Sides, body, differences},
    },
};

struct Reference {
    reader: String,
    /// Empty for any.
    namespace: Name,
    selector: Selector,
}

/// By kind and name. The name is empty where any will do.
#[derive(Default)]
pub struct Params(BTreeMap<(Name, Name), Vec<Reference>>);

/// Whether objects of the kind can read other objects.
pub fn can_read(group: &str, kind: &str) -> bool {
    group.ends_with(kyverno::GROUP)
        || ["helm.toolkit.fluxcd.io", "kustomize.toolkit.fluxcd.io"].contains(&group)
        || (group == vap::GROUP && kind.contains("AdmissionPolicy"))
}

impl Params {
    pub fn new(sides: &Sides<'_>, settings: &Settings) -> Self {
        let mut params = Self::default();
        let engines = [
            ("Kyverno", CONFIG.kind().pinned(settings)),
            ("Istio", MESH_CONFIG.kind().pinned(settings)),
            ("Argo CD", Some(Key::new("", "argocd-rbac-cm"))),
            (
                "the authenticator of EKS",
                Some(Key::new("kube-system", "aws-auth")),
            ),
        ];
        for (engine, key) in engines {
            let Key { namespace, name } = key.unwrap_or_default();
            params.add(engine, "ConfigMap", &name, &namespace, Selector::default());
        }
        for side in [&sides.before, &sides.after] {
            let policies: BTreeMap<&Id, &Value> = Sides::of(side, &[Family::Admission]).collect();
            for (id, object) in policies
                .iter()
                .filter(|(id, _)| can_read(&id.group, &id.kind))
            {
                match id.kind.strip_suffix("Binding") {
                    Some(kind) => params.add_binding(id, kind, object, &policies),
                    None => params.add_kyverno(id, object),
                }
            }
            for (id, installer) in Sides::of(side, &[Family::Installer]) {
                params.add_flux(id, installer);
            }
        }
        params
    }

    /// A name or namespace that is computed may be any.
    fn add(&mut self, reader: &str, kind: &str, name: &str, namespace: &str, selector: Selector) {
        let literal = |text: &str| Name::new(if text.contains("{{") { "" } else { text });
        self.0
            .entry((kind.into(), literal(name)))
            .or_default()
            .push(Reference {
                reader: reader.into(),
                namespace: literal(namespace),
                selector,
            });
    }

    fn add_reference(&mut self, reader: &str, kind: &str, reference: &Node<'_>) {
        let selector = Selector::deserialize(&reference.value["selector"]).unwrap_or_default();
        self.add(
            reader,
            kind,
            reference.text_of("name"),
            reference.text_of("namespace"),
            selector,
        );
    }

    fn add_binding(
        &mut self,
        id: &Id,
        policy_kind: &str,
        binding: &Value,
        policies: &BTreeMap<&Id, &Value>,
    ) {
        let spec = Node::root(binding).get("spec");
        let policy = Id {
            group: id.group.clone(),
            kind: policy_kind.into(),
            key: Key::cluster(spec.text_of("policyName")),
        };
        // Where the policy is not at hand, its params are most likely a ConfigMap.
        let kind = policies.get(&policy).map_or(Some("ConfigMap"), |own| {
            own["spec"]["paramKind"]["kind"].as_str()
        });
        if let Some(kind) = kind
            && spec.has("paramRef")
        {
            self.add_reference(&title(&policy.object()), kind, &spec.get("paramRef"));
        }
    }

    fn add_kyverno(&mut self, id: &Id, policy: &Value) {
        let reader = title(&id.object());
        Node::root(policy)
            .get("spec")
            .walk(&mut |field, node| match field {
                "configMap" => self.add_reference(&reader, "ConfigMap", node),
                "cel" if node.has("paramKind") => self.add_reference(
                    &reader,
                    node.get("paramKind").text_of("kind"),
                    &node.get("paramRef"),
                ),
                "expression" | "urlPath" if fetches_config_map(node.text()) => self.add(
                    &reader,
                    "ConfigMap",
                    fetched_name(node.text()),
                    "",
                    Selector::default(),
                ),
                _ => {}
            });
    }

    /// Its values and variables end up in what it installs.
    fn add_flux(&mut self, id: &Id, installer: &Value) {
        let spec = Node::root(installer).get("spec");
        for source in spec
            .list("valuesFrom")
            .chain(spec.get("postBuild").list("substituteFrom"))
        {
            let [kind, name] = ["kind", "name"].map(|field| source.text_of(field));
            self.add(
                &title(&id.object()),
                kind,
                name,
                &id.key.namespace,
                Selector::default(),
            );
        }
    }

    fn references(&self, id: &Id) -> impl Iterator<Item = &Reference> {
        let by_name =
            [id.key.name.clone(), Name::default()].map(|name| self.0.get(&(id.kind.clone(), name)));
        let is_placed =
            |own: &&Reference| own.namespace.is_empty() || own.namespace == id.key.namespace;
        by_name.into_iter().flatten().flatten().filter(is_placed)
    }

    pub fn may_read(&self, id: &Id) -> bool {
        self.references(id).next().is_some()
    }

    pub fn remarks(&self, Edit { id, old, new }: Edit<'_>) -> Vec<Remark> {
        let readers = |object: Option<&Value>| -> BTreeSet<&str> {
            let selecting = self.references(id).filter(|own| {
                object.is_some_and(|object| own.selector.matches(&Marks::of(object).labels))
            });
            selecting.map(|own| &*own.reader).collect()
        };
        let (before, after) = (readers(old), readers(new));
        let named =
            |readers: BTreeSet<&str>| Some(some_of(readers, 2, ", ")).filter(|own| !own.is_empty());
        let mut texts = Vec::new();
        texts.extend(named(&after - &before).map(|readers| format!("is now read by {readers}")));
        texts.extend(named(&before - &after).map(|readers| format!("takes it from {readers}")));
        if let (Some(old), Some(new), Some(readers)) = (old, new, named(&before & &after)) {
            for difference in differences(&body(old), &body(new)) {
                let change = match &*id.kind {
                    "Secret" => format!("changes {}", difference.shown_path()),
                    _ => difference.to_string(),
                };
                texts.push(format!("{change}, which {readers} reads"));
            }
        }
        texts
            .into_iter()
            .map(|text| Remark::new(Risk::Unknown, text))
            .collect()
    }
}

fn fetches_config_map(call: &str) -> bool {
    call.contains("/configmaps") || (call.contains("resource.") && call.contains("configmaps"))
}

/// The end of `.../configmaps/NAME`, or the last argument of `Get('v1', 'configmaps', NS, 'NAME')`.
/// Empty if it is not written out.
fn fetched_name(call: &str) -> &str {
    let Some((_, rest)) = call
        .split_once("configmaps")
        .filter(|(_, rest)| !rest.contains("configmaps"))
    else {
        return "";
    };
    if let Some(name) = rest.strip_prefix('/') {
        return name.split('?').next().unwrap_or_default();
    }
    let arguments: Vec<&str> = rest
        .split(')')
        .next()
        .unwrap_or_default()
        .split(',')
        .collect();
    match arguments[..] {
        [_, _, name] if name.trim().starts_with(['"', '\'']) && !name.contains('+') => {
            name.trim().trim_matches(['"', '\''])
        }
        _ => "",
    }
}
