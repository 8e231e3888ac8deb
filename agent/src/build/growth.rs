//! Tells the coordinator which files a builder has changed, so that its hold grows with its work.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Attempt;

const MIN_PAUSE: Duration = Duration::from_secs(1);
/// The pause between scans is this many times as long as a scan took, which matters in a large
/// repository.
const PAUSES_PER_SCAN: u32 = 50;

impl Attempt<'_> {
    /// Watches the worktree for as long as `work` takes.
    pub(super) async fn watching<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::select! {
            done = work => done,
            never = self.watch() => match never {},
        }
    }

    async fn watch(&self) -> Infallible {
        sleep(MIN_PAUSE).await;
        loop {
            let started = Instant::now();
            // A scan may fail while the builder is at work. The round's commit gives the exact list
            // later.
            if let Ok(touched) = self.shell.worktree.touched().await {
                let mut files: BTreeSet<_> = self.shell.assignment.progress().files;
                files.extend(touched);
                self.shell.assignment.report_files(files);
            }
            sleep(MIN_PAUSE.max(started.elapsed() * PAUSES_PER_SCAN)).await;
        }
    }
}
