//! Reconciles one Guardrail, from the results that the namespaces have reported.

use std::time::{Duration, Instant};

use anyhow::Result;
use kube::runtime::events::EventType;

use super::{Controller, Priority};
use crate::{
    base::Key,
    crd::guardrail::{SATISFIED, Stored},
    guardrail::status,
    snapshot::Kind,
};

impl Controller {
    pub(super) async fn reconcile_guardrail(&self, key: &Key) -> Result<()> {
        let snapshot = self.view().synced(Kind::WATCHED).await;
        let Some(Stored { published, compiled }) = snapshot.get(Kind::Guardrail, key) else { return Ok(()) };
        let mut status = {
            let state = self.shared.state.lock();
            let results = snapshot.namespaces().filter(|namespace| compiled.selects(namespace)).map(|namespace| {
                let (_, results) =
                    state.reports.get(&namespace.name)?.guardrails.iter().find(|(it, _)| it == compiled)?;
                Some((&namespace.name, results.as_slice()))
            });
            let Some(results) = results.collect::<Option<Vec<_>>>() else {
                // A namespace that has yet to report may be deleted before it does.
                self.queue(Kind::Guardrail).add_at(
                    key.clone(),
                    Priority::Routine,
                    Instant::now() + Duration::from_secs(1),
                );
                return Ok(());
            };
            let gaps = [snapshot.unlisted(&[Kind::Namespace]), snapshot.unlisted(Kind::RBAC)].concat();
            status::status(compiled, &gaps, results.into_iter())
        };
        let written = self.shared.writer.write_status(Kind::Guardrail, key, published, &mut status).await?;
        let before = published.condition(SATISFIED).map_or("True", |condition| &condition.status);
        if let Some(now) = status.conditions.iter().find(|it| written && it.type_ == SATISFIED && it.status != before) {
            let (kind, reason) = match now.status.as_str() {
                "True" => (EventType::Normal, "Satisfied"),
                "False" => (EventType::Warning, "Violated"),
                _ => (EventType::Warning, "EvaluationError"),
            };
            self.events.send(Priority::Urgent, Kind::Guardrail, key, published, kind, reason, &now.message);
        }
        Ok(())
    }
}
