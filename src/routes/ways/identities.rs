//! The ways to be a service account, a user or a member of a group.

use super::{Asset, Names, Needs, Ways, What};
use crate::{
    base::{Key, Name},
    rbac::{Objects, Power, Subject, SubjectKind},
    routes::{SECRETS, asset::Login},
};

const ACT_AS: &str = "act as {}";

impl Ways<'_, '_> {
    pub(super) fn subject(&mut self, subject: &Subject, login: Login) {
        let may_impersonate = login == Login::AnyHow;
        let name = Names::of(&subject.name);
        match subject.kind {
            SubjectKind::ServiceAccount => {
                let key = Key::new(subject.namespace.clone(), subject.name.clone());
                self.account(&key, login);
            }
            SubjectKind::User if may_impersonate => {
                self.by_power(Power::ImpersonateUsers, name, ACT_AS);
            }
            SubjectKind::Group if may_impersonate => {
                let group = self.power(Power::ImpersonateGroups, name);
                let both = Needs::Together([group, What::Impersonating.anywhere()]);
                self.add(both, "act as a member of {}");
            }
            SubjectKind::User | SubjectKind::Group => {}
        }
        if subject.kind == SubjectKind::Group {
            if let Some(home) = subject.home() {
                self.by(What::SomeAccount(login).at(&home), "");
            } else if subject.name == "system:serviceaccounts" {
                self.by(What::SomeAccount(login).anywhere(), "");
            }
        }
        // The API server refuses a request for a certificate of this group.
        if *subject != Subject::group("system:masters") {
            self.by_own(What::Certificate, ACT_AS);
        }
    }

    /// With no name, any one of the namespace. It need not exist yet, since whoever makes it gives
    /// it the rights that wait for it.
    pub(super) fn account(&mut self, account: &Key, login: Login) {
        let Key { namespace, name } = account;
        let names = match Names::of(name) {
            Names::All => Names::Some,
            one => one,
        };
        let right = |power| Asset::right(power, names.clone(), namespace);
        self.by(right(Power::CreateTokens), "get a token of {}");
        if login == Login::AnyHow {
            self.by(right(Power::ImpersonateAccounts), ACT_AS);
        }
        self.by(What::Accounts.at(namespace), ACT_AS);

        let workloads = self.world.workloads(namespace);
        let own = match names {
            Names::One(_) => Vec::from_iter(workloads.by_account.get(name)),
            _ => Vec::from_iter(workloads.by_account.values()),
        };
        for workload in own.into_iter().flatten() {
            let deed = "take the token of {}, which a pod there runs as";
            self.by(What::Entering(Some(workload.clone())).at(namespace), deed);
            let deed = "take the token of {}";
            self.by(What::Kubelet.cluster_wide(), deed);
        }
        self.by_lenders(account);
    }

    pub(super) fn accounts(&mut self) {
        self.by_own(What::Pod, "");
        let create = What::Creating(Objects::Secrets, Names::Some);
        let both = [create, What::Replies(Names::All)].map(|what| what.at(self.namespace));
        self.add(Needs::Both(both), "have a token put in a new Secret");
        for power in [
            Power::ReadSecrets,
            Power::PatchSecrets,
            Power::Delete(Objects::Secrets),
        ] {
            for name in self.world.names(power, self.namespace) {
                let key = Key::new(self.namespace, name.clone());
                // One that may be deleted can be made anew.
                if power == Power::Delete(Objects::Secrets)
                    || !self.world.snapshot.contains(SECRETS.kind(), &key)
                {
                    self.by_own(What::TokenSecret(name), "");
                }
            }
        }
        self.by_flux();
    }

    pub(super) fn token_secret(&mut self, name: &Name) {
        let creatable = self.plainest(Power::Create(Objects::Secrets), name);
        let create = What::Creating(Objects::Secrets, creatable);
        let read = What::Replies(Names::One(name.clone()));
        let both = [create, read].map(|what| what.at(self.namespace));
        let deed = "have a token put in a Secret of that name, if there is none";
        self.add(Needs::Both(both), deed);
    }

    pub(super) fn impersonating(&mut self) {
        if self.namespace.is_empty() {
            self.by_power(Power::ImpersonateUsers, Names::Some, "");
        }
        self.by_power(Power::ImpersonateAccounts, Names::Some, "");
    }

    pub(super) fn certificate(&mut self) {
        self.by_certificate(
            "kubernetes.io/kube-apiserver-client",
            "get a client certificate",
        );
    }

    pub(super) fn by_certificate(&mut self, signer: &'static str, deed: &'static str) {
        let request = What::Creating(Objects::SigningRequests, Names::Some);
        let both = [What::Approving(signer), request].map(What::cluster_wide);
        self.add(Needs::Both(both), deed);
    }

    pub(super) fn approving(&mut self, signer: &str) {
        for name in [signer, "kubernetes.io/*"] {
            let approve = self.power(Power::Approve, Names::One(name.into()));
            let update = self.power(Power::UpdateApprovals, Names::Some);
            self.add(Needs::Together([approve, update]), "");
        }
    }
}
