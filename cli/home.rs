//! The folder that holds a machine's state, and the locks that say who is using it.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use agb_model::MemberRole;
use agb_proto::remote::Membership;
use anyhow::{Context, Result, ensure};

#[derive(Debug, clap::Args)]
pub(crate) struct HomeArg {
    /// The folder for agb's state and its agb.toml [default: $AGB_HOME, or the platform's data folder]
    #[arg(long, value_name = "DIR", global = true)]
    home: Option<PathBuf>,
}

impl HomeArg {
    pub(crate) fn path(&self) -> Result<PathBuf> {
        let named = std::env::var_os("AGB_HOME").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let path =
            self.home.clone().or(named).or_else(|| Some(dirs::data_local_dir()?.join("agb")));
        path.context("this user has no home folder; set AGB_HOME")
    }

    pub(crate) fn open(&self) -> Result<Home> {
        Home::open(&self.path()?)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Home(PathBuf);

/// A role that only one process at a time may have in a home.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Coordinator,
    /// The agent of the home's own coordinator.
    Agent,
    /// The agent of a coordinator that the home has joined.
    Worker,
}

/// A lock is held until it is dropped, or its process ends in any way.
pub(crate) struct Lock {
    _file: File,
}

impl Home {
    /// Makes the folder if need be, and closes it to other users: its socket asks for no password.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(path)?;
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
            path.canonicalize()
        };
        open().map(Self).with_context(|| format!("could not use {} as agb's home", path.display()))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn membership(&self, role: MemberRole) -> Result<Option<Membership>> {
        Membership::load(&self.0, role)
    }

    /// Refuses if the coordinator is on another machine, where it could not reach a local checkout.
    pub(crate) fn require_local_coordinator(&self) -> Result<&Self> {
        ensure!(
            self.membership(MemberRole::Operator)?.is_none(),
            "this needs a checkout on its coordinator's machine, and this home has joined another; \
             run it there, or here with another --home"
        );
        Ok(self)
    }

    pub(crate) fn has_daemon(&self, role: Role) -> Result<bool> {
        Ok(try_lock(self.lock_file(&format!("{}-daemon", role.name()))?)?.is_none())
    }

    pub(crate) fn try_lock(&self, role: Role) -> Result<Option<Lock>> {
        try_lock(self.lock_file(role.name())?)
    }

    /// Takes `role` for a daemon. It waits for any command that has the role, and refuses if
    /// another daemon has it.
    pub(crate) async fn lock_for_daemon(&self, role: Role) -> Result<[Lock; 2]> {
        let name = role.name();
        let daemon_lock = try_lock(self.lock_file(&format!("{name}-daemon"))?)?;
        let program = if role == Role::Coordinator { "agb-coordinator" } else { "agb-agent" };
        let daemon_lock = daemon_lock
            .with_context(|| format!("{program} is running already for {}", self.0.display()))?;
        if let Some(lock) = self.try_lock(role)? {
            return Ok([lock, daemon_lock]);
        }
        tracing::info!("waiting for an agbctl command that is acting as the {name}");
        let file = self.lock_file(name)?;
        let file = tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await??;
        Ok([Lock { _file: file }, daemon_lock])
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.0.join(format!("{name}.lock"));
        let file = File::options().write(true).create(true).truncate(false).open(&path);
        file.with_context(|| format!("could not open {}", path.display()))
    }
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Coordinator => "coordinator",
            Self::Agent => "agent",
            Self::Worker => "worker",
        }
    }
}

fn try_lock(file: File) -> Result<Option<Lock>> {
    match file.try_lock() {
        Ok(()) => Ok(Some(Lock { _file: file })),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => {
            Err(error).context("could not lock a file in agb's home")
        }
    }
}
