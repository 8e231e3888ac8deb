//! The driver: the one thread that owns the coordinator's state.
//!
//! Nothing outside this module can reach that state. The rest of the server changes it by sending
//! one of the [`changes`], and reads it by asking one of the [`Queries`].
//!
//! The thread works in steps. It collects every request that is waiting, applies the changes in
//! their order, and makes one commit for them all. Only then does it answer, so nobody learns of
//! anything that a crash could undo. If a step fails, the state in memory is dropped and read again
//! from the store.

pub(crate) mod changes;
mod journal;
mod problems;
pub(crate) mod queries;
mod sessions;
mod standbys;
mod state;
mod thread;
mod view;

use std::path::PathBuf;
use std::time::Duration;

use agb_core::{Input, Reply};
use agb_model::settings::Settings;
use anyhow::Result;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tonic::Status;

use self::changes::{Change, Ping};
pub(crate) use self::problems::Background;
pub(crate) use self::queries::Queries;
pub(crate) use self::sessions::Session;
pub(crate) use self::state::Outline;
use self::state::State;
use self::thread::{MAX_BATCH, Request, StepLoop};
pub(crate) use self::view::View;
use crate::{Host, effects};

/// This must stay well under half of the shortest lease period, because the core takes a gap of
/// that length to mean that the machine has slept.
const TICK: Duration = Duration::from_millis(100);

/// A handle for sending changes to the driver's thread.
#[derive(Clone)]
pub(crate) struct Driver {
    requests: mpsc::Sender<Request>,
    /// This is marked as changed after each step that changed anything. Its value is the fault that
    /// keeps the driver from working, if there is one.
    steps: watch::Receiver<Option<String>>,
}

/// The handle that stops the driver's thread.
pub(crate) struct DriverThread {
    requests: mpsc::Sender<Request>,
    thread: JoinHandle<()>,
}

impl Driver {
    /// Loads the store in `dir` and starts the thread. The queue receives the core's effects.
    pub(crate) async fn start(
        dir: PathBuf,
        settings: Settings,
        host: Host,
        is_standby: bool,
    ) -> Result<(Self, DriverThread, effects::Receiver)> {
        let (requests, inbox) = mpsc::channel(MAX_BATCH);
        let (effect_sender, effects) = mpsc::unbounded_channel();
        let step_loop = StepLoop::new(dir, settings, host, is_standby, effect_sender);
        let driver = Self { requests: requests.clone(), steps: step_loop.subscribe() };
        let load = || step_loop.load().map(|state| (step_loop, state));
        let (step_loop, state) = tokio::task::spawn_blocking(load).await??;
        let thread = tokio::task::spawn_blocking(move || step_loop.run(state, inbox));
        Ok((driver, DriverThread { requests, thread }, effects))
    }

    /// Makes the driver step regularly, so that the core sees time pass while nothing happens.
    pub(crate) async fn keep_time(self) {
        while self.requests.send(Request::Tick).await.is_ok() {
            tokio::time::sleep(TICK).await;
        }
    }

    /// Makes a change, and returns its reply once it has been stored.
    ///
    /// The error is the core's [`Refusal`](agb_core::Refusal) or the change's own, or else a
    /// [`Status`] if the state is read-only or the driver cannot work.
    pub(crate) async fn change<C: Change>(&self, change: C) -> Result<C::Reply> {
        let (sender, reply) = oneshot::channel();
        self.send(Request::Change(Box::new(|state| {
            let result = apply_if_allowed(change, state);
            Box::new(|| _ = sender.send(result))
        })))
        .await?;
        reply.await.map_err(|_| self.unavailable())?
    }

    /// Gives the core an input whose reply has a value, and returns that value.
    pub(crate) async fn request<T: TryFrom<Reply, Error = Reply>>(
        &self,
        input: Input,
    ) -> Result<T> {
        changes::value_of(self.change(input).await?)
    }

    /// Queues a change and does not wait for its reply. Changes keep their order.
    pub(crate) async fn enqueue(&self, change: impl Change) -> Result<(), Status> {
        self.send(Request::Change(Box::new(|state| {
            _ = apply_if_allowed(change, state);
            Box::new(|| ())
        })))
        .await
    }

    /// Fails unless the driver answers and can use its store.
    pub(crate) async fn ping(&self) -> Result<()> {
        self.change(Ping).await
    }

    /// Runs `read` after the next commit. This is private, so that every read is a named query.
    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&View) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let (sender, answer) = oneshot::channel();
        self.send(Request::Read(Box::new(|view| _ = sender.send(read(view))))).await?;
        answer.await.map_err(|_| self.unavailable())
    }

    /// Runs `read` after every step, until it returns something.
    async fn wait_for<T: Send + 'static>(
        &self,
        read: impl Fn(&View) -> Option<T> + Clone + Send + 'static,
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
    /// Lets the thread finish the requests that it has, and closes the store.
    pub(crate) async fn stop(self) {
        _ = self.requests.send(Request::Stop).await;
        _ = self.thread.await;
    }
}

fn apply_if_allowed<C: Change>(change: C, state: &mut State) -> Result<C::Reply> {
    if !C::IS_ALLOWED_WHEN_READ_ONLY {
        state.ensure_writable()?;
    }
    change.apply(state)
}
