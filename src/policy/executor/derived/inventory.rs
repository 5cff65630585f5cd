//! The objects that a source applies.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    base::{Key, Name, json::group_and_kind},
    policy::executor::{
        applied::ANY_NAME,
        id::{self, Class, Id},
        marks::{self, HELM_POLICY, LEFTOVER},
    },
    rbac,
};

/// An Executor with more might not fit into etcd.
const MAX_NAMED: usize = 5000;
pub(super) const DEFINITION: &str = "CustomResourceDefinition";

type Annotations = BTreeMap<Name, Name>;

#[derive(Debug, Default, PartialEq)]
pub struct Inventory {
    objects: Arc<[Listed]>,
    /// Why there may be others.
    pub unknowns: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    pub id: Id,
    known: Known,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Known {
    /// Only its name, and these marks.
    ByName(Option<Arc<Annotations>>),
    /// Its manifest, trimmed.
    Whole(Arc<Value>),
}

/// What a repository shows that a source will apply. It is put into the source's status, where the
/// controller would put its inventory.
#[derive(Default, Serialize, Deserialize)]
pub struct Rendered {
    /// Trimmed.
    pub manifests: Vec<Value>,
    /// Why some are not in the repository. An inventory can stand for those.
    pub elsewhere: Vec<String>,
    /// Why some that are could not be read.
    pub unknowns: Vec<String>,
}

impl Rendered {
    /// No CRD has such a field, so no stored object does.
    const FIELD: &str = "inforce.dev/rendered";

    pub fn of(source: &Value) -> Result<Option<Self>> {
        Deserialize::deserialize(&source["status"][Self::FIELD]).context("status")
    }

    pub fn is_whole(&self) -> bool {
        self.elsewhere.is_empty() && self.unknowns.is_empty()
    }

    pub fn put_into(&self, source: &mut Value) {
        if !source["status"].is_object() {
            source["status"] = json!({});
        }
        source["status"][Self::FIELD] = json!(self);
    }
}

impl Inventory {
    /// From what the source's status records, or else why it records nothing.
    pub(super) fn of(source: &Value, recorded: Result<Self, &str>) -> Result<Self> {
        let Some(rendered) = Rendered::of(source)? else {
            return Ok(recorded.unwrap_or_else(|why| Self::new(Vec::new(), vec![why.into()])));
        };
        let mut objects = Vec::from_iter(rendered.manifests.into_iter().map(Listed::whole));
        let mut unknowns = rendered.unknowns;
        match recorded {
            Ok(recorded) if rendered.elsewhere.is_empty() => {
                objects.extend(leftovers(&recorded.objects, &objects));
            }
            Ok(recorded) => {
                objects.extend_from_slice(&recorded.objects);
                unknowns.extend(recorded.unknowns);
            }
            Err(_) => unknowns.extend(rendered.elsewhere),
        }
        Ok(Self::new(objects, unknowns))
    }

    /// The order of a status is no news, so the objects are sorted.
    pub(super) fn new(mut objects: Vec<Listed>, unknowns: Vec<String>) -> Self {
        if objects.len() > MAX_NAMED {
            objects.iter_mut().for_each(Listed::stand_for_its_kind);
        }
        objects.sort_by(|one, other| one.id.cmp(&other.id));
        objects.dedup();
        id::share(objects.iter_mut().map(|own| &mut own.id));
        Self {
            objects: objects.into(),
            unknowns,
        }
    }

    /// As they are, which for a ManifestWork is the order in which they are applied.
    pub(super) fn of_manifests(manifests: Vec<Value>) -> Self {
        Self {
            objects: manifests.into_iter().map(Listed::whole).collect(),
            unknowns: Vec::new(),
        }
    }

    pub(super) fn objects(&self) -> &[Listed] {
        &self.objects
    }

    /// Those of the objects whose marks are on the cluster. Secrets are never read.
    pub fn marked_classes(&self) -> impl Iterator<Item = &Class> {
        let runs = self
            .objects
            .chunk_by(|one, next| one.id.class == next.id.class);
        runs.filter(|run| run.iter().any(|own| matches!(own.known, Known::ByName(_))))
            .map(|run| &*run[0].id.class)
            .filter(|class| class.kind != "Secret")
    }

    /// Shares its objects, unless one has marks.
    pub(super) fn marked(&self, live: &LiveMarks) -> Arc<[Listed]> {
        let mut objects = self.objects.clone();
        for (index, object) in self.objects.iter().enumerate() {
            if let Known::ByName(own) = &object.known
                && let Some(stored) = live.of(object)
            {
                let mut all = own.as_deref().cloned().unwrap_or_default();
                all.extend(stored.clone());
                Arc::make_mut(&mut objects)[index].known = Known::ByName(Some(all.into()));
            }
        }
        objects
    }
}

/// Those of the earlier objects that are no longer applied, and so are to be pruned.
pub(super) fn leftovers(earlier: &[Listed], now: &[Listed]) -> Vec<Listed> {
    fn identity(own: &Listed) -> (&str, &Name, &Name, &str) {
        let Id { class, name } = &own.id;
        (class.group(), &class.kind, &class.namespace, name)
    }
    let kept: HashSet<_> = now.iter().map(identity).collect();
    let gone = earlier.iter().filter(|own| !kept.contains(&identity(own)));
    gone.map(|own| own.clone().with_mark(LEFTOVER, "true"))
        .collect()
}

impl Listed {
    pub(super) fn new(group: &str, version: &str, kind: &str, key: Key) -> Self {
        let api_version = format!("{group}/{version}");
        Self {
            id: Id::new(api_version.trim_start_matches('/'), kind, key),
            known: Known::ByName(None),
        }
    }

    fn whole(manifest: Value) -> Self {
        Self {
            id: Id::of(&manifest),
            known: Known::Whole(manifest.into()),
        }
    }

    pub(super) fn with_mark(mut self, key: &str, value: &str) -> Self {
        let mut marks = match &self.known {
            Known::ByName(own) => own.as_deref().cloned().unwrap_or_default(),
            Known::Whole(manifest) => marks::annotations(manifest),
        };
        marks.insert(key.into(), value.into());
        self.known = Known::ByName(Some(marks.into()));
        self
    }

    /// Which takes more rights, never fewer. What a role grants is found by its name.
    fn stand_for_its_kind(&mut self) {
        if self.known == Known::ByName(None) && self.id.class.group() != rbac::GROUP {
            self.id.name = ANY_NAME.into();
        }
    }

    pub(super) fn manifest(&self) -> Value {
        let marks = match &self.known {
            Known::Whole(manifest) => return Value::clone(manifest),
            Known::ByName(marks) => marks,
        };
        let Id { class, name } = &self.id;
        let mut metadata = json!({"name": name});
        if !class.namespace.is_empty() {
            metadata["namespace"] = json!(class.namespace);
        }
        if let Some(marks) = marks {
            metadata["annotations"] = json!(marks);
        }
        json!({"apiVersion": class.api_version, "kind": class.kind, "metadata": metadata})
    }
}

/// The marks of stored objects, which no inventory shows. An object that is not here has none.
#[derive(Clone, Default, PartialEq)]
pub struct LiveMarks(HashMap<(Name, Name), HashMap<Key, Annotations>>);

impl LiveMarks {
    /// For files, in which every object is at hand.
    pub fn among<'a>(objects: impl Iterator<Item = (&'a Key, &'a Value)>) -> Self {
        let mut marks = Self::default();
        for (key, object) in objects {
            let (group, kind) = group_and_kind(object);
            marks.set(group, kind, key, Some(object));
        }
        marks
    }

    /// Notes an object's marks, or with `None` that it is gone. Returns whether that is news.
    pub fn set(&mut self, group: &str, kind: &str, key: &Key, object: Option<&Value>) -> bool {
        let marks = object.map(|own| marks_of(kind, own)).unwrap_or_default();
        let of_kind = (group.into(), kind.into());
        if marks.is_empty() {
            let known = self.0.get_mut(&of_kind);
            return known.is_some_and(|known| known.remove(key).is_some());
        }
        let known = self.0.entry(of_kind).or_default();
        known.insert(key.clone(), marks.clone()) != Some(marks)
    }

    /// Takes the marks of one kind from `other`, in place of its own.
    pub fn replace_kind(&mut self, group: &str, kind: &str, other: Self) {
        self.0.remove(&(group.into(), kind.into()));
        self.0.extend(other.0);
    }

    pub fn count(&self, group: &str, kind: &str) -> usize {
        self.0
            .get(&(group.into(), kind.into()))
            .map_or(0, HashMap::len)
    }

    fn of(&self, object: &Listed) -> Option<&Annotations> {
        let class = &object.id.class;
        let of_kind = self.0.get(&(class.group().into(), class.kind.clone()))?;
        of_kind.get(&object.id.key())
    }
}

fn marks_of(kind: &str, object: &Value) -> Annotations {
    if kind == "Secret" {
        return Annotations::new();
    }
    let mut marks = marks::annotations(object);
    // Helm owns the CRDs among a chart's templates, but not those of its crds/.
    if kind == DEFINITION
        && object["metadata"]["annotations"]["meta.helm.sh/release-name"].is_string()
    {
        marks.entry(HELM_POLICY.into()).or_insert("delete".into());
    }
    marks
}
