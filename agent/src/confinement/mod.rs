//! Confines whatever a model or a candidate steers: providers, gates and set-up.
//!
//! Each gets an allowlist of the agent's variables. In the sandbox it sees the system, its
//! toolchains, its worktree, a home of its own and its project's caches, and nothing else.

mod environment;
mod hint;
mod home;
mod job_context;
mod places;
mod redirect;
mod self_test;
mod toolchains;
mod version_managers;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use agb_git::Worktree;
use agb_model::settings::{Confinement, SandboxMode};
use agb_model::{Cause, Task};
use agb_process::{Ending, Job, PathAccess, Sandbox, SandboxPolicy, Stream};
use anyhow::anyhow;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

pub(crate) use self::hint::{KEPT_FROM, hint_for_variable};
use self::home::Home;
use self::job_context::record_hosts;
pub(crate) use self::job_context::{JobContext, JobKind};
pub(crate) use self::places::{locate, owners_home};
pub(crate) use self::self_test::self_test;
use self::toolchains::{Toolchains, is_executable};
use crate::AgentContext;
use crate::disk::guard::Folders;
use crate::egress::Egress;
use crate::fault::{Fault, Result};
use crate::registries::{self, RegistryAccess};

#[derive(Default)]
pub(crate) struct Confiner {
    /// Only a working sandbox is remembered. A missing one is looked for again, so that installing
    /// one needs no restart.
    sandbox: OnceLock<Sandbox>,
    toolchains: Toolchains,
}

impl AgentContext {
    pub(crate) fn confinement(&self) -> Confinement {
        self.settings.borrow().agent.confinement().over(&self.briefing.borrow().confinement)
    }

    /// Returns the sandbox for the next job, or `None` if it is turned off.
    pub(crate) fn sandbox(&self) -> anyhow::Result<Option<&Sandbox>> {
        if self.confinement().mode() == SandboxMode::Off {
            return Ok(None);
        }
        let found = self.confiner.sandbox.get().cloned().map_or_else(Sandbox::find, Ok);
        let found = found.map_err(|why| anyhow!("{why}; or set agent.sandbox = \"off\""))?;
        Ok(Some(self.confiner.sandbox.get_or_init(|| found)))
    }

    /// Returns why this machine has no sandbox, and so can run no job.
    pub(crate) fn sandbox_fault(&self) -> Option<String> {
        self.sandbox().err().map(|error| error.to_string())
    }

    /// Runs a job in the sandbox, if that is on. The hosts that it is refused are reported to the
    /// coordinator.
    pub(crate) async fn run_confined(
        &self,
        mut job: Job,
        job_context: &JobContext<'_>,
        stop: &CancellationToken,
        on_output: impl FnMut(Stream, &[u8]) + Send,
    ) -> Result<Ending> {
        job.env.insert("TMPDIR".into(), job_context.scratch.into());
        if let Some(worktree) = job_context.worktree {
            redirect::into_worktree(&mut job, worktree, job_context.is_judge);
        }
        let worktree = job_context.worktree;
        let mut folders =
            Folders { worktree, own: vec![job_context.scratch.to_owned()], caches: None };
        let sandbox = self.sandbox()?;
        let registry_access = block_in_place(|| {
            RegistryAccess::gather(
                &mut job.env,
                job_context.kind,
                job_context.shell,
                sandbox.is_none(),
                self.passed_on(),
            )
        });
        let Some(sandbox) = sandbox else {
            if job_context.kind == (JobKind::Command { has_network: false }) {
                let summary = "a gate is to have no network, and that needs a sandbox";
                return Err(Fault::new(Cause::Machine, summary));
            }
            return self.run_within_disk(job, &folders, stop, on_output).await;
        };

        let (home, rules) =
            block_in_place(|| self.prepare_home(&mut job, job_context, &registry_access))?;
        let egress = Egress::open(job_context.policy(&registry_access), &mut job).await?;
        registry_access.override_proxies(&mut job.env);
        let policy = SandboxPolicy { rules, network: egress.network.clone() };
        let watch = block_in_place(|| sandbox.confine(&mut job, policy))?;
        folders.own.push(home.path().to_owned());
        folders.caches.clone_from(&job_context.caches);
        let ending = self.run_within_disk(job, &folders, stop, on_output).await;
        block_in_place(|| {
            let written = job_context.worktree.map(Worktree::path).into_iter().chain([home.path()]);
            registry_access.scrub(written, job_context.caches.as_deref())?;
            if let Some((folder, under)) = job_context.carried
                && let Err(error) = home.carry_out(under, folder)
            {
                tracing::warn!("could not keep what a call has left in its home: {error}");
            }
            let ending = ending?;
            let connections = match (watch.end(), ending) {
                (Err(error), Ending::Exited(_)) => return Err(error.into()),
                (connections, _) => connections.unwrap_or_default(),
            };
            record_hosts(job_context, &egress.close(connections))?;
            if matches!(job_context.kind, JobKind::SetUp { .. }) && ending == Ending::Exited(0) {
                home.keep_output()?;
            }
            drop(home);
            Ok(ending)
        })
    }

    /// Gives a job its home, and lists all that it may reach.
    fn prepare_home(
        &self,
        job: &mut Job,
        job_context: &JobContext,
        registry_access: &RegistryAccess,
    ) -> Result<(Home, Vec<(PathBuf, PathAccess)>)> {
        let settings = self.confinement();
        let asked_for =
            [(&settings.readable, PathAccess::Read), (&settings.writable, PathAccess::Write)];
        let asked_for: Vec<_> = (asked_for.into_iter())
            .flat_map(|(places, access)| {
                places.iter().filter_map(move |place| Some((locate(place)?, access)))
            })
            .collect();
        let agb_home = self.home.canonicalize()?;
        let mirror = job_context.worktree.map(Worktree::mirror);
        let mut programs =
            job_context.shell.map(|shell| named_programs(shell.task)).unwrap_or_default();
        programs.extend(which::which(&job.program));
        let toolchains = self.confiner.toolchains.rules(&programs, &agb_home, mirror);

        let starts_over = matches!(job_context.kind, JobKind::SetUp { is_first_step: true, .. });
        let caches = job_context.caches.clone();
        let mut home = match job_context.shell {
            Some(shell) => Home::of_worktree(shell.worktree, caches.clone(), starts_over)?,
            // Several of an ad-hoc task's calls may share a worktree.
            None => Home::temporary(job_context.scratch, caches.clone())?,
        };
        // Of two things that want one place in the home, the earlier gets it.
        for (place, _) in &asked_for {
            home.link_to(place)?;
        }
        for (name, target) in &job_context.links {
            home.link(name, target)?;
        }
        for (name, content) in job_context.files.iter().chain(&registry_access.files) {
            home.write(name, content)?;
        }
        home.point_job_at(job, self.passed_on())?;
        version_managers::carry_over(job, &mut home)?;
        home.link_caches()?;
        registry_access.granted.iter().try_for_each(|place| home.link_to(place))?;
        registries::give_gem_home(&mut job.env, home.path());
        let mut seen: Vec<_> =
            toolchains.iter().filter(|(_, access)| *access == PathAccess::Read).collect();
        seen.sort_by_key(|(place, _)| place);
        for (place, _) in seen {
            home.link_to_toolchain(place)?;
        }
        job_context.carried.map_or(Ok(()), |(folder, _)| home.carry_in(folder))?;

        // The homes are hidden explicitly, since any of them may be inside a system folder that
        // jobs can read.
        let homes = owners_home().into_iter().chain([agb_home]).chain(home::owners_tool_folders());
        let mut rules: Vec<_> =
            homes.map(|home| (home, PathAccess::Hidden)).chain(toolchains).collect();
        let borrowed = job_context.worktree.iter().flat_map(|worktree| worktree.borrowed_paths());
        rules.extend(
            job_context
                .readable
                .iter()
                .cloned()
                .chain(borrowed)
                .map(|place| (place, PathAccess::Read)),
        );
        let supplied = registry_access.readable.iter().chain(&registry_access.granted);
        rules.extend(supplied.map(|place| (place.clone(), PathAccess::Read)));
        rules.extend(asked_for);
        let own = [job_context.scratch, home.path()].map(Path::to_owned).into_iter().chain(caches);
        rules.extend(
            own.chain(job_context.writable.clone()).map(|place| (place, PathAccess::Write)),
        );
        let work = job_context.worktree.map_or(job.dir.as_path(), Worktree::path);
        rules.push((work.to_owned(), PathAccess::Write));
        Ok((home, rules))
    }
}

/// Returns the programs that a project's commands name by their full paths.
fn named_programs(task: &Task) -> Vec<PathBuf> {
    let gates = task.gates.0.iter().map(|gate| &gate.command);
    let lines = gates
        .chain(task.set_up.iter().map(|step| &step.command))
        .chain(&task.check_policy.generator)
        .chain(&task.check_policy.screenshot);
    let words = lines.filter_map(|line| shlex::split(line)).flatten();
    let paths = words.filter_map(|word| locate(&word.replacen("$HOME/", "~/", 1)));
    paths.filter(|path| path.is_absolute() && is_executable(path)).collect()
}
