//! The pods that `explain` is asked about.

use anyhow::{Context as _, Result, ensure};

use crate::{
    base::{Key, Labels, Name, selects, text::join},
    effective::Facts,
    model::workload::Workload,
    policy::{
        mesh::{Member, Roll},
        workloads::{Pod, SERVICES},
    },
};

#[derive(Default)]
pub struct Subject {
    pub pods: Pods,
    /// The port whose mode is the answer. Of a Service, it is the Service's own.
    pub port: Option<u16>,
}

#[derive(Default)]
pub enum Pods {
    #[default]
    All,
    Labelled(Labels),
    Of {
        kind: Name,
        name: Name,
        spec: Workload,
    },
    /// Those that a Service selects.
    Behind(Name),
}

/// One kind of pod, and what is asked about it.
pub struct Asked<'a> {
    pub labels: Labels,
    /// `None` if only labels were given.
    pub member: Option<Member<'a>>,
    /// The ports that the chain shows. With none, it shows those that the workload's policy names.
    pub ports: Vec<u16>,
    pub port: Option<u16>,
}

impl Subject {
    /// Empty for the whole namespace.
    pub fn resolve<'a>(&'a self, facts: &Facts<'a>) -> Result<Vec<Asked<'a>>> {
        let labelled = |labels: Labels| Asked {
            labels,
            member: None,
            ports: Vec::from_iter(self.port),
            port: self.port,
        };
        Ok(match &self.pods {
            Pods::All => Vec::from_iter(self.port.map(|_| labelled(Labels::new()))),
            Pods::Labelled(labels) => vec![labelled(labels.clone())],
            Pods::Of { kind, name, spec } => {
                let pod = Pod::new(kind, name, facts.namespace, spec);
                let member = Roll::new(facts.context.snapshot, facts.namespace).member(pod);
                let declared = spec.ports.iter().map(|own| own.port.number);
                vec![Asked::new(member, declared.collect(), self.port)]
            }
            Pods::Behind(name) => self.behind(facts, name)?,
        })
    }

    fn behind<'a>(&self, facts: &Facts<'a>, name: &Name) -> Result<Vec<Asked<'a>>> {
        let key = Key::new(facts.namespace.name.clone(), name.clone());
        let service = facts.context.snapshot.get(&SERVICES, &key);
        let service = service.with_context(|| format!("there is no Service {key}"))?;
        ensure!(
            !service.selector.is_empty(),
            "Service {key} has no selector, so its pods cannot be told"
        );
        let mut ports = Vec::from_iter(&service.ports);
        if let Some(number) = self.port {
            ports.retain(|own| own.port == number);
            let all = join(service.ports.iter().map(|own| own.port), ", ");
            ensure!(
                !ports.is_empty(),
                "Service {key} has no port {number}, only {all}"
            );
        }
        let members = facts.members().iter();
        let backends = members.filter(|own| selects(&service.selector, &own.pod.labels));
        let asked = backends.map(|member| {
            let targets = ports.iter().filter_map(|own| own.target(&member.pod.ports));
            let targets: Vec<u16> = targets.map(|target| target.number).collect();
            let port = self.port.and(targets.first().copied());
            Asked::new(member.clone(), targets, port)
        });
        let asked: Vec<_> = asked.collect();
        ensure!(
            !asked.is_empty(),
            "Service {key} selects no workload; to ask about its pods, give their labels with -l"
        );
        Ok(asked)
    }
}

impl<'a> Asked<'a> {
    fn new(member: Member<'a>, mut ports: Vec<u16>, port: Option<u16>) -> Self {
        ports.sort_unstable();
        ports.dedup();
        Self {
            labels: member.pod.labels.clone(),
            member: Some(member),
            ports: port.map_or(ports, |port| vec![port]),
            port,
        }
    }
}
