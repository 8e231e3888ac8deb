//! The tasks that this agent holds: from their grant until the coordinator acknowledges them.
//!
//! It remembers its latest candidates beyond that, since a standby that takes over may not have them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use agb_model::{Offer, Outcome, Progress, RepoId, Task, TaskId, Term};
use agb_process::KeepAwake;
use anyhow::Result;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tracing::Instrument;

use crate::task::assignment::{Assignment, Report};
use crate::{Site, task};

const MAX_KEPT: usize = 64;

pub(crate) struct Roster {
    site: Arc<Site>,
    held: watch::Sender<BTreeMap<TaskId, Held>>,
    kept: watch::Sender<BTreeMap<TaskId, Kept>>,
    /// The tasks that may have a job running.
    working: TaskTracker,
    closing: CancellationToken,
}

struct Held {
    assignment: Arc<Assignment>,
    origin: Origin,
    _life: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct Origin {
    repo: RepoId,
    /// The term of the coordinator that has its work. It is `None` for a task from the spool.
    term: Option<Term>,
    offer: Option<Offer>,
}

/// A candidate that has been acknowledged. Its commit stays in the mirror, as all work does.
#[derive(Clone)]
struct Kept {
    origin: Origin,
    progress: Progress,
    outcome: Outcome,
}

impl Origin {
    fn offer(&self, outcome: Option<&Outcome>) -> Option<Offer> {
        let candidate = match outcome {
            Some(Outcome::Candidate(commit)) => Some(commit.clone()),
            Some(_) => return None,
            None => None,
        };
        Some(Offer { term: self.term?, candidate, ..self.offer.clone()? })
    }
}

impl Roster {
    /// Rebuilds the table from the spool. Every task in it has ended.
    pub(crate) async fn recover(site: Arc<Site>) -> Result<Self> {
        let roster = Self {
            site: site.clone(),
            held: watch::Sender::default(),
            kept: watch::Sender::default(),
            working: TaskTracker::new(),
            closing: CancellationToken::new(),
        };
        for (folder, record) in site.spool.left_over()? {
            let (progress, outcome) = task::salvage(&site, &folder, &record).await;
            let stop = CancellationToken::new();
            let assignment = Assignment::new(record.task, folder, progress, stop, site.secrets())?;
            let origin = Origin { repo: record.repo, term: None, offer: None };
            roster.deliver(Arc::new(assignment), origin, outcome);
        }
        Ok(roster)
    }

    pub(crate) fn start(&self, task: Task) -> Result<Arc<Assignment>> {
        let (site, working) = (self.site.clone(), self.working.token());
        let (folder, stop) = (site.spool.new_folder(task.id)?, self.stop_signal());
        let assignment =
            Arc::new(Assignment::new(task.id, folder, Default::default(), stop, site.secrets())?);
        let own = assignment.clone();
        let origin =
            Origin { repo: task.repo.clone(), term: Some(task.id.term()), offer: Offer::of(&task) };
        // A task is named by its first fence.
        let span =
            tracing::warn_span!("task", run = task.run, ticket = task.ticket, fence = task.id.0);
        let life = async move {
            let awake = KeepAwake::start();
            let outcome = task::perform(&site, &own, &task).await;
            drop((working, awake));
            task::deliver(&site, &own, &task.repo, outcome).await;
        };
        self.hold(assignment.clone(), origin, life.instrument(span));
        Ok(assignment)
    }

    /// Returns a new stop signal, which is cancelled at the latest when the table closes.
    pub(crate) fn stop_signal(&self) -> CancellationToken {
        self.closing.child_token()
    }

    /// Starts work that is no task, but that closing must wait for all the same.
    pub(crate) fn track(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.working.spawn(work);
    }

    pub(crate) fn ids(&self) -> BTreeSet<TaskId> {
        self.held.borrow().keys().copied().collect()
    }

    pub(crate) fn get(&self, id: TaskId) -> Option<Arc<Assignment>> {
        self.held.borrow().get(&id).map(|held| held.assignment.clone())
    }

    pub(crate) fn forget(&self, id: TaskId) {
        let mut forgotten = None;
        self.held.send_modify(|held| forgotten = held.remove(&id));
        let Some(Held { assignment, origin, .. }) = forgotten else { return };
        assignment.folder.remove();
        if let Report { progress, outcome: Some(outcome @ Outcome::Candidate(_)), .. } =
            assignment.report()
            && !assignment.stop.is_cancelled()
        {
            self.kept.send_modify(|kept| {
                kept.insert(id, Kept { origin, progress, outcome });
                if kept.len() > MAX_KEPT {
                    kept.pop_first();
                }
            });
        }
    }

    /// Returns the work that a new primary could take over, the oldest first.
    pub(crate) fn offers(&self) -> Vec<Offer> {
        let (kept, held) = (self.kept.borrow().clone(), self.held.borrow());
        let live = held.values().filter(|it| !it.assignment.stop.is_cancelled());
        let live = live.filter_map(|it| it.origin.offer(it.assignment.report().outcome.as_ref()));
        kept.values().filter_map(|it| it.origin.offer(Some(&it.outcome))).chain(live).collect()
    }

    /// Notes that the coordinator of `term` counts a task as this agent's. If another coordinator
    /// was given the task's work, the work is uploaded again.
    pub(crate) fn carry_over(&self, id: TaskId, term: Term) -> Result<()> {
        let mut revived = None;
        self.kept.send_modify(|kept| revived = kept.remove(&id));
        if let Some(Kept { origin, progress, outcome }) = revived {
            let (folder, stop) = (self.site.spool.new_folder(id)?, CancellationToken::new());
            let assignment = Assignment::new(id, folder, progress, stop, self.site.secrets())?;
            assignment.finish(outcome);
            self.hold(Arc::new(assignment), origin, async {});
        }
        let mut moved = None;
        self.held.send_modify(|held| {
            let Some(held) = held.get_mut(&id) else { return };
            if held.origin.term.replace(term) != Some(term) {
                moved = Some((held.assignment.clone(), held.origin.clone()));
            }
        });
        if let Some((assignment, origin)) = moved
            && let Some(outcome) = assignment.change_hands()
        {
            self.deliver(assignment, origin, outcome);
        }
        Ok(())
    }

    /// Stops every task, also any that is granted later, and waits until their work is saved.
    pub(crate) async fn close(&self) {
        self.closing.cancel();
        self.working.close();
        self.working.wait().await;
    }

    pub(crate) async fn emptied(&self) {
        _ = self.held.subscribe().wait_for(BTreeMap::is_empty).await;
    }

    fn deliver(&self, assignment: Arc<Assignment>, origin: Origin, outcome: Outcome) {
        let (site, own, repo) = (self.site.clone(), assignment.clone(), origin.repo.clone());
        self.hold(
            assignment,
            origin,
            async move { task::deliver(&site, &own, &repo, outcome).await },
        );
    }

    fn hold(
        &self,
        assignment: Arc<Assignment>,
        origin: Origin,
        life: impl Future<Output = ()> + Send + 'static,
    ) {
        let _life = AbortOnDropHandle::new(tokio::spawn(life));
        self.held
            .send_modify(|held| _ = held.insert(assignment.id, Held { assignment, origin, _life }));
    }
}
