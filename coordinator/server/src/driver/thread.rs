//! The loop on the driver's thread: one step for each batch of requests, and a reload after a
//! step that has failed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use agb_core::Input;
use agb_model::settings::Settings;
use anyhow::{Result, anyhow};
use tokio::sync::{mpsc, watch};
use tonic::Status;

use super::{State, View};
use crate::{Host, effects};

/// The most requests that share one step and one commit.
pub(super) const MAX_BATCH: usize = 1024;
const RELOAD_PAUSE: Duration = Duration::from_secs(1);

/// Sends a change's reply to its caller. It is called only after the commit.
type SendReply = Box<dyn FnOnce() + Send>;

/// What the thread's inbox carries. Changes and queries are boxed here, with their types erased.
pub(super) enum Request {
    Tick,
    Change(Box<dyn FnOnce(&mut State) -> SendReply + Send>),
    Read(Box<dyn FnOnce(&View) + Send>),
    Stop,
}

/// What the thread keeps across reloads of the state.
pub(super) struct StepLoop {
    dir: PathBuf,
    settings: Settings,
    host: Host,
    is_standby: bool,
    effects: effects::Sender,
    steps: watch::Sender<Option<String>>,
}

impl StepLoop {
    pub(super) fn new(
        dir: PathBuf,
        settings: Settings,
        host: Host,
        is_standby: bool,
        effects: effects::Sender,
    ) -> Self {
        Self { dir, settings, host, is_standby, effects, steps: watch::Sender::new(None) }
    }

    /// Returns a receiver that wakes after each step that changed anything, and has the fault.
    pub(super) fn subscribe(&self) -> watch::Receiver<Option<String>> {
        self.steps.subscribe()
    }

    pub(super) fn load(&self) -> Result<State> {
        let mut state = State::load(&self.dir, self.settings.clone())?;
        if self.host == Host::Daemon {
            state.apply(Input::RunAsDaemon)?;
        }
        if self.is_standby {
            let why = "this home is a standby, and has only a copy; do that on the primary, which `agbctl status` names";
            state.make_read_only(Status::failed_precondition(why));
        }
        Ok(state)
    }

    pub(super) fn run(mut self, state: State, mut inbox: mpsc::Receiver<Request>) {
        let mut state = Some(state);
        let mut failed_at = Instant::now();
        let mut batch = Vec::new();
        while inbox.blocking_recv_many(&mut batch, MAX_BATCH) > 0 {
            let is_last = batch.iter().any(|request| matches!(request, Request::Stop));
            let outcome = match &mut state {
                Some(state) => self.step(state, &mut batch),
                None if failed_at.elapsed() < RELOAD_PAUSE => Ok(()),
                None => self.load().map(|loaded| state = Some(loaded)),
            };
            if let Err(error) = outcome {
                self.publish_fault(&error);
                if let Some(failed) = state.take() {
                    self.settings = failed.core().settings().clone();
                }
                failed_at = Instant::now();
            }
            // Dropping a request that was not served gives its caller the fault.
            batch.clear();
            if is_last {
                return;
            }
        }
    }

    /// Serves one batch. A panic counts as a failed step.
    fn step(&self, state: &mut State, batch: &mut Vec<Request>) -> Result<()> {
        // Callers look up the fault as soon as these are dropped, so they must outlive a failed
        // step until its error has been published.
        let mut replies = Vec::new();
        let mut reads = Vec::new();
        let step = AssertUnwindSafe(|| {
            // Merely reading a stopped coordinator's store must not make the core decide anything.
            let has_changes = batch.iter().any(|request| matches!(request, Request::Change(_)));
            let is_writable = state.ensure_writable().is_ok();
            let decides = is_writable && (self.host != Host::Nobody || has_changes);
            if decides {
                state.advance_clock();
            }
            for request in batch.drain(..) {
                match request {
                    Request::Change(change) => replies.push(change(state)),
                    Request::Read(read) => reads.push(read),
                    Request::Tick | Request::Stop => {}
                }
            }
            let has_stored = decides && state.decide_and_commit(&self.effects)?;
            self.steps.send_if_modified(|fault| {
                let has_recovered = fault.take().is_some();
                has_recovered || has_stored || has_changes
            });
            replies.drain(..).for_each(|send_reply| send_reply());
            if !reads.is_empty() {
                state.reload_stale_core()?;
            }
            reads.drain(..).for_each(|read| read(&state.view()));
            Ok(())
        });
        let outcome =
            catch_unwind(step).unwrap_or_else(|_| Err(anyhow!("it met a bug; see its log")));
        outcome.inspect_err(|error| self.publish_fault(error))
    }

    /// Makes `error` what callers are told, and logs it unless it is the same as the last one.
    fn publish_fault(&self, error: &anyhow::Error) {
        let fault = format!("the coordinator cannot go on for now: {error:#}");
        let previous = self.steps.send_replace(Some(fault.clone()));
        if previous.as_ref() != Some(&fault) {
            tracing::error!("{fault}");
        }
    }
}
