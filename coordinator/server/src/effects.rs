//! Doing what the core asks for. Each repository has a lane for its landings, one for its posts and
//! one for its scans. A lane keeps its order, and waits for no other. Notifications have their own.

use std::collections::HashMap;
use std::mem::discriminant;
use std::sync::Arc;

use agb_core::{EffectId, Notification, ScanId};
use agb_model::{RepoId, TicketId};
use tokio::sync::mpsc;

use crate::scanner::Scanner;
use crate::{Fleet, landing, notifier, poster};

pub(crate) enum Errand {
    Landing(EffectId),
    Post(TicketId),
    Scan(ScanId),
}

pub(crate) enum Owed {
    Errand(RepoId, Errand),
    Notification(Notification),
}

/// These are bounded by the core, which hands each out once.
pub(crate) type Inlet = mpsc::UnboundedSender<Owed>;
pub(crate) type Queue = mpsc::UnboundedReceiver<Owed>;

pub(crate) async fn perform_all(fleet: Arc<Fleet>, mut queue: Queue) {
    let mut lanes = HashMap::new();
    while let Some(Some(owed)) = fleet.stopping.run_until_cancelled(queue.recv()).await {
        let (repo, errand) = match owed {
            Owed::Errand(repo, errand) => (repo, errand),
            Owed::Notification(first) => {
                fleet.tasks.spawn(notifier::deliver_from(fleet.clone(), first));
                continue;
            }
        };
        let lane = lanes.entry((repo.to_string(), discriminant(&errand))).or_insert_with(|| {
            let (lane, errands) = mpsc::unbounded_channel();
            fleet.tasks.spawn(work_off(fleet.clone(), repo, errands));
            lane
        });
        _ = lane.send(errand);
    }
}

async fn work_off(fleet: Arc<Fleet>, repo: RepoId, mut errands: mpsc::UnboundedReceiver<Errand>) {
    let mut scanner = Scanner::default();
    while let Some(Some(errand)) = fleet.stopping.run_until_cancelled(errands.recv()).await {
        // If the driver fails meanwhile, it hands the errand out again when it has reloaded.
        match errand {
            Errand::Landing(effect) => _ = landing::perform(&fleet, &repo, effect).await,
            Errand::Post(ticket) => _ = poster::perform(&fleet, ticket).await,
            // It only reads, so it can be dropped at any point.
            Errand::Scan(id) => {
                fleet.stopping.run_until_cancelled(scanner.perform(&fleet, &repo, id)).await;
            }
        }
    }
}
