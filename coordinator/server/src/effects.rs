//! Doing what the core asks for. Each repository has a track for its landings, one for its posts and
//! one for its scans. A track keeps its order, and waits for no other. Notifications have their own.

use std::collections::HashMap;
use std::mem::discriminant;
use std::sync::Arc;

use agb_core::{EffectId, Notification, ScanId};
use agb_model::{RepoId, TicketId};
use tokio::sync::mpsc;

use crate::tracker::scanner::Scanner;
use crate::tracker::{notifier, poster};
use crate::{ServerContext, merge};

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

pub(crate) async fn perform_all(server: Arc<ServerContext>, mut queue: Queue) {
    let mut tracks = HashMap::new();
    while let Some(Some(owed)) = server.stopping.run_until_cancelled(queue.recv()).await {
        let (repo, deed) = match owed {
            Owed::Deed(repo, deed) => (repo, deed),
            Owed::Notification(first) => {
                server.tasks.spawn(notifier::deliver_from(server.clone(), first));
                continue;
            }
        };
        let track = tracks.entry((repo.to_string(), discriminant(&deed))).or_insert_with(|| {
            let (track, deeds) = mpsc::unbounded_channel();
            server.tasks.spawn(work_off(server.clone(), repo, deeds));
            track
        });
        _ = track.send(deed);
    }
}

async fn work_off(
    server: Arc<ServerContext>,
    repo: RepoId,
    mut deeds: mpsc::UnboundedReceiver<Deed>,
) {
    let mut scanner = Scanner::default();
    while let Some(Some(deed)) = server.stopping.run_until_cancelled(deeds.recv()).await {
        // If the driver fails meanwhile, it hands the deed out again when it has reloaded.
        match deed {
            Deed::Landing(effect) => _ = merge::perform(&server, &repo, effect).await,
            Deed::Post(ticket) => _ = poster::perform(&server, ticket).await,
            // It only reads, so it can be dropped at any point.
            Deed::Scan(id) => {
                server.stopping.run_until_cancelled(scanner.perform(&server, &repo, id)).await;
            }
        }
    }
}
