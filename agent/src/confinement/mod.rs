//! Shutting in whatever a model or a candidate steers: providers, gates and set-up.
//!
//! Each gets an allowlist of the agent's variables, and runs in the machine's sandbox if it has one.

mod environment;
mod places;
mod redirect;

use std::path::Path;
use std::sync::{Once, OnceLock};

use agb_git::Worktree;
use agb_model::ProviderKind;
use agb_model::settings::{Confinement, SandboxMode};
use agb_process::{Job, Reach, Sandbox, Walls};
use anyhow::{Result, bail, ensure};

pub(crate) use self::places::locate;
use crate::Site;

/// What one job may reach, beside the build caches.
pub(crate) struct Cell<'a> {
    /// `None` for a project's own command.
    pub(crate) provider: Option<ProviderKind>,
    pub(crate) worktree: Option<&'a Worktree>,
    pub(crate) is_read_only: bool,
    pub(crate) has_network: bool,
    pub(crate) scratch: &'a Path,
}

/// A sandbox that is missing is looked for again, so that installing one needs no restart.
pub(crate) struct SandboxSearch {
    found: OnceLock<Sandbox>,
    warning: Once,
}

impl Default for SandboxSearch {
    fn default() -> Self {
        Self { found: OnceLock::new(), warning: Once::new() }
    }
}

impl Site {
    pub(crate) fn confinement(&self) -> Confinement {
        self.settings.borrow().agent.confinement().over(&self.briefing.borrow().confinement)
    }

    /// The sandbox for the next job, if it is to have one.
    pub(crate) fn sandbox(&self) -> Result<Option<&Sandbox>> {
        let (mode, SandboxSearch { found, warning }) = (self.confinement().mode(), &self.sandbox);
        if mode == SandboxMode::Off {
            return Ok(None);
        }
        match found.get().cloned().map_or_else(Sandbox::find, Ok) {
            Ok(sandbox) => return Ok(Some(found.get_or_init(|| sandbox))),
            Err(why) if mode == SandboxMode::Required => bail!(why),
            Err(why) => warning.call_once(|| {
                tracing::warn!("providers and gates run with no sandbox: {why}");
            }),
        }
        Ok(None)
    }

    /// Why there is no sandbox, if there must be one.
    pub(crate) fn sandbox_fault(&self) -> Option<String> {
        let is_required = self.confinement().mode() == SandboxMode::Required;
        is_required.then(|| self.sandbox().err())?.map(|error| error.to_string())
    }

    /// The last thing to do to a job before it runs.
    pub(crate) fn shut_in(&self, job: &mut Job, cell: &Cell) -> Result<()> {
        job.env.insert("TMPDIR".into(), cell.scratch.into());
        if let Some(worktree) = cell.worktree {
            redirect::into_worktree(job, worktree, cell.is_read_only);
        }
        let Some(sandbox) = self.sandbox()? else {
            ensure!(cell.has_network, "a gate is to have no network, and that needs a sandbox");
            return Ok(());
        };
        let mut rules = places::usual(cell.provider);
        rules.push((self.home.clone(), Reach::Hidden));
        let asked_for = self.confinement().writable.into_iter();
        rules.extend(asked_for.filter_map(|it| Some((places::locate(&it)?, Reach::Write))));
        let own = if cell.is_read_only { Reach::Read } else { Reach::Write };
        rules.push((cell.scratch.to_owned(), Reach::Write));
        match cell.worktree {
            None => rules.push((job.dir.clone(), own)),
            Some(worktree) => rules.extend([
                (worktree.path().to_owned(), own),
                (worktree.path().join(".git"), Reach::Read),
                (worktree.mirror().path().to_owned(), Reach::Read),
            ]),
        }
        sandbox.shut_in(job, &Walls { rules, has_network: cell.has_network });
        Ok(())
    }
}
