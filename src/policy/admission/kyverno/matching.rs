//! How many of a namespace's requests of one kind a `match` or `exclude` block selects.

use crate::{
    base::{Labels, Name},
    catalog::Catalog,
    model::{
        core::Namespace,
        kyverno::{Exception, Filter, GlobSelector, KindPattern, Match, Resources, glob},
    },
    policy::admission::{Coverage, Request, request::labels},
};

/// Kyverno matches an exception with code of its own, which reads no `operations`, and for a
/// Namespace no `namespaceSelector`.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Rule,
    Exception,
}

/// The requests of one kind in one namespace.
#[derive(Clone, Copy)]
pub struct Requests<'a> {
    pub kind: &'a KindPattern,
    pub namespace: &'a Namespace,
    pub catalog: &'a Catalog,
    /// The one request that is asked about, if it is only one.
    pub only: Option<&'a Request<'a>>,
}

impl Requests<'_> {
    pub fn selected_by(&self, block: &Match) -> Coverage {
        self.selected_by_block(block, Owner::Rule)
    }

    pub fn exempted_by(&self, exception: &Exception) -> Coverage {
        let is_conditional = exception.conditions.0 || exception.pod_security.0;
        self.selected_by_block(&exception.r#match, Owner::Exception)
            .and(Coverage::all_or_some(!is_conditional))
    }

    fn selected_by_block(&self, block: &Match, owner: Owner) -> Coverage {
        let by_filter = |filter: &Filter| self.selected_by_filter(filter, owner);
        let by_any = block.any.iter().map(by_filter).reduce(Coverage::or);
        let by_lists = by_any.or_else(|| block.all.iter().map(by_filter).reduce(Coverage::and));
        by_lists.unwrap_or_else(|| by_filter(&block.flat))
    }

    fn selected_by_filter(&self, filter: &Filter, owner: Owner) -> Coverage {
        if *filter == Filter::default() {
            return Coverage::None("its match is empty".into());
        }
        let resources = &filter.resources;
        let in_namespace =
            resources.namespaces.is_empty() || is_among(self.namespace, &resources.namespaces);
        let by_object = match self.kind.kind.as_str() {
            "Namespace" => self.of_the_namespace_itself(resources, owner),
            _ => self.of_objects_in_it(resources),
        };
        let by_requester = filter.subjects.0 || filter.roles.0 || filter.cluster_roles.0;
        self.by_kinds(&resources.kinds)
            .and(Coverage::only_if(
                in_namespace,
                "its namespaces leave this one out",
            ))
            .and(by_object)
            .and(Coverage::partly_if(
                resources.annotations.0,
                "it selects objects by annotation",
            ))
            .and(self.by_operations(resources, owner))
            .and(Coverage::partly_if(by_requester, "it selects by requester"))
    }

    fn by_operations(&self, resources: &Resources, owner: Owner) -> Coverage {
        match self.only {
            _ if owner == Owner::Exception || !resources.narrows_operations() => Coverage::Full,
            Some(request) => Coverage::all_or_nothing(
                resources
                    .operations
                    .iter()
                    .any(|own| own == request.operation()),
            ),
            None => Coverage::Partial("it selects by operation".into()),
        }
    }

    fn by_kinds(&self, kinds: &[KindPattern]) -> Coverage {
        let takes_all = |listed: &KindPattern| {
            listed.covers(self.kind) && self.kind.stays_in(listed, self.catalog)
        };
        if kinds.is_empty() || kinds.iter().any(takes_all) {
            Coverage::Full
        } else if kinds.iter().any(|listed| self.kind.covers(listed)) {
            Coverage::Partial("it covers some kinds only".into())
        } else {
            Coverage::None("its match selects no kind here".into())
        }
    }

    fn of_the_namespace_itself(&self, resources: &Resources, owner: Owner) -> Coverage {
        let names = names(resources);
        let is_named = names.is_empty() || is_among(self.namespace, &names);
        let is_selected = selector_matches(resources.selector.as_ref(), &self.namespace.labels);
        Coverage::only_if(
            owner == Owner::Exception || resources.namespace_selector.is_none(),
            "a namespaceSelector never matches a Namespace itself",
        )
        .and(Coverage::only_if(
            is_named,
            "its names leave this namespace out",
        ))
        .and(Coverage::only_if(
            is_selected,
            "its selector does not match this namespace",
        ))
    }

    fn of_objects_in_it(&self, resources: &Resources) -> Coverage {
        let names = names(resources);
        let by_name = !names.is_empty() && names.iter().all(|name| name != "*");
        let is_selected = selector_matches(
            resources.namespace_selector.as_ref(),
            &self.namespace.labels,
        );
        let by_namespace = Coverage::only_if(is_selected, "its namespaceSelector does not match");
        if let Some(request) = self.only {
            let is_named = !by_name || names.iter().any(|name| glob(name, &request.key.name));
            let is_labelled =
                selector_matches(resources.selector.as_ref(), &labels(request.object));
            // A generated name is only a sample.
            let may_be_named = by_name && request.object["metadata"]["generateName"].is_string();
            let by_name = if may_be_named {
                Coverage::SOME
            } else {
                Coverage::all_or_nothing(is_named)
            };
            return by_namespace
                .and(by_name)
                .and(Coverage::all_or_nothing(is_labelled));
        }
        by_namespace
            .and(Coverage::partly_if(by_name, "it selects objects by name"))
            .and(Coverage::partly_if(
                resources.selector.is_some(),
                "it selects objects by label",
            ))
    }
}

fn names(resources: &Resources) -> Vec<Name> {
    resources
        .names
        .iter()
        .chain(&resources.name)
        .filter(|name| !name.is_empty())
        .cloned()
        .collect()
}

pub fn is_among(namespace: &Namespace, patterns: &[Name]) -> bool {
    patterns
        .iter()
        .any(|pattern| glob(pattern, &namespace.name))
}

/// An absent selector matches everything.
pub fn selector_matches(selector: Option<&GlobSelector>, labels: &Labels) -> bool {
    let Some(GlobSelector { globs, expressions }) = selector else {
        return true;
    };
    let carries_all = globs.iter().all(|(key_pattern, value_pattern)| {
        labels
            .iter()
            .any(|(key, value)| glob(key_pattern, key) && glob(value_pattern, value))
    });
    carries_all
        && expressions
            .as_ref()
            .is_some_and(|expressions| expressions.matches(labels))
}
