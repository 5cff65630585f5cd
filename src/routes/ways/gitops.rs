//! The ways to have Flux or Argo CD apply anything as a service account.

use super::{Asset, Names, Needs, Ways, What};
use crate::{
    base::Key,
    policy::executor::derived::{
        self, PROJECTS,
        loans::{self, Loan},
    },
    rbac::{Objects, Power},
};

const BY_ARGO: &str = "have Argo CD sync as {}";
const BY_REPOSITORY: &str = "change what Flux syncs as {}";

impl Ways<'_, '_> {
    pub(super) fn by_flux(&mut self) {
        for objects in loans::flux_kinds(self.world.snapshot) {
            self.by_own(
                What::Writing(objects),
                "name any account there for Flux's sync",
            );
        }
    }

    pub(super) fn by_lenders(&mut self, account: &Key) {
        let snapshot = self.world.snapshot;
        for loan in self.world.lenders().loans(snapshot, account) {
            match loan {
                Loan::Flux(objects, namespace) => {
                    let what = What::Writing(objects);
                    let writing = match namespace {
                        Some(namespace) => what.at(&namespace),
                        None => what.anywhere(),
                    };
                    self.by(writing, "name no account, so that Flux syncs as {}");
                }
                Loan::Repository(Key { namespace, name }) => {
                    let right = |power: fn(Objects) -> Power, names| {
                        Asset::right(power(Objects::Repositories), names, &namespace)
                    };
                    let name = Names::One(name);
                    self.by(right(Power::Edit, name.clone()), BY_REPOSITORY);
                    let delete = What::Deleting(Objects::Repositories, name).at(&namespace);
                    let anew = [delete, right(Power::Create, Names::All)];
                    self.add(Needs::Both(anew), BY_REPOSITORY);
                }
                Loan::Project(project) => self.by_project(&project),
                Loan::Application(home) => {
                    self.by(What::Writing(Objects::Applications).at(&home), BY_ARGO);
                    for (project, _) in snapshot.within(&PROJECTS, &home) {
                        self.by_project(project);
                    }
                }
                Loan::NewProject(home) => {
                    let both = [Objects::Projects, Objects::Applications];
                    let both = both.map(|objects| What::Writing(objects).at(&home));
                    self.add(Needs::Both(both), BY_ARGO);
                }
            }
        }
    }

    fn by_project(&mut self, project: &Key) {
        let application = || What::Application(project.clone());
        self.by(application().at(&project.namespace), BY_ARGO);
        match derived::application_namespaces(self.world.snapshot, project) {
            Some(namespaces) => {
                for namespace in namespaces {
                    self.by(application().at(&namespace), BY_ARGO);
                }
            }
            None => self.by(application().anywhere(), BY_ARGO),
        }
    }

    pub(super) fn application(&mut self, project: &Key) {
        if derived::takes_applications_from(self.world.snapshot, project, self.namespace) {
            self.by_own(What::Writing(Objects::Applications), "");
        }
    }
}
