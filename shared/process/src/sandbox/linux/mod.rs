//! The two sandboxes of Linux: bubblewrap, and Landlock for where namespaces are not allowed.
//!
//! A job starts as the [`launcher`], which sets up the sandbox and then becomes the job's program.
//! Where its connections matter, and always under Landlock, a seccomp [`filter`] hands some of its
//! system calls to a [`guard`] thread in this process.

mod bridge;
mod bubblewrap;
mod filter;
mod guard;
mod landlock;
mod launcher;
mod notification;

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use rustix::net::{Shutdown, shutdown};
use tempfile::NamedTempFile;

use self::filter::Filter;
use self::guard::Guard;
pub(crate) use self::launcher::serve_as_launcher_if_asked;
use self::launcher::{Launch, Start, Wrapper};
use super::policy::ResolvedPolicy;
use super::{Connections, Network};
use crate::{Error, Job, os};

#[derive(Clone, Debug)]
pub(super) enum Backend {
    /// This holds the path of `bwrap`.
    Bubblewrap(PathBuf),
    Landlock,
}

pub(super) fn find(try_out: impl Fn(&Backend) -> Result<(), String>) -> Result<Backend, String> {
    let bubblewrap = match which::which("bwrap").map(Backend::Bubblewrap) {
        Err(_) => "bwrap is not on PATH".to_owned(),
        Ok(backend) => match try_out(&backend) {
            Ok(()) => return Ok(backend),
            Err(why) => format!("bwrap fails ({why})"),
        },
    };
    try_out(&Backend::Landlock).map(|()| Backend::Landlock).map_err(|why| {
        format!(
            "{bubblewrap}, and Landlock fails ({why}); install bubblewrap and allow it user \
             namespaces, or boot Linux 5.19 or later with Landlock"
        )
    })
}

impl Backend {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Bubblewrap(_) => "bubblewrap",
            Self::Landlock => "landlock",
        }
    }

    pub(super) fn gaps(&self) -> Option<&'static str> {
        matches!(self, Self::Landlock).then_some(
            "unlike bubblewrap it shows a job other processes, your terminals and /dev/shm, and \
             gives it no /tmp",
        )
    }

    pub(super) fn confine(
        &self,
        job: &mut Job,
        policy: ResolvedPolicy,
    ) -> io::Result<SandboxHandle> {
        let is_closed = matches!(policy.network, Network::Only(_));
        let mut hosts_file = None;
        let mut grants = None;
        let (wrapper, filter) = match self {
            Self::Bubblewrap(program) => {
                hosts_file = bubblewrap::hosts_file(&policy.network)?;
                let hosts = hosts_file.as_ref().map(NamedTempFile::path);
                let options = bubblewrap::options(&policy, &job.dir, hosts);
                let is_open = matches!(policy.network, Network::Open);
                let wrapper = Wrapper { program: program.clone().into(), options };
                (Some(wrapper), (!is_open).then_some(Filter::Connections))
            }
            Self::Landlock => {
                grants = Some(landlock::grants(&policy));
                (None, Some(Filter::Everything { is_closed }))
            }
        };
        let name = format!("agb-launcher-{:032x}", fastrand::u128(..));
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        let launch = Launch {
            program: std::mem::replace(&mut job.program, os::own_executable()?.into()),
            args: std::mem::replace(&mut job.args, launcher::arguments(&name)),
            // A variable such as `LD_LIBRARY_PATH` must not act on what is still outside the
            // sandbox.
            env: std::mem::take(&mut job.env).into_iter().collect(),
            has_own_network: is_closed && wrapper.is_some(),
            grants,
            filter,
        };

        let connections = Arc::<Mutex<Connections>>::default();
        let socket = listener.try_clone()?;
        let seen = connections.clone();
        let start = thread::Builder::new().spawn(move || {
            let start = launcher::instruct(&socket, wrapper.as_ref(), &launch);
            match start.map_err(|_| Error::NoSandbox)? {
                Start::Failed(source) => return Err(Error::of_start(launch.program, source)),
                Start::Unguarded => {}
                Start::Guarded { notifications, inner_listener } => {
                    let guard = Guard::new(policy, wrapper.is_none(), inner_listener, seen);
                    thread::Builder::new().spawn(move || guard.serve(notifications))?;
                }
            }
            Ok(())
        })?;
        Ok(SandboxHandle { listener, start: Some(start), connections, _hosts_file: hosts_file })
    }
}

/// Owns what runs outside a sandbox for the job in it.
pub struct SandboxHandle {
    listener: UnixListener,
    start: Option<JoinHandle<Result<(), Error>>>,
    connections: Arc<Mutex<Connections>>,
    _hosts_file: Option<NamedTempFile>,
}

impl SandboxHandle {
    /// Returns the connections of a job that is over. It is an error if the job's program never
    /// started.
    pub fn end(mut self) -> Result<Connections, Error> {
        self.stop_listening();
        let start = self.start.take().and_then(|thread| thread.join().ok());
        start.ok_or(Error::NoSandbox)??;
        Ok(self.connections.lock().unwrap_or_else(PoisonError::into_inner).clone())
    }

    /// Wakes the thread that waits for a launcher, in case none has come.
    fn stop_listening(&self) {
        _ = shutdown(&self.listener, Shutdown::Both);
    }
}

impl Drop for SandboxHandle {
    fn drop(&mut self) {
        self.stop_listening();
    }
}
