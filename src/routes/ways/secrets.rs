//! The ways to the data of Secrets.

use super::{Names, ONLY_SOME, Ways, What};
use crate::rbac::{Objects, Power};

impl Ways<'_, '_> {
    pub(super) fn secrets(&mut self, names: &Names) {
        self.by_own(What::Replies(names.clone()), "");
        self.by_own(What::Pod, "mount any Secret in it");
        self.by_own(What::Entering(None), "read the Secrets that the pod has");
        self.by_way_of_nodes("read the Secrets of a node's pods");
        for webhooks in [Objects::ValidatingWebhooks, Objects::MutatingWebhooks] {
            let writing = What::Writing(webhooks).cluster_wide();
            self.by(
                writing,
                "have each Secret sent to a webhook as it is written",
            );
        }
        if *names == Names::All {
            self.by_own(What::Replies(Names::Some), "");
            self.as_detour(ONLY_SOME);
        }
    }

    pub(super) fn replies(&mut self, names: &Names) {
        let in_reply = "read the Secret in the reply";
        self.by_power(Power::ReadSecrets, names.clone(), "read the data");
        self.by_power(Power::PatchSecrets, names.clone(), in_reply);
        self.by_power(Power::Delete(Objects::Secrets), names.clone(), in_reply);
        self.by_power(Power::DeleteAll(Objects::Secrets), Names::All, in_reply);
    }
}
