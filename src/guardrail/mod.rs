//! Guardrails: what their assertions read, and how they come out in a namespace.

mod assertion;
mod evaluate;
mod exemption;
pub mod lint;
mod listed;
pub mod status;
#[cfg(test)]
mod tests;
mod trial;
mod types;

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use serde_json::Value;

pub use assertion::Assertion;
pub use evaluate::{Evaluation, entries};
pub use exemption::next_expiry;
pub use listed::{Entry, place};

use crate::{
    base::{Key, Name, Read, Selector, field},
    catalog::{Catalog, Redefined},
    cel::{
        self, CompileError, Declared, Expression, Listing,
        listing::{CLUSTER_ADMINS, WHO_CAN, WHO_CAN_REACH},
        types::Checked,
    },
    crd::{
        GROUP,
        guardrail::{Enforcement, GuardrailSpec},
        status::Published,
    },
    model::core::Namespace,
    rbac::Identity,
    snapshot::{
        Authority, Input, Inputs, NAMESPACES, NamesResources, Place, RBAC, Snapshot, Table,
    },
};

pub static GUARDRAILS: Table<Guardrail> = Table::cluster(GROUP, "Guardrail", "guardrails");

/// The same objects, read for what the operator has published.
pub static PUBLISHED: Table<Published> = Table::cluster(GROUP, "Guardrail", "guardrails");

const NAMES: &[&str] = &[
    "authorizer",
    "namespaceObject",
    "effective",
    WHO_CAN,
    CLUSTER_ADMINS,
    WHO_CAN_REACH,
];
/// A review must name somebody. This user stands for anybody, since nothing is granted to it by
/// name.
const ANYBODY: &str = "inforce:any-user";

#[derive(Debug)]
pub struct Guardrail {
    pub name: Name,
    pub spec: GuardrailSpec,
    selector: Result<Arc<Selector>, String>,
    /// Compiled on first use. The snapshot keeps an object that is read again unchanged, and so
    /// keeps this too.
    program: OnceLock<Program>,
}

#[derive(Debug)]
struct Program {
    who: Identity,
    variables: Vec<(Name, Result<Expression, CompileError>)>,
    assertions: Vec<Assertion>,
    /// What the type checker is sure of, each with its field.
    mistakes: Vec<String>,
}

/// What decides which guardrails select a namespace.
pub fn selection_inputs() -> Inputs {
    Inputs::from([Input::new(
        Place::Own,
        [NAMESPACES.kind(), GUARDRAILS.kind()],
    )])
    .and(Inputs::resources_named_by(&GUARDRAILS))
}

pub fn all(snapshot: &Snapshot) -> impl Iterator<Item = &Guardrail> {
    snapshot.all(&GUARDRAILS).map(|(_, guardrail)| guardrail)
}

pub fn selecting<'a>(
    snapshot: &'a Snapshot,
    namespace: &'a Namespace,
) -> impl Iterator<Item = &'a Guardrail> {
    all(snapshot).filter(|guardrail| guardrail.selects(namespace))
}

impl Guardrail {
    fn program(&self) -> &Program {
        self.program.get_or_init(|| {
            let sources = self
                .spec
                .variables
                .iter()
                .map(|variable| (&variable.name, variable.expression.as_str()));
            let variables = cel::compile_variables(sources, NAMES);
            let declared = Declared {
                names: NAMES,
                variables: &variables,
            };
            // Only what Kubernetes itself serves is sure, and it does not change while we run.
            let catalog = Catalog::built_in();
            let mut types = types::environment(&catalog);
            let mut mistakes = Vec::new();
            let mut note = |list: &str, index: usize, checked: &Checked<'_>| {
                let found = checked.certain_mistake();
                mistakes.extend(found.map(|own| format!("spec.{list}[{index}].expression:{own}")));
            };
            for (index, variable) in self.spec.variables.iter().enumerate() {
                note(
                    "variables",
                    index,
                    &types.declare(&variable.name, &variable.expression),
                );
            }
            let mut assertions = Vec::new();
            for (index, spec) in self.spec.assertions.iter().enumerate() {
                let checked = types.check(&spec.expression);
                note("assertions", index, &checked);
                assertions.push(Assertion::compile(spec, declared, &checked));
            }
            let subject = self.spec.subject.clone().unwrap_or_default();
            let user = if subject.user.is_empty() {
                ANYBODY
            } else {
                &subject.user
            };
            Program {
                who: Identity::impersonated(user, &subject.groups),
                variables,
                assertions,
                mistakes,
            }
        })
    }

    pub fn assertions(&self) -> &[Assertion] {
        &self.program().assertions
    }

    /// Whether the webhook acts on it.
    pub fn is_enforced(&self) -> bool {
        self.spec.action != Enforcement::Audit
    }

    /// Whether an RBAC event can change its results, directly or through an Executor.
    pub fn rests_on_rbac(&self) -> bool {
        let kinds = self.inputs(Authority::Cache).kinds();
        kinds.iter().any(|kind| RBAC.contains(kind))
    }

    /// Whether its results follow from the namespace and the answers of `authorizer` alone.
    pub fn only_asks(&self) -> bool {
        assertion::Reads::of(self.assertions()).sections.is_empty()
            && self.listings().next().is_none()
    }

    fn listings(&self) -> impl Iterator<Item = &Listing> {
        let listings = self.assertions().iter().flat_map(|own| &own.listings);
        listings.map(|(listing, _)| listing)
    }

    fn lists_callers(&self) -> bool {
        self.listings()
            .any(|own| matches!(own, Listing::Callers(_)))
    }

    /// `None` if it does not parse.
    pub fn selector(&self) -> Option<&Selector> {
        self.selector.as_deref().ok()
    }

    pub fn selects(&self, namespace: &Namespace) -> bool {
        self.selector
            .as_ref()
            .is_ok_and(|selector| selects(selector, namespace))
    }

    /// What its results are computed from, in the namespaces that it selects.
    pub fn inputs(&self, authority: Authority) -> Inputs {
        self.inputs_of(self.assertions(), authority)
    }

    /// The same, for some of its assertions.
    pub fn inputs_of<'a>(
        &self,
        assertions: impl IntoIterator<Item = &'a Assertion>,
        authority: Authority,
    ) -> Inputs {
        let reads = assertion::Reads::of(assertions);
        let sections = reads
            .sections
            .iter()
            .map(|section| section.inputs(authority).clone());
        let namespace = Input::new(Place::Own, [NAMESPACES.kind()]);
        self.where_selected(
            Inputs::union(sections)
                .and(reads.beyond_sections(authority))
                .and([namespace]),
        )
    }

    /// What it reads that no section does.
    pub fn access_inputs(&self, authority: Authority) -> Inputs {
        self.where_selected(assertion::Reads::of(self.assertions()).beyond_sections(authority))
    }

    /// What one of its assertions lists.
    pub fn listing_inputs(&self, assertion: &Assertion) -> Inputs {
        let listings = assertion.listings.iter();
        self.where_selected(Inputs::union(listings.map(|(own, _)| listed::inputs(own))))
    }

    fn where_selected(&self, inputs: Inputs) -> Inputs {
        let Ok(selector) = self.selector.clone() else {
            return Inputs::default();
        };
        inputs.when(move |snapshot, name| {
            snapshot
                .namespace(name)
                .is_some_and(|found| selects(&selector, found))
        })
    }

    /// Each field that does not compile or is ill-typed, with the position and the cause.
    pub fn errors(&self) -> Vec<String> {
        let mut errors = Vec::new();
        if let Err(error) = &self.selector {
            errors.push(format!("spec.namespaceSelector: {error}"));
        }
        for (index, (_, compiled)) in self.program().variables.iter().enumerate() {
            if let Err(error) = compiled {
                errors.push(format!("spec.variables[{index}].expression:{error}"));
            }
        }
        for (index, assertion) in self.assertions().iter().enumerate() {
            if let Err(error) = &assertion.expression {
                errors.push(format!("spec.assertions[{index}].expression:{error}"));
            }
        }
        errors.extend_from_slice(&self.program().mistakes);
        for (index, field, why) in exemption::mistakes(&self.spec) {
            errors.push(format!("spec.exemptions[{index}].{field}: {why}"));
        }
        errors
    }
}

fn selects(selector: &Selector, namespace: &Namespace) -> bool {
    !namespace.terminating && selector.matches(&namespace.labels)
}

impl NamesResources for Guardrail {
    fn is_redefined(&self, _: &Redefined, _: &Catalog) -> bool {
        let built_in = Catalog::built_in();
        self.listings().any(|listing| match listing {
            Listing::Holders(actions) => {
                actions.iter().any(|own| !built_in.knows_all_of(&own.group))
            }
            Listing::ClusterAdmins | Listing::Callers(_) => false,
        })
    }
}

impl PartialEq for Guardrail {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || (self.name == other.name && self.spec == other.spec)
    }
}

impl Read for Guardrail {
    fn read(key: &Key, object: &Value) -> Result<Self> {
        let spec: GuardrailSpec = field(object, "spec")?;
        let selector = Selector::try_from(spec.namespace_selector.clone().unwrap_or_default());
        Ok(Self {
            name: key.name.clone(),
            selector: selector.map(Arc::new).map_err(|error| error.to_string()),
            program: OnceLock::new(),
            spec,
        })
    }
}
