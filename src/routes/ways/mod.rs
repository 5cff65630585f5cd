//! How each asset is obtained from others. All that is known of rights that give other rights is in
//! this folder.
//!
//! <https://kubernetes.io/docs/concepts/security/rbac-good-practices/#privilege-escalation-risks>

mod gitops;
mod halves;
mod identities;
mod pods;
mod roles;
mod secrets;

pub use self::halves::are_only_halves;
use super::{
    Goal,
    asset::{Asset, Names, Needs, Way, What},
    world::World,
};
use crate::{
    base::{Key, Name},
    rbac::{Objects, Power},
};

/// A right to only some objects must never hide a longer route to all of them.
const ONLY_SOME: u32 = 1 << 20;

/// Gathers the ways to one asset.
struct Ways<'w, 'a> {
    world: &'w mut World<'a>,
    namespace: &'w str,
    found: Vec<Way>,
}

/// But for the roles that hold a right, and the subjects that are bound to a role.
pub fn to(world: &mut World<'_>, asset: &Asset) -> Vec<Way> {
    let mut ways = Ways {
        world,
        namespace: asset.namespace(),
        found: Vec::new(),
    };
    match &asset.what {
        What::Goal => ways.goal(),
        What::Right(..) => ways.right(&asset.what),
        What::Role(role, _) => ways.role(role),
        What::Subject(subject, login) => ways.subject(subject, *login),
        What::SomeAccount(login) => ways.account(&Key::new(asset.namespace(), ""), *login),
        What::Asker => {}
        What::Admin => ways.admin(),
        What::Accounts => ways.accounts(),
        What::TokenSecret(name) => ways.token_secret(name),
        What::Replies(names) => ways.replies(names),
        What::Creating(objects, names) => ways.creating(*objects, names),
        What::Deleting(objects, names) => ways.deleting(*objects, names),
        What::Writing(objects) => ways.writing(*objects),
        What::Rewriting(role) => ways.rewriting(role),
        What::Forging(kind) => ways.forging(*kind),
        What::Joining(role) => ways.joining(role),
        What::Pod => ways.pod(),
        What::Entering(workload) => ways.entering(workload.as_ref()),
        What::Breakout => ways.breakout(),
        What::Node => ways.node(),
        What::Kubelet => ways.kubelet(),
        What::Approving(signer) => ways.approving(signer),
        What::Certificate => ways.certificate(),
        What::Impersonating => ways.impersonating(),
        What::Application(project) => ways.application(project),
    }
    ways.found
}

impl Ways<'_, '_> {
    fn add(&mut self, needs: Needs, deed: &'static str) {
        self.found.push(Way {
            needs,
            deed,
            detour: 0,
        });
    }

    fn by(&mut self, asset: Asset, deed: &'static str) {
        self.add(Needs::One(asset), deed);
    }

    /// By something in the same namespace.
    fn by_own(&mut self, what: What, deed: &'static str) {
        self.by(what.at(self.namespace), deed);
    }

    fn by_power(&mut self, power: Power, names: Names, deed: &'static str) {
        self.by(self.power(power, names), deed);
    }

    fn power(&self, power: Power, names: Names) -> Asset {
        Asset::right(power, names, self.namespace)
    }

    /// Where no rule names the object, only a right to all will do. Such objects then share a search.
    fn plainest(&mut self, power: Power, name: &Name) -> Names {
        if self.world.is_named(power, self.namespace, name) {
            Names::One(name.clone())
        } else {
            Names::All
        }
    }

    fn power_over(&mut self, power: Power, name: &Name) -> Asset {
        let names = self.plainest(power, name);
        self.power(power, names)
    }

    /// Has the last way tried only after shorter ones.
    fn as_detour(&mut self, detour: u32) {
        if let Some(last) = self.found.last_mut() {
            last.detour = detour;
        }
    }

    fn goal(&mut self) {
        let goal = self.world.goal;
        self.by(What::Admin.cluster_wide(), "");
        let Goal::Any(actions) = goal else { return };
        self.by_own(What::Admin, "");
        let name = actions.first().map(|action| &action.name);
        let names = name.map_or(Names::All, Names::of);
        self.by_own(What::Right(None, names.clone()), "");
        if goal.reads_secrets() {
            self.secrets(&names);
        }
        if goal.asks(&["create"], "pods") {
            self.by_own(What::Pod, "");
        }
        if goal.asks(&["create", "get"], "pods/exec") || goal.asks(&["get"], "pods/log") {
            self.by_way_of_nodes("use the kubelet of a pod there");
        }
        if goal.asks(&["create", "get"], "nodes/proxy") {
            self.by(What::Node.cluster_wide(), "");
        }
        if goal.asks(&["create"], "serviceaccounts/token")
            || goal.asks(&["impersonate"], "serviceaccounts")
        {
            self.by_own(What::Accounts, "");
        }
        if names == Names::All {
            self.by_own(What::Right(None, Names::Some), "");
            self.as_detour(ONLY_SOME);
        }
    }

    fn right(&mut self, right: &What) {
        if !self.namespace.is_empty() {
            self.by(right.clone().cluster_wide(), "");
        }
        self.by_own(What::Admin, "");
        // A rule for the right itself is the plainer reason.
        self.as_detour(1);
    }

    /// A POST has no name for `resourceNames` to match, but server-side apply has.
    fn creating(&mut self, objects: Objects, names: &Names) {
        let create = Power::Create(objects);
        let patch = match objects {
            Objects::Secrets => Power::PatchSecrets,
            _ => Power::Edit(objects),
        };
        self.by_power(create, Names::All, "");
        let named = match names {
            Names::All => return,
            Names::One(name) => [name.clone()].into(),
            Names::Some => self.world.names(create, self.namespace),
        };
        for name in named.into_iter().map(Names::One) {
            let rights = [create, patch].map(|power| self.power(power, name.clone()));
            self.add(Needs::Together(rights), "create it by server-side apply");
        }
    }

    fn deleting(&mut self, objects: Objects, names: &Names) {
        self.by_power(Power::Delete(objects), names.clone(), "");
        self.by_power(Power::DeleteAll(objects), Names::All, "");
    }

    fn writing(&mut self, objects: Objects) {
        self.by_power(Power::Create(objects), Names::All, "");
        self.by_power(Power::Edit(objects), Names::Some, "");
    }
}
