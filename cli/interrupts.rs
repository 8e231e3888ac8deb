//! The signals that ask a program to stop: Ctrl-C and SIGTERM.

use anyhow::{Result, bail};
use tokio::signal::unix::{Signal, SignalKind, signal};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interrupt {
    CtrlC,
    Terminate,
}

/// Once this exists, neither signal ends the process by itself.
///
/// A command must have only one of these, since each would receive every signal.
pub(crate) struct Interrupts {
    ctrl_c: Signal,
    terminate: Signal,
    was_interrupted: bool,
}

impl Interrupts {
    pub(crate) fn listen() -> Result<Self> {
        Ok(Self {
            ctrl_c: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            was_interrupted: false,
        })
    }

    pub(crate) async fn next(&mut self) -> Interrupt {
        let interrupt = tokio::select! {
            _ = self.ctrl_c.recv() => Interrupt::CtrlC,
            _ = self.terminate.recv() => Interrupt::Terminate,
        };
        self.was_interrupted = true;
        interrupt
    }

    /// Whether [`Self::next`] has returned an interrupt.
    pub(crate) fn was_interrupted(&self) -> bool {
        self.was_interrupted
    }

    /// Runs `work`, and drops it with an error if an interrupt comes first.
    pub(crate) async fn cancellable<T>(
        &mut self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            done = work => done,
            _ = self.next() => bail!("interrupted"),
        }
    }
}
