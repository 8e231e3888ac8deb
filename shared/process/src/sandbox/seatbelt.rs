//! The sandbox of macOS, through `sandbox-exec`. This has never run on a Mac.
//!
//! In a profile, the last rule that matches wins. Paths are passed as parameters, so none is quoted.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;

use super::policy::ResolvedPolicy;
use super::{AllowedAddress, Connections, Network, PathAccess};
use crate::{Error, Job};

const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// Denying by default also bars Apple events, `open`, launchd jobs and the writing of preferences.
/// Xcode needs too many system services to list them. `ps` is setuid and so cannot start: let out of
/// the sandbox, it would show the agent's variables, as `kern.procargs` would. The two `fcntl`
/// commands change a file that is open only for reading. Java asks for the processor by a write.
const START: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork)
(allow process-info* (target same-sandbox))
(allow signal (target same-sandbox))
(allow sysctl-read user-preference-read ipc-posix-sem ipc-posix-shm pseudo-tty)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow sysctl-write (sysctl-name "kern.grade_cputype"))
(deny system-fcntl (fcntl-command 80 110))
(allow iokit-open iokit-get-properties system-socket mach-lookup)
(deny mach-lookup (global-name-prefix "com.apple.pasteboard") (global-name-prefix "com.docker."))
(allow file-read-metadata (vnode-type DIRECTORY) (vnode-type SYMLINK))
(allow file-read* file-write-data file-ioctl (subpath "/dev"))
(allow network-bind network-inbound (local ip "*:*"))
"#;

const DNS: &str = "(allow network-outbound (literal \"/private/var/run/mDNSResponder\"))\n";

/// Apple's tools take their temporary and cache folders from the system, whatever `TMPDIR` says.
/// With this variable, the system gives them subfolders of that name.
const FOLDER_SUFFIX: &str = "DIRHELPER_USER_DIR_SUFFIX";

#[derive(Clone, Debug)]
pub(super) struct Backend;

/// Seatbelt does not report a job's connections, so this holds nothing.
pub struct SandboxHandle;

impl SandboxHandle {
    pub fn end(self) -> Result<Connections, Error> {
        Ok(Connections::default())
    }
}

pub(super) fn find(try_out: impl Fn(&Backend) -> Result<(), String>) -> Result<Backend, String> {
    try_out(&Backend).map(|()| Backend).map_err(|why| {
        format!("{PROGRAM} does not work here ({why}); start agb outside any other sandbox")
    })
}

impl Backend {
    pub(super) fn name(&self) -> &'static str {
        "seatbelt"
    }

    pub(super) fn gaps(&self) -> Option<&'static str> {
        Some("a job can talk to system services, and to local servers that start after it")
    }

    pub(super) fn confine(
        &self,
        job: &mut Job,
        policy: ResolvedPolicy,
    ) -> io::Result<SandboxHandle> {
        let mut hasher = DefaultHasher::new();
        job.env.get(OsStr::new("HOME")).hash(&mut hasher);
        let suffix = format!("agb-{:08x}", hasher.finish() as u32);
        let taken_ports = match policy.network {
            Network::Only(_) => {
                let table =
                    Command::new("/usr/sbin/netstat").args(["-an", "-p", "tcp"]).output()?;
                listening_ports(&String::from_utf8_lossy(&table.stdout))
            }
            Network::Open | Network::Watched => BTreeSet::new(),
        };
        let mut args = options(&policy, &job.dir, &suffix, &taken_ports);
        args.push(std::mem::replace(&mut job.program, PROGRAM.into()));
        job.args.splice(..0, args);
        job.env.insert(FOLDER_SUFFIX.into(), suffix.into());
        Ok(SandboxHandle)
    }
}

fn options(
    policy: &ResolvedPolicy,
    dir: &Path,
    suffix: &str,
    taken: &BTreeSet<u16>,
) -> Vec<OsString> {
    let mut options = Vec::<OsString>::new();
    let mut profile = START.to_owned();
    let mut parameter = |path: &Path| {
        let name = format!("PATH_{}", options.len() / 2);
        options.extend(["-D".into(), [name.as_ref(), path.as_os_str()].join(OsStr::new("="))]);
        format!("(param \"{name}\")")
    };
    profile += &format!(
        "(allow file-read* file-write* (regex #\"^/private/var/folders/[^/]+/[^/]+/[CT]/{suffix}(/|$)\"))\n"
    );
    for (path, access) in &policy.rules {
        let root = parameter(path);
        let place = format!("(subpath {root})");
        profile += &match access {
            PathAccess::Hidden => format!("(deny file-read* file-write* {place})\n"),
            PathAccess::Read => format!("(allow file-read* {place})\n(deny file-write* {place})\n"),
            // A job must not put a link in the place of its own folder, for the next job's rule to follow.
            PathAccess::Write => format!(
                "(allow file-read* file-write* {place})\n\
                 (deny file-write-unlink (require-all (literal {root}) (vnode-type DIRECTORY)))\n\
                 (allow network-bind network-inbound (local unix-socket {place}))\n\
                 (allow network-outbound (remote unix-socket {place}))\n"
            ),
        };
    }
    // Bun, among others, lists each folder above the one that it starts in.
    for folder in dir.ancestors().skip(1) {
        profile += &format!("(allow file-read* (literal {}))\n", parameter(folder));
    }
    profile += &match &policy.network {
        Network::Only(allowed_addresses) => closed_network(allowed_addresses, taken),
        Network::Open | Network::Watched => {
            format!("(allow network-outbound (remote ip \"*:*\"))\n{DNS}")
        }
    };
    options.extend(["-p".into(), profile.into()]);
    options
}

/// Seatbelt knows only two hosts, `localhost` and `*`. It cannot tell a job's own servers from the
/// owner's either, so the ports that are `taken` when the job starts count as the owner's.
fn closed_network(allowed_addresses: &[AllowedAddress], taken: &BTreeSet<u16>) -> String {
    let mut rules = "(allow network-outbound (remote ip \"localhost:*\"))\n".to_owned();
    for allowed in allowed_addresses.iter().filter(|allowed| !allowed.ip.is_loopback()) {
        if let Some(port) = allowed.port {
            rules += &format!("(allow network-outbound (remote tcp \"*:{port}\"))\n{DNS}");
        }
    }
    for port in taken {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, *port));
        if !allowed_addresses.iter().any(|allowed| allowed.covers(address)) {
            rules += &format!("(deny network-outbound (remote ip \"localhost:{port}\"))\n");
        }
    }
    rules
}

/// Reads the table that `netstat` prints, in which a local address ends with `.PORT`.
fn listening_ports(table: &str) -> BTreeSet<u16> {
    let listeners = table.lines().filter(|row| row.contains("LISTEN"));
    let addresses = listeners.filter_map(|row| row.split_whitespace().nth(3));
    addresses.filter_map(|address| address.rsplit('.').next()?.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_never_part_of_the_profile_and_a_longer_one_comes_later() {
        let home = r#"/a") (allow default"#;
        let worktree = r#"/a") (allow default/work"#;
        let rules = vec![(home.into(), PathAccess::Hidden), (worktree.into(), PathAccess::Write)];
        let policy = ResolvedPolicy { rules, links: Default::default(), network: Network::Open };
        let options = options(&policy, Path::new(worktree), "agb-1", &BTreeSet::new());
        let parameters = [format!("PATH_0={home}"), format!("PATH_1={worktree}")];
        assert_eq!(options[..4], ["-D", &parameters[0], "-D", &parameters[1]]);
        let profile = options.last().unwrap().to_str().unwrap();
        let place = |rule: &str| profile.find(rule).unwrap();
        let hidden = place(r#"(deny file-read* file-write* (subpath (param "PATH_0")"#);
        assert!(hidden < place(r#"(allow file-read* file-write* (subpath (param "PATH_1")"#));
        assert!(hidden < place(r#"(allow file-read* (literal (param "PATH_2")"#));
        assert!(!profile.contains(home));
        assert_eq!(profile.matches('(').count(), profile.matches(')').count());
    }

    #[test]
    fn a_closed_network_leaves_out_the_owners_servers_that_are_not_listed() {
        let table = "Proto Recv-Q Send-Q  Local Address   Foreign Address  (state)\n\
                     tcp4       0      0  127.0.0.1.5432  *.*              LISTEN\n\
                     tcp46      0      0  *.8080          *.*              LISTEN\n\
                     tcp4       0      0  10.0.0.2.50000  10.0.0.1.443     ESTABLISHED\n";
        let database =
            AllowedAddress { ip: Ipv4Addr::LOCALHOST.into(), port: Some(5432), name: None };
        assert_eq!(
            closed_network(&[database], &listening_ports(table)),
            "(allow network-outbound (remote ip \"localhost:*\"))\n\
             (deny network-outbound (remote ip \"localhost:8080\"))\n"
        );
    }
}
