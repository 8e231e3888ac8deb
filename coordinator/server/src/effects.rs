//! Doing what the core asks for. Each repository has a track for its landings, one for its posts and
//! one for its scans. A track keeps its order, and waits for no other. Notifications have their own.

use std::collections::HashMap;
use std::mem::discriminant;
use std::sync::Arc;

use agb_core::{EffectId, Notification, ScanId};
use agb_model::{RepoId, TicketId};
use tokio::sync::mpsc;

use crate::scanner::Scanner;
use crate::{Fleet, landing, notifier, poster};

pub(crate) enum Deed {
    Landing(EffectId),
    Post(TicketId),
    Scan(ScanId),
}

pub(crate) enum Owed {
    Deed(RepoId, Deed),
    Notification(Notification),
}

/// These are bounded by the core, which hands each out once.
pub(crate) type Inlet = mpsc::UnboundedSender<Owed>;
pub(crate) type Queue = mpsc::UnboundedReceiver<Owed>;

pub(crate) async fn perform_all(fleet: Arc<Fleet>, mut queue: Queue) {
    let mut tracks = HashMap::new();
    while let Some(Some(owed)) = fleet.stopping.run_until_cancelled(queue.recv()).await {
        let (repo, deed) = match owed {
            Owed::Deed(repo, deed) => (repo, deed),
            Owed::Notification(first) => {
                fleet.tasks.spawn(notifier::deliver_from(fleet.clone(), first));
                continue;
            }
        };
        let track = tracks.entry((repo.to_string(), discriminant(&deed))).or_insert_with(|| {
            let (track, deeds) = mpsc::unbounded_channel();
            fleet.tasks.spawn(work_off(fleet.clone(), repo, deeds));
            track
        });
        _ = track.send(deed);
    }
}

async fn work_off(fleet: Arc<Fleet>, repo: RepoId, mut deeds: mpsc::UnboundedReceiver<Deed>) {
    let mut scanner = Scanner::default();
    while let Some(Some(deed)) = fleet.stopping.run_until_cancelled(deeds.recv()).await {
        // If the driver fails meanwhile, it hands the deed out again when it has reloaded.
        match deed {
            Deed::Landing(effect) => _ = landing::perform(&fleet, &repo, effect).await,
            Deed::Post(ticket) => _ = poster::perform(&fleet, ticket).await,
            // It only reads, so it can be dropped at any point.
            Deed::Scan(id) => {
                fleet.stopping.run_until_cancelled(scanner.perform(&fleet, &repo, id)).await;
            }
        }
    }
}
