//! Performing what the core asks for, once the step that asked has been committed.
//!
//! Each repository has three queues: one for its landings, one for its posts and one for its scans.
//! A queue keeps its order, and waits for no other. Each receiver of notifications is independent too.

use std::collections::HashMap;
use std::mem::discriminant;
use std::sync::Arc;

use agb_core::{EffectId, Notification, ScanId};
use agb_model::{RepoId, TicketId};
use tokio::sync::mpsc;

use crate::tracker::scanner::Scanner;
use crate::tracker::{notifier, poster};
use crate::{ServerContext, merge};

pub(crate) enum Effect {
    Landing(RepoId, EffectId),
    Post(RepoId, TicketId),
    Scan(RepoId, ScanId),
    Notification(Notification),
}

/// The channel needs no bound of its own, because the core hands each effect out only once.
pub(crate) type Sender = mpsc::UnboundedSender<Effect>;
pub(crate) type Receiver = mpsc::UnboundedReceiver<Effect>;

/// Puts each effect in its queue, until the coordinator stops.
pub(crate) async fn perform_all(server: Arc<ServerContext>, mut effects: Receiver) {
    let mut queues = HashMap::new();
    while let Some(Some(effect)) = server.stopping.run_until_cancelled(effects.recv()).await {
        let key = match &effect {
            Effect::Landing(repo, _) | Effect::Post(repo, _) | Effect::Scan(repo, _) => {
                (repo.to_string(), discriminant(&effect))
            }
            // The core hands out one at a time for each receiver, so these need no queue.
            Effect::Notification(_) => {
                server.tasks.spawn(perform_alone(server.clone(), effect));
                continue;
            }
        };
        let queue = queues.entry(key).or_insert_with(|| {
            let (sender, receiver) = mpsc::unbounded_channel();
            server.tasks.spawn(perform_in_order(server.clone(), receiver));
            sender
        });
        _ = queue.send(effect);
    }
}

async fn perform_alone(server: Arc<ServerContext>, effect: Effect) {
    perform(&server, effect, &mut Scanner::default()).await;
}

async fn perform_in_order(server: Arc<ServerContext>, mut queue: Receiver) {
    let mut scanner = Scanner::default();
    while let Some(Some(effect)) = server.stopping.run_until_cancelled(queue.recv()).await {
        perform(&server, effect, &mut scanner).await;
    }
}

/// The errors that are dropped here are the driver's. It hands the effect out again after its reload.
async fn perform(server: &Arc<ServerContext>, effect: Effect, scanner: &mut Scanner) {
    match effect {
        Effect::Landing(repo, id) => _ = merge::perform(server, &repo, id).await,
        Effect::Post(_, ticket) => _ = poster::perform(server, ticket).await,
        // A scan only reads, so it can be dropped at any point.
        Effect::Scan(repo, id) => {
            server.stopping.run_until_cancelled(scanner.perform(server, &repo, id)).await;
        }
        Effect::Notification(first) => notifier::deliver_from(server, first).await,
    }
}
