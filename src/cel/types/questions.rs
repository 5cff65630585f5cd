//! Follows an `authorizer` call as it is built. An authorizer says no to a question that makes no
//! sense, so `!allowed()` of one holds for ever.

use ::cel::IdedExpr;

use super::{Type, check::Checker};
use crate::{
    base::{
        Name,
        text::{did_you_mean, nearest},
    },
    catalog::{Catalog, Resource, is_unserved},
    finding::Rule,
    rbac::{VERBS, qualified},
};

const HTTP_VERBS: [&str; 8] = [
    "*", "get", "head", "post", "put", "patch", "delete", "options",
];

/// As far as it is written in literals.
#[derive(Clone, Default)]
pub struct Question {
    group: Option<Name>,
    /// Each that it may be about, if all are known.
    resources: Vec<Resource>,
    has_namespace: bool,
}

impl<'a> Checker<'_, 'a> {
    /// The type of the result, if that carries the question on.
    pub(super) fn follow_question(
        &mut self,
        name: &str,
        types: &[Type<'a>],
        at: &IdedExpr,
    ) -> Option<Type<'a>> {
        let ([receiver, argument], false) = (types, self.is_strict()) else {
            return None;
        };
        let literals = argument.literals();
        let mut question = match receiver {
            Type::Asking(_, question) => Question::clone(question),
            _ => Question::default(),
        };
        match (receiver.name(), name) {
            ("Authorizer", ".group") => {
                question.group = if let [only] = literals {
                    Some(only.clone())
                } else {
                    None
                };
                return Some(Type::Asking("GroupCheck", question.into()));
            }
            ("GroupCheck", ".resource") => {
                let group = question.group.clone()?;
                let found: Vec<_> = literals
                    .iter()
                    .map(|own| self.check_resource(&group, own, at))
                    .collect();
                question.resources = found.into_iter().collect::<Option<_>>().unwrap_or_default();
            }
            ("ResourceCheck", ".subresource") => {
                for (resource, literal) in question
                    .resources
                    .iter()
                    .flat_map(|own| literals.iter().map(move |literal| (own, literal)))
                {
                    self.check_subresource(resource, literal, literal, at);
                }
            }
            ("ResourceCheck", ".namespace") => question.has_namespace = true,
            ("ResourceCheck" | "PathCheck", ".check") => {
                self.check_verbs(receiver, &question, literals, at);
                self.check_namespace(&question, at);
                return None;
            }
            ("ResourceCheck", ".name" | ".fieldSelector" | ".labelSelector") => {}
            _ => return None,
        }
        Some(Type::Asking("ResourceCheck", question.into()))
    }

    fn check_resource(&mut self, group: &str, written: &str, at: &IdedExpr) -> Option<Resource> {
        let catalog = self.environment.catalog;
        let (plural, subresource) = written.split_once('/').unwrap_or((written, ""));
        if let Some(resource) = catalog.by_plural(group, plural) {
            self.check_subresource(resource, subresource, written, at);
            return Some(resource.clone());
        }
        if group == "*" || plural == "*" || is_unserved(group, plural) {
            return None;
        }
        // RBAC also guards what is not served, so only a near miss of Kubernetes' own is sure to be one.
        let built_in = Catalog::built_in();
        let meant = built_in
            .meant_by(plural)
            .filter(|own| built_in.knows_all_of(group) || nearest(group, [&*own.group]).is_some());
        let cure = match meant {
            Some(own) if own.group == group => format!("; did you mean {}?", own.plural),
            Some(own) => format!(
                "; did you mean {}, in the group {:?}?",
                own.plural, own.group
            ),
            None if catalog.knows_all_of(group) => String::new(),
            None => return None,
        };
        let message = format!("there is no resource {:?}{cure}", qualified(plural, group));
        self.flag(
            Rule::CelQuestion,
            meant.is_some(),
            self.offset_of_literal(written, at),
            message,
        );
        None
    }

    /// Some that are authorized, such as `nodes/metrics`, are not served.
    fn check_subresource(&mut self, resource: &Resource, name: &str, written: &str, at: &IdedExpr) {
        let served = resource.subresources.iter().map(Name::as_str);
        if let Some(meant) = nearest(name, served).filter(|own| *own != name && name.len() > 2) {
            let message = format!(
                "{} has no subresource {name}; did you mean {meant}?",
                resource.plural
            );
            self.flag(
                Rule::CelQuestion,
                true,
                self.offset_of_literal(written, at),
                message,
            );
        }
    }

    /// A policy or an operator may give a verb of its own a meaning, but hardly on Kubernetes' kinds.
    fn check_verbs(
        &mut self,
        receiver: &Type<'a>,
        question: &Question,
        verbs: &[Name],
        at: &IdedExpr,
    ) {
        let is_path = receiver.name() == "PathCheck";
        let known: &[&str] = if is_path { &HTTP_VERBS } else { &VERBS };
        let built_in = Catalog::built_in();
        let is_built_in = question
            .resources
            .iter()
            .any(|own| built_in.by_plural(&own.group, &own.plural).is_some());
        for verb in verbs
            .iter()
            .filter(|own| !known.contains(&own.as_str()) && !own.starts_with("impersonate"))
        {
            let guess = did_you_mean(verb, known.iter().copied().filter(|own| *own != "*"));
            let is_certain = is_path || is_built_in || !guess.is_empty();
            let cure = if guess.is_empty() {
                "; RBAC's are get, list, watch, create, update, patch and delete".into()
            } else {
                guess
            };
            let message = format!("{verb:?} is not a verb that Kubernetes uses{cure}");
            self.flag(
                Rule::CelQuestion,
                is_certain,
                self.offset_of_literal(verb, at),
                message,
            );
        }
    }

    fn check_namespace(&mut self, question: &Question, at: &IdedExpr) {
        if let Some(resource) = question
            .resources
            .iter()
            .find(|own| own.namespaced && !question.has_namespace)
        {
            let message = format!(
                "with no namespace(), this asks about {} in all namespaces at once",
                resource.plural
            );
            self.flag(
                Rule::CelCheckUnplaced,
                false,
                self.offset_of("check", at),
                message,
            );
        }
    }
}
