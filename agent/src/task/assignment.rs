//! What a running task and the link share: the task's report and log going up, and its permits and
//! its stop signal coming down.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;

use agb_model::{
    Failure, GateRuns, Outcome, OwnerQuestion, Permit, Progress, ProviderName, Reading, Secrets,
    TaskId,
};
use tokio::sync::{OnceCell, watch};
use tokio_util::sync::CancellationToken;

use crate::fault::{Fault, Result};
use crate::registries::Declared;
use crate::task::spool::Folder;

pub(crate) struct Assignment {
    pub(crate) id: TaskId,
    pub(crate) stop: CancellationToken,
    pub(crate) folder: Folder,
    /// The secrets that are masked in its log.
    pub(crate) secrets: Secrets,
    /// What its base says of registries. Set-up reads that before the task's first job.
    pub(crate) declared: OnceCell<Declared>,
    /// This is `None` for work on the side.
    log: Option<File>,
    report: watch::Sender<Report>,
    permit: watch::Sender<Option<Permit>>,
}

/// All that the coordinator should know of a task.
#[derive(Debug, Clone, Default)]
pub(crate) struct Report {
    pub(crate) progress: Progress,
    pub(crate) log_bytes: u64,
    /// The latest quota reading that came with one of its calls. `readings` counts how many have
    /// come.
    pub(crate) reading: Option<(ProviderName, Reading)>,
    pub(crate) readings: u32,
    /// This is set once the coordinator has the commit that it names.
    pub(crate) outcome: Option<Outcome>,
    /// Whether its checkpoint may have gone to a primary that no longer leads.
    pub(crate) was_reassigned: bool,
}

impl Assignment {
    pub(crate) fn new(
        id: TaskId,
        folder: Folder,
        progress: Progress,
        stop: CancellationToken,
        secrets: Secrets,
    ) -> std::io::Result<Self> {
        let log = folder.open_log()?;
        let report = Report { progress, log_bytes: log.metadata()?.len(), ..Report::default() };
        let report = watch::Sender::new(report);
        let permit = watch::Sender::new(None);
        let log = Some(log);
        Ok(Self { id, stop, folder, secrets, declared: OnceCell::new(), log, report, permit })
    }

    /// Returns an assignment for work that this task does on the side. It stops with the task, and
    /// can be stopped by itself. What it reports and logs goes nowhere.
    pub(crate) fn aside(&self) -> Self {
        Self {
            id: self.id,
            stop: self.stop.child_token(),
            folder: self.folder.clone(),
            secrets: self.secrets.clone(),
            declared: OnceCell::new(),
            log: None,
            report: watch::Sender::default(),
            permit: watch::Sender::default(),
        }
    }

    pub(crate) fn reports(&self) -> watch::Receiver<Report> {
        self.report.subscribe()
    }

    pub(crate) fn progress(&self) -> Progress {
        self.report.borrow().progress.clone()
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut Progress)) {
        self.report.send_modify(|report| {
            change(&mut report.progress);
            report.progress.revision += 1;
        });
    }

    /// The count is not worth a message of its own, so it goes with the next report.
    pub(crate) fn count_gate_runs(&self, runs: GateRuns) {
        self.report.send_if_modified(|report| {
            report.progress.gate_runs += runs;
            report.progress.revision += 1;
            false
        });
    }

    pub(crate) fn report_files(&self, files: BTreeSet<String>) {
        let files = files.into_iter().take(Progress::MAX_FILES).collect();
        if files != self.progress().files {
            self.update(|progress| progress.files = files);
        }
    }

    pub(crate) fn record_reading(&self, provider: &ProviderName, reading: Reading) {
        self.report.send_modify(|report| {
            report.reading = Some((provider.clone(), reading));
            report.readings += 1;
        });
    }

    pub(crate) fn finish(&self, outcome: Outcome) {
        self.report.send_modify(|report| report.outcome = Some(outcome));
    }

    pub(crate) fn report(&self) -> Report {
        self.report.borrow().clone()
    }

    /// Notes that another coordinator has the task now. Returns its outcome, if that has to be
    /// delivered again.
    pub(crate) fn reassign(&self) -> Option<Outcome> {
        let mut outcome = None;
        self.report.send_modify(|report| {
            outcome = report.outcome.take();
            report.was_reassigned = true;
        });
        outcome
    }

    pub(crate) fn receive_permit(&self, permit: Permit) {
        self.permit.send_replace(Some(permit));
    }

    /// Asks for the right to make the next model call, and waits for it.
    pub(crate) async fn ask_permit(&self) -> Result<Permit> {
        self.update(|progress| progress.calls_asked += 1);
        let call = self.progress().calls_asked;
        let mut permits = self.permit.subscribe();
        let issued =
            permits.wait_for(|permit| permit.as_ref().is_some_and(|permit| permit.call == call));
        self.unless_stopped(issued).await??.clone().ok_or_else(Fault::stopped)
    }

    /// Masks the secrets in a failure, so that it may leave this machine.
    pub(crate) fn masked(&self, failure: Failure) -> Failure {
        let mask = |text: &String| self.secrets.mask(text);
        if let Some(question) = failure.question {
            let options = question.options.iter().map(mask);
            return Failure::asking(OwnerQuestion::new(&mask(&question.text), options));
        }
        Failure::new(failure.cause, mask(&failure.summary)).with_evidence(&mask(&failure.evidence))
    }

    /// Waits for a future, unless the task is stopped. The future must be safe to drop.
    pub(crate) async fn unless_stopped<T>(&self, wait: impl Future<Output = T>) -> Result<T> {
        self.stop.run_until_cancelled(wait).await.ok_or_else(Fault::stopped)
    }

    /// Adds one of agb's own lines to the log.
    pub(crate) fn log_note(&self, line: impl std::fmt::Display) {
        self.log(format!("== {line}\n").as_bytes());
    }

    pub(crate) fn log(&self, bytes: &[u8]) {
        let Some(log) = &self.log else { return };
        let bytes = &self.secrets.mask_bytes(bytes);
        self.report.send_modify(|report| match log.write_all_at(bytes, report.log_bytes) {
            Ok(()) => report.log_bytes += bytes.len() as u64,
            Err(error) => tracing::warn!("could not write the log of task {}: {error}", self.id),
        });
    }

    pub(crate) fn read_log(&self, offset: u64, length: usize) -> std::io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.log.as_ref().ok_or(std::io::ErrorKind::NotFound)?.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }
}
