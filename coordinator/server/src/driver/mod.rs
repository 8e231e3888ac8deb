//! The one thread that changes the coordinator's state.
//!
//! It takes every request that is waiting, applies the changes, and makes one commit for them all.
//! Only then does it answer, so nobody learns of anything that a crash could take back. If a step
//! fails, the state in memory is dropped and read again from the store.

mod queries;
mod state;
mod view;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Duration;

use agb_model::settings::Settings;
use anyhow::{Result, anyhow};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tonic::Status;

pub(crate) use self::queries::Queries;
pub(crate) use self::state::{Background, Session, State};
pub(crate) use self::view::View;
use crate::clock::now;
use crate::{Host, effects};

/// Well under half of the shortest lease period, which the core would take for a sleep.
const TICK: Duration = Duration::from_millis(100);
const MAX_BATCH: usize = 1024;
const RELOAD_PAUSE: Duration = Duration::from_secs(1);

type Answer = Box<dyn FnOnce() + Send>;

enum Request {
    Tick,
    Change(Box<dyn FnOnce(&mut State) -> Answer + Send>),
    Read(Box<dyn FnOnce(&State) + Send>),
    Stop,
}

/// The way to the driver's thread.
#[derive(Clone)]
pub(crate) struct Driver {
    requests: mpsc::Sender<Request>,
    /// Marked as changed after each step that changed anything. It holds what stops the driver.
    steps: watch::Receiver<Option<String>>,
}

pub(crate) struct DriverThread {
    requests: mpsc::Sender<Request>,
    thread: JoinHandle<()>,
}

impl Driver {
    pub(crate) async fn start(
        dir: PathBuf,
        settings: Settings,
        host: Host,
        is_standby: bool,
    ) -> Result<(Self, DriverThread, effects::Queue)> {
        let (requests, inbox) = mpsc::channel(MAX_BATCH);
        let (effects, queue) = mpsc::unbounded_channel();
        let (steps_out, steps) = watch::channel(None);
        let engine = Engine { dir, settings, host, is_standby, effects, steps: steps_out };
        let (state, engine) = tokio::task::spawn_blocking(|| (engine.load(), engine)).await?;
        let state = state?;
        let thread = tokio::task::spawn_blocking(move || engine.run(state, inbox));
        Ok((Self { requests: requests.clone(), steps }, DriverThread { requests, thread }, queue))
    }

    pub(crate) async fn keep_time(self) {
        while self.requests.send(Request::Tick).await.is_ok() {
            tokio::time::sleep(TICK).await;
        }
    }

    /// Makes a change, and returns its result once it is stored.
    pub(crate) async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T, Status> {
        self.force(|state| state.refusal.clone().map_or_else(|| Ok(change(state)), Err)).await?
    }

    /// The same even on a standby, for what is this process's own.
    pub(crate) async fn force<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let (reply, answer) = oneshot::channel();
        self.send(Request::Change(Box::new(|state| {
            let result = change(state);
            Box::new(|| _ = reply.send(result))
        })))
        .await?;
        answer.await.map_err(|_| self.unavailable())
    }

    /// Fails unless the driver answers and can use its store.
    pub(crate) async fn ping(&self) -> Result<(), Status> {
        self.force(|_| ()).await
    }

    /// Makes a change without waiting for it. Changes keep their order.
    pub(crate) async fn tell(
        &self,
        change: impl FnOnce(&mut State) + Send + 'static,
    ) -> Result<(), Status> {
        self.send(Request::Change(Box::new(|state| {
            if state.refusal.is_none() {
                change(state);
            }
            Box::new(|| ())
        })))
        .await
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&State) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let (reply, answer) = oneshot::channel();
        self.send(Request::Read(Box::new(|state| _ = reply.send(read(state))))).await?;
        answer.await.map_err(|_| self.unavailable())
    }

    /// Reads after every step, until there is something to return.
    pub(crate) async fn until<T: Send + 'static>(
        &self,
        read: impl Fn(&State) -> Option<T> + Clone + Send + 'static,
    ) -> Result<T, Status> {
        let mut steps = self.steps.clone();
        loop {
            steps.mark_unchanged();
            if let Some(found) = self.read(read.clone()).await? {
                return Ok(found);
            }
            steps.changed().await.map_err(|_| self.unavailable())?;
        }
    }

    async fn send(&self, request: Request) -> Result<(), Status> {
        self.requests.send(request).await.map_err(|_| self.unavailable())
    }

    fn unavailable(&self) -> Status {
        Status::unavailable(self.steps.borrow().as_deref().unwrap_or("the coordinator has stopped"))
    }
}

impl DriverThread {
    pub(crate) async fn stop(self) {
        _ = self.requests.send(Request::Stop).await;
        _ = self.thread.await;
    }
}

struct Engine {
    dir: PathBuf,
    settings: Settings,
    host: Host,
    is_standby: bool,
    effects: effects::Inlet,
    steps: watch::Sender<Option<String>>,
}

impl Engine {
    fn load(&self) -> Result<State> {
        let mut state = State::load(&self.dir, self.settings.clone())?;
        if self.host == Host::Daemon {
            state.core.stand();
        }
        if self.is_standby {
            let why = "this home is a standby, and has only a copy; do that on the primary, which `agbctl status` names";
            state.refusal = Some(Status::failed_precondition(why));
        }
        Ok(state)
    }

    fn run(mut self, state: State, mut inbox: mpsc::Receiver<Request>) {
        let mut state = Some(state);
        let mut failed_at = std::time::Instant::now();
        let mut batch = Vec::new();
        while inbox.blocking_recv_many(&mut batch, MAX_BATCH) > 0 {
            let is_last = batch.iter().any(|request| matches!(request, Request::Stop));
            let outcome = match &mut state {
                Some(state) => self.guarded_step(state, &mut batch),
                None if failed_at.elapsed() < RELOAD_PAUSE => Ok(()),
                None => self.load().map(|loaded| state = Some(loaded)),
            };
            if let Err(error) = outcome {
                self.announce(&error);
                if let Some(failed) = state.take() {
                    self.settings = failed.core.settings().clone();
                }
                failed_at = std::time::Instant::now();
            }
            batch.clear();
            if is_last {
                return;
            }
        }
    }

    fn guarded_step(&self, state: &mut State, batch: &mut Vec<Request>) -> Result<()> {
        // These outlive a failed step until its error is known, for their callers to be told.
        let (mut answers, mut reads) = (Vec::new(), Vec::new());
        let step = AssertUnwindSafe(|| {
            // Merely looking at a stopped coordinator's store must not move it on.
            let is_asked = batch.iter().any(|it| matches!(it, Request::Change(_)));
            let decides = state.refusal.is_none() && (self.host != Host::Nobody || is_asked);
            if decides {
                state.core.advance(now());
            }
            for request in batch.drain(..) {
                match request {
                    Request::Change(change) => answers.push(change(state)),
                    Request::Read(read) => reads.push(read),
                    Request::Tick | Request::Stop => {}
                }
            }
            let has_changed = (decides && state.conclude_step(&self.effects)?) || is_asked;
            self.steps.send_if_modified(|fault| fault.take().is_some() || has_changed);
            answers.drain(..).for_each(|answer| answer());
            if !reads.is_empty() {
                state.catch_up()?;
            }
            reads.drain(..).for_each(|read| read(state));
            Ok(())
        });
        let outcome =
            catch_unwind(step).unwrap_or_else(|_| Err(anyhow!("it met a bug; see its log")));
        outcome.inspect_err(|error| self.announce(error))
    }

    fn announce(&self, error: &anyhow::Error) {
        let fault = format!("the coordinator cannot go on for now: {error:#}");
        if self.steps.send_replace(Some(fault.clone())).as_ref() != Some(&fault) {
            tracing::error!("{fault}");
        }
    }
}
