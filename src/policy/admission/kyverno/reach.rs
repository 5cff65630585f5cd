//! The namespaces that a `kyverno.io` PolicyException can touch, so that no other need look at it.

use crate::{
    base::{Requirement, requirements},
    model::{
        core::NAME_LABEL,
        kyverno::{Exception, Exempted, Filter, glob, is_glob},
    },
    snapshot::Reach,
};

impl Reach for Exception {
    fn reach(&self) -> Vec<Vec<Requirement<'_>>> {
        let block = &self.r#match;
        // A Policy applies only in its own namespace, whatever the match says.
        let homes = self.exceptions.iter().map(Exempted::namespace);
        if let Some(homes) = homes.collect() {
            vec![vec![(NAME_LABEL, homes)]]
        } else if !block.any.is_empty() {
            block.any.iter().map(of_filter).collect()
        } else if !block.all.is_empty() {
            vec![block.all.iter().flat_map(of_filter).collect()]
        } else {
            vec![of_filter(&block.flat)]
        }
    }
}

fn of_filter(filter: &Filter) -> Vec<Requirement<'_>> {
    let mut required = Vec::new();
    let names = &filter.resources.namespaces;
    if !names.is_empty() {
        required.push((NAME_LABEL, names.iter().map(|name| name.as_str()).collect()));
    }
    let kinds = &filter.resources.kinds;
    let takes_namespaces = kinds.is_empty() || kinds.iter().any(|own| glob(&own.kind, "Namespace"));
    // The selector is not read for a write to the Namespace itself.
    if let Some(selector) = &filter.resources.namespace_selector
        && !takes_namespaces
    {
        required.extend(requirements(&selector.globs));
        required.extend(
            selector
                .expressions
                .iter()
                .flat_map(|own| own.requirements()),
        );
    }
    required.retain(|(key, values)| !is_glob(key) && !values.iter().any(|value| is_glob(value)));
    required
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use crate::{
        policy::admission::kyverno::{EXCEPTIONS, matching::Requests},
        testing::random,
    };

    #[test]
    fn an_exception_takes_nothing_where_it_does_not_reach() {
        let mut random = Rng::with_seed(14);
        let mut spared = 0;
        for _ in 0..40 {
            let snapshot =
                random::filled(random::empty(&mut random), &random::objects(&mut random));
            for namespace in snapshot.namespaces() {
                let reaching = snapshot.reaching(&EXCEPTIONS, &namespace.labels);
                let requests = Requests {
                    kind: &"Pod".into(),
                    namespace,
                    catalog: &snapshot.catalog,
                    only: None,
                };
                for (key, exception) in snapshot.all(&EXCEPTIONS) {
                    let home = exception.exceptions[0].policy().namespace;
                    let takes = (home.is_empty() || home == namespace.name)
                        && !requests.exempted_by(exception).is_none();
                    let reaches = reaching.contains(&(key, exception));
                    assert!(reaches || !takes, "{exception:?} in {namespace:?}");
                    spared += usize::from(!reaches);
                }
            }
        }
        assert!(spared > 100, "{spared}");
    }
}
