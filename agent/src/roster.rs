//! The tasks that this agent holds: from their grant until the coordinator acknowledges them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use agb_model::{Task, TaskId};
use agb_process::KeepAwake;
use anyhow::Result;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tracing::Instrument;

use crate::assignment::Assignment;
use crate::{Site, task};

pub(crate) struct Roster {
    site: Arc<Site>,
    held: watch::Sender<BTreeMap<TaskId, Held>>,
    /// The tasks that may have a job running.
    working: TaskTracker,
    closing: CancellationToken,
}

struct Held {
    assignment: Arc<Assignment>,
    _life: AbortOnDropHandle<()>,
}

impl Roster {
    /// The roster that the spool describes. Every task on it has ended.
    pub(crate) async fn recover(site: Arc<Site>) -> Result<Self> {
        let roster = Self {
            site: site.clone(),
            held: watch::Sender::default(),
            working: TaskTracker::new(),
            closing: CancellationToken::new(),
        };
        for (folder, record) in site.spool.left_over()? {
            let (progress, outcome) = task::salvage(&site, &folder, &record).await;
            let assignment = Assignment::new(
                record.task,
                folder,
                progress,
                CancellationToken::new(),
                site.secrets(),
            );
            let (site, assignment) = (site.clone(), Arc::new(assignment?));
            roster.hold(assignment.clone(), async move {
                task::deliver(&site, &assignment, &record.repo, outcome).await;
            });
        }
        Ok(roster)
    }

    pub(crate) fn start(&self, task: Task) -> Result<Arc<Assignment>> {
        let (site, working) = (self.site.clone(), self.working.token());
        let (folder, stop) = (site.spool.new_folder(task.id)?, self.stop_signal());
        let assignment =
            Arc::new(Assignment::new(task.id, folder, Default::default(), stop, site.secrets())?);
        let own = assignment.clone();
        // A task is named by its first fence.
        let span =
            tracing::warn_span!("task", run = task.run, ticket = task.ticket, fence = task.id.0);
        let life = async move {
            let awake = KeepAwake::start();
            let outcome = task::perform(&site, &own, &task).await;
            drop((working, awake));
            task::deliver(&site, &own, &task.repo, outcome).await;
        };
        self.hold(assignment.clone(), life.instrument(span));
        Ok(assignment)
    }

    /// One that is given when the roster closes, if not before.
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
        self.held.send_modify(|held| {
            if let Some(held) = held.remove(&id) {
                held.assignment.folder.remove();
            }
        });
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

    fn hold(&self, assignment: Arc<Assignment>, life: impl Future<Output = ()> + Send + 'static) {
        let _life = AbortOnDropHandle::new(tokio::spawn(life));
        self.held.send_modify(|held| _ = held.insert(assignment.id, Held { assignment, _life }));
    }
}
