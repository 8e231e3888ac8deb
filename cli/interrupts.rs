//! Being asked to stop, by a person or by the system.

use anyhow::{Result, bail};
use tokio::signal::unix::{Signal, SignalKind, signal};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interrupt {
    CtrlC,
    Terminate,
}

/// Once this exists, neither signal ends the process by itself.
///
/// A command has only one: each would hear every signal, and in no fixed order.
pub(crate) struct Interrupts {
    ctrl_c: Signal,
    terminate: Signal,
    has_heard: bool,
}

impl Interrupts {
    pub(crate) fn listen() -> Result<Self> {
        Ok(Self {
            ctrl_c: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            has_heard: false,
        })
    }

    pub(crate) async fn next(&mut self) -> Interrupt {
        let interrupt = tokio::select! {
            _ = self.ctrl_c.recv() => Interrupt::CtrlC,
            _ = self.terminate.recv() => Interrupt::Terminate,
        };
        self.has_heard = true;
        interrupt
    }

    /// Whether [`Self::next`] has given one.
    pub(crate) fn has_heard(&self) -> bool {
        self.has_heard
    }

    /// Does something that is safe to walk away from.
    pub(crate) async fn unless<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            done = work => done,
            _ = self.next() => bail!("interrupted"),
        }
    }
}
