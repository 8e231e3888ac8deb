//! The guard: a thread outside the sandbox that answers the calls which a job's filter holds up.
//!
//! Under bubblewrap the job's namespaces confine it. The guard only lets it through to what it may
//! reach, and notes what it may not. Under Landlock the guard alone restricts the network. The
//! kernel reads a call's arguments again after the guard has, so there a program that rewrites them
//! from a second thread can get past it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::mem::offset_of;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::bridge::Bridge;
use super::filter::{FILE_CHANGES, Target};
use super::notification::{Address, Answer, Call};
use crate::sandbox::policy::ResolvedPolicy;
use crate::sandbox::{AllowedAddress, Connections, Network, PathAccess};

const MAX_NOTED: usize = 256;
const DNS_PORT: u16 = 53;
/// The state of a listener in `/proc/net/tcp`.
const LISTENING: &str = "0A";

pub(super) struct Guard {
    policy: ResolvedPolicy,
    is_landlock: bool,
    /// This is `None` if the job shares the machine's network.
    bridge: Option<Bridge>,
    /// The inodes of the sockets that the job has listened on.
    own_listeners: BTreeSet<u64>,
    /// The ports that such a socket was found on.
    own_ports: BTreeSet<u16>,
    connections: Arc<Mutex<Connections>>,
}

enum Decision {
    Answer(Answer),
    Bridge(SocketAddr),
}

const PROCEED: Decision = Decision::Answer(Answer::Proceed);
const DENY: Decision = Decision::Answer(Answer::Fail(libc::EACCES));

impl Guard {
    pub(super) fn new(
        policy: ResolvedPolicy,
        is_landlock: bool,
        inner_listener: Option<TcpListener>,
        connections: Arc<Mutex<Connections>>,
    ) -> Self {
        Self {
            policy,
            is_landlock,
            bridge: inner_listener.map(Bridge::new),
            own_listeners: BTreeSet::new(),
            own_ports: BTreeSet::new(),
            connections,
        }
    }

    /// Answers the job's calls, and returns once all its processes are gone.
    pub(super) fn serve(mut self, notifications: OwnedFd) {
        let notifications = Arc::new(notifications);
        while let Some(call) = Call::next(&notifications) {
            match (self.decide(&call), &self.bridge) {
                (Ok(Decision::Bridge(address)), Some(bridge)) => bridge.connect(call, address),
                (Ok(Decision::Answer(answer)), _) => call.answer(answer),
                (Err(error), _) if self.is_landlock => {
                    call.answer(Answer::Fail(error.raw_os_error().unwrap_or(libc::EACCES)));
                }
                (Ok(Decision::Bridge(_)), None) | (Err(_), _) => call.answer(Answer::Proceed),
            }
        }
    }

    fn decide(&mut self, call: &Call) -> io::Result<Decision> {
        let [_, second, third, _, fifth, sixth] = call.args;
        match call.number {
            libc::SYS_listen => {
                self.own_listeners.extend(call.tcp_socket()?);
                Ok(PROCEED)
            }
            libc::SYS_connect => self.decide_address(call, call.address_at(second, third as u32)?),
            libc::SYS_sendto => self.decide_address(call, call.address_at(fifth, sixth as u32)?),
            libc::SYS_sendmsg => self.decide_messages(call, 1),
            libc::SYS_sendmmsg => self.decide_messages(call, (third as u32).min(1024)),
            number => match FILE_CHANGES.iter().find(|(known, _)| *known == number) {
                Some((_, target)) => Ok(self.decide_file(changed_file(call, *target)?)),
                None => Ok(DENY),
            },
        }
    }

    fn decide_file(&self, file: Option<PathBuf>) -> Decision {
        let is_writable = |file: PathBuf| {
            file.starts_with("/dev") || self.policy.access_to(&file) == PathAccess::Write
        };
        if file.is_none_or(is_writable) { PROCEED } else { DENY }
    }

    /// Checks each message, since each may name its own address.
    fn decide_messages(&mut self, call: &Call, count: u32) -> io::Result<Decision> {
        for index in 0..u64::from(count) {
            let start = call.args[1].wrapping_add(index * size_of::<libc::mmsghdr>() as u64);
            let header = call.read(start, offset_of!(libc::msghdr, msg_iov))?;
            let name = header.split_first_chunk().and_then(|(pointer, rest)| {
                Some((u64::from_ne_bytes(*pointer), u32::from_ne_bytes(*rest.first_chunk()?)))
            });
            let (pointer, length) = name.ok_or(rustix::io::Errno::FAULT)?;
            if pointer != 0 && length != 0 {
                let decision = self.decide_address(call, call.address_at(pointer, length)?)?;
                if matches!(decision, Decision::Answer(Answer::Fail(_))) {
                    return Ok(decision);
                }
            }
        }
        Ok(PROCEED)
    }

    fn decide_address(&mut self, call: &Call, address: Address) -> io::Result<Decision> {
        Ok(match address {
            Address::Ip(address) => self.decide_ip(call, plain(address))?,
            Address::Path(path) if self.is_landlock => {
                self.decide_file(call.locate(libc::AT_FDCWD, &path, true)?)
            }
            Address::Other if self.is_landlock => DENY,
            Address::Path(_) | Address::Local | Address::Other => PROCEED,
        })
    }

    fn decide_ip(&mut self, call: &Call, address: SocketAddr) -> io::Result<Decision> {
        let is_tcp = call.tcp_socket()?.is_some();
        let is_loopback = address.ip().is_loopback();
        if is_tcp && is_loopback && self.is_own(call, address.port()) {
            return Ok(PROCEED);
        }
        let allowed_addresses = match &self.policy.network {
            Network::Only(allowed_addresses) => allowed_addresses,
            Network::Watched if is_tcp => {
                self.note(address, |connections| &mut connections.made);
                return Ok(PROCEED);
            }
            Network::Watched | Network::Open => return Ok(PROCEED),
        };
        if !is_tcp {
            // Data could be smuggled out in a DNS query, so DNS is only for a job that has names to
            // look up.
            let is_allowed = match address.port() {
                DNS_PORT => allowed_addresses.iter().any(|allowed| allowed.name.is_some()),
                _ => is_loopback,
            };
            return Ok(if is_allowed || !self.is_landlock { PROCEED } else { DENY });
        }
        if allowed_addresses.iter().any(|allowed: &AllowedAddress| allowed.covers(address)) {
            return Ok(Decision::Bridge(address));
        }
        // A job that waits for its own server to come up has been refused nothing.
        let has_server = || listeners(Path::new("/proc/self"), address.port()).next().is_some();
        if !is_loopback || has_server() {
            self.note(address, |connections| &mut connections.refused);
        }
        let errno = if is_loopback { libc::ECONNREFUSED } else { libc::ENETUNREACH };
        Ok(if self.is_landlock { Decision::Answer(Answer::Fail(errno)) } else { PROCEED })
    }

    /// Returns whether the job itself listens on `port`, and nobody else does.
    fn is_own(&mut self, call: &Call, port: u16) -> bool {
        if !self.own_listeners.is_empty() && !self.own_ports.contains(&port) {
            let found: BTreeSet<_> = listeners(&call.caller, port).collect();
            if !found.is_empty() && found.is_subset(&self.own_listeners) {
                self.own_ports.insert(port);
            }
        }
        self.own_ports.contains(&port)
    }

    fn note(&self, address: SocketAddr, list: fn(&mut Connections) -> &mut BTreeSet<SocketAddr>) {
        let mut connections = self.connections.lock().unwrap_or_else(PoisonError::into_inner);
        if list(&mut connections).len() < MAX_NOTED {
            list(&mut connections).insert(address);
        }
    }
}

fn changed_file(call: &Call, target: Target) -> io::Result<Option<PathBuf>> {
    let [first, second, ..] = call.args;
    match target {
        Target::Path => call.locate(libc::AT_FDCWD, &call.path_at(first)?, true),
        Target::Link => call.locate(libc::AT_FDCWD, &call.path_at(first)?, false),
        Target::At(flags) if second != 0 => {
            let flags = flags.map_or(0, |index| call.args[index] as i32);
            call.locate(
                first as i32,
                &call.path_at(second)?,
                flags & libc::AT_SYMLINK_NOFOLLOW == 0,
            )
        }
        Target::At(_) | Target::Descriptor => call.locate(first as i32, Path::new(""), true),
    }
}

/// Returns the usual spelling of an address. To connect to no address in particular is to use
/// loopback.
fn plain(address: SocketAddr) -> SocketAddr {
    let ip = Some(address.ip().to_canonical()).filter(|ip| !ip.is_unspecified());
    SocketAddr::new(ip.unwrap_or(Ipv4Addr::LOCALHOST.into()), address.port())
}

/// Returns the inodes of the sockets that listen on `port`, in the network of `process`.
fn listeners(process: &Path, port: u16) -> impl Iterator<Item = u64> {
    let ending = format!(":{port:04X}");
    let tables = ["net/tcp", "net/tcp6"].map(|table| File::open(process.join(table)));
    // Listeners come first, and the rest is slow to read.
    let rows = tables.into_iter().flatten().flat_map(|table| {
        let rows = BufReader::new(table).lines().map_while(Result::ok).skip(1);
        rows.take_while(|row| row.split_whitespace().nth(3) == Some(LISTENING))
    });
    rows.filter_map(move |row| {
        let fields: Vec<_> = row.split_whitespace().collect();
        fields.get(9).filter(|_| fields[1].ends_with(&ending))?.parse().ok()
    })
}
