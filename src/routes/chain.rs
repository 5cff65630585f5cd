//! A route as people read it: one step for each right that is used.

use std::{fmt, sync::Arc};

use super::{
    Goal,
    asset::{Asset, Names, What},
    found::{Edge, Found},
    search::rule_for,
};
use crate::{
    base::{Key, Name, text::join},
    rbac::{Action, Binding, Objects, Power, Role, Rule, Subject, allows_some, role_title},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// Who takes it, as the binding names them.
    pub subject: Subject,
    /// `None` if the step before has made the binding, or for `system:masters`, which needs none.
    pub binding: Option<Arc<Binding>>,
    pub role: Option<Key>,
    /// `None` if only having the role counts.
    pub right: Option<Right>,
    /// What is done with it.
    pub deeds: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Right {
    /// `None` for the goal's own.
    pub power: Option<Power>,

    pub action: Action,
    pub rule: Rule,
    /// Empty if the rule is for all objects.
    pub names: Vec<Name>,
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut action = self.action.clone().name(&join(&self.names, ","));
        match self.power {
            Some(Power::Everything) => {
                (action.verb, action.resource) = ("do".into(), "anything".into())
            }
            Some(_) => {}
            None => return action.fmt(f),
        }
        // No two of the resources of powers have one name.
        action.group = Name::default();
        action.fmt(f)
    }
}

impl Step {
    /// Whether it is the other, with perhaps more done at its end.
    fn extends(&self, other: &Self) -> bool {
        (&self.subject, &self.binding) == (&other.subject, &other.binding)
            && (&self.role, &self.right) == (&other.role, &other.right)
            && self.deeds.starts_with(&other.deeds)
    }

    /// Such as `create pods in shop`.
    pub fn does(&self) -> String {
        match (&self.right, &self.role) {
            (Some(right), _) => right.to_string(),
            (None, Some(role)) => format!("use {}", role_title(role)),
            (None, None) => "do anything".into(),
        }
    }

    /// Whether it uses the right that is wanted, or every right.
    pub fn is_the_goal(&self) -> bool {
        let power = self.right.as_ref().and_then(|right| right.power);
        self.deeds.is_empty() && matches!(power, None | Some(Power::Everything))
    }

    /// Whether its subject can take it in every cluster.
    pub(super) fn is_built_in(&self) -> bool {
        match (&self.binding, &self.right) {
            (Some(binding), Some(right)) => {
                binding.gives_by_default(&self.subject, &right.rule, &right.action)
            }
            (Some(binding), None) => binding.is_built_in_for(&self.subject),
            (None, _) => true,
        }
    }

    /// Such as `start a pod, then mount any Secret in it`.
    pub fn then(&self) -> String {
        join(&self.deeds, ", then ")
    }
}

impl Goal {
    /// Whether the route leads to only some of the objects that are asked about.
    pub fn is_only_partly_met_by(&self, route: &[Step]) -> bool {
        use Power::{Delete, PatchSecrets, ReadSecrets};
        let is_of_all = self
            .actions()
            .first()
            .is_some_and(|own| own.name.is_empty());
        let last = route.last().and_then(|step| step.right.as_ref());
        is_of_all
            && last.is_some_and(|right| {
                let is_to_objects = matches!(
                    right.power,
                    None | Some(ReadSecrets | PatchSecrets | Delete(Objects::Secrets))
                );
                is_to_objects && !right.names.is_empty()
            })
    }
}

/// Such as `User u can create pods in shop (RoleBinding shop/b), and so start a pod`.
pub fn sentence(subject: &Subject, route: &[Step]) -> String {
    let mut sentence = String::new();
    let mut actor: Option<&Subject> = None;
    for step in route {
        sentence += &match actor {
            None if step.subject == *subject => format!("{subject} can "),
            None => format!("{subject}, as {}, can ", step.subject),
            Some(last) if *last == step.subject => " and ".into(),
            Some(_) => format!("; {} can ", step.subject),
        };
        actor = Some(&step.subject);
        sentence += &step.does();
        sentence.extend(step.binding.iter().map(|binding| format!(" ({binding})")));
        if !step.deeds.is_empty() {
            sentence += &format!(", and so {}", step.then());
        }
    }
    sentence
}

/// Builds the steps of a route from its facts.
pub struct Chain<'a> {
    goal: &'a Goal,
    pub steps: Vec<Step>,
    /// Who takes the next step, unless a binding says so.
    actor: Option<Subject>,
}

impl<'a> Chain<'a> {
    pub fn new(goal: &'a Goal) -> Self {
        Self {
            goal,
            steps: Vec::new(),
            actor: None,
        }
    }

    pub fn of(goal: &'a Goal, found: &Found, fact: usize) -> Vec<Step> {
        let mut chain = Self::new(goal);
        chain.follow(found, fact);
        chain.steps
    }

    /// Adds the steps from a fact to what its quest is for.
    pub fn follow(&mut self, found: &Found, mut id: usize) {
        let mut is_bound = false;
        while let Some((next, edge)) = &found.facts[id].next {
            let [from, to] = [id, *next].map(|own| &found.facts[own].asset);
            if let What::Subject(subject, _) = &from.what {
                self.actor = Some(Subject::clone(subject));
            }
            match edge {
                Edge::Bound(binding) => self.begin(Some(binding.clone()), Some(&binding.role)),
                Edge::Rule(role) => {
                    if !is_bound {
                        self.begin(None, Some(&role.key));
                    }
                    self.use_right(role, to);
                }
                Edge::Way(_)
                    if matches!(from.what, What::Subject(..)) && to.what == What::Admin =>
                {
                    self.begin(None, None);
                }
                Edge::Way(deed) => self.add_deed(deed, to),
                Edge::Followed(part) => self.follow(found, *part),
                Edge::Pair(parts, deed) => {
                    let (actor, first) = (self.actor.clone(), self.steps.len());
                    for part in parts {
                        self.follow(found, *part);
                    }
                    // Both parts may start the same way.
                    for step in self.steps.split_off(first) {
                        match &mut self.steps[first..] {
                            [.., last] if step.extends(last) => *last = step,
                            told if told.contains(&step) => {}
                            _ => self.steps.push(step),
                        }
                    }
                    self.actor = actor.or(self.actor.take());
                    self.add_deed(deed, to);
                }
            }
            is_bound = matches!(edge, Edge::Bound(_));
            id = *next;
        }
    }

    fn begin(&mut self, binding: Option<Arc<Binding>>, role: Option<&Key>) {
        self.steps.extend(self.actor.clone().map(|subject| Step {
            subject,
            binding,
            role: role.cloned(),
            right: None,
            deeds: Vec::new(),
        }));
    }

    fn use_right(&mut self, role: &Role, right: &Asset) {
        let (What::Right(power, names), Some(step)) = (&right.what, self.steps.last_mut()) else {
            return;
        };
        let actions = power.map_or(self.goal.actions(), |own| own.actions());
        step.right = rule_for(role, *power, names, self.goal).and_then(|rule| {
            let action = actions.iter().find(|action| allows_some(rule, action))?;
            Some(Right {
                power: *power,
                action: action.clone().namespace(right.namespace()),
                rule: rule.clone(),
                names: match names {
                    Names::One(name) if !rule.resource_names.is_empty() => vec![name.clone()],
                    _ => rule.resource_names.to_vec(),
                },
            })
        });
    }

    fn add_deed(&mut self, deed: &str, to: &Asset) {
        let target = match &to.what {
            What::Subject(subject, _) => subject.to_string(),
            What::Role(role, _) => role_title(role),
            _ => "a service account there".into(),
        };
        if let Some(step) = self.steps.last_mut().filter(|_| !deed.is_empty()) {
            step.deeds.push(deed.replace("{}", &target));
        }
    }
}
