//! The launcher: this same executable, started in place of a job's program to set up its sandbox.
//!
//! It connects to the process that made the job and is told what to start. Under bubblewrap it runs
//! twice, once outside and once inside, and the connection passes from the one to the other. It
//! answers with what the guard needs and, if the program cannot be started, with the reason.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::sync::mpsc;
use std::{env, thread};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg, sockopt,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::filter::Filter;
use super::landlock::{self, Grant};
use crate::os;
use crate::tree::MARK_VARIABLE;

/// A launcher's first argument, followed by the name of the socket to connect to.
const OUTSIDE: &str = "--agb-launcher";
/// Its first argument inside bubblewrap, followed by the descriptors of the connection and the
/// executable.
const INSIDE: &str = "--agb-launcher-inside";

/// A program that starts the launcher again, inside a sandbox.
#[derive(Serialize, Deserialize)]
pub(super) struct Wrapper {
    pub(super) program: OsString,
    pub(super) options: Vec<OsString>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    pub(super) program: OsString,
    pub(super) args: Vec<OsString>,
    pub(super) env: Vec<(OsString, OsString)>,
    pub(super) grants: Option<Vec<Grant>>,
    pub(super) filter: Option<Filter>,
    pub(super) has_own_network: bool,
}

pub(super) enum Start {
    Unguarded,
    Guarded {
        notifications: OwnedFd,
        /// A listener in the job's own network, if it has one.
        inner_listener: Option<TcpListener>,
    },
    Failed(io::Error),
}

pub(super) fn arguments(socket_name: &str) -> Vec<OsString> {
    vec![OUTSIDE.into(), socket_name.into()]
}

/// Instructs the launcher that comes to `listener`, and waits until it has become the program.
pub(super) fn instruct(
    listener: &UnixListener,
    wrapper: Option<&Wrapper>,
    launch: &Launch,
) -> io::Result<Start> {
    let mut socket = loop {
        let (socket, _) = listener.accept()?;
        if sockopt::socket_peercred(&socket)?.uid == rustix::process::getuid() {
            break socket;
        }
    };
    send(&socket, &wrapper)?;
    send(&socket, launch)?;

    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC;
    let receive = || recvmsg(&socket, &mut [IoSliceMut::new(&mut [0])], &mut control, flags);
    if rustix::io::retry_on_intr(receive)?.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            descriptors.extend(received);
        }
    }
    let mut descriptors = descriptors.into_iter();
    let mut errno = [0; 4];
    Ok(match (socket.read_exact(&mut errno), descriptors.next()) {
        (Ok(()), _) => Start::Failed(io::Error::from_raw_os_error(i32::from_ne_bytes(errno))),
        (Err(_), None) => Start::Unguarded,
        (Err(_), Some(notifications)) => {
            Start::Guarded { notifications, inner_listener: descriptors.next().map(Into::into) }
        }
    })
}

/// Returns at once unless this process was started as a launcher, and then it never returns.
pub(crate) fn serve_as_launcher_if_asked() {
    let args: Vec<_> =
        env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    let Err(error) = match &args[..] {
        [role, socket_name] if role == OUTSIDE => serve_outside(socket_name),
        [role, socket, executable] if role == INSIDE => {
            inherit(executable).map(drop).and_then(|()| become_program(inherit(socket)?.into()))
        }
        _ => return,
    };
    eprintln!("{error}");
    process::exit(126);
}

fn serve_outside(socket_name: &str) -> io::Result<Infallible> {
    let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(socket_name)?)?;
    let Some(Wrapper { program, options }) = receive(&socket)? else {
        return become_program(socket);
    };
    // Landlock would cost a setuid bwrap its privilege.
    if std::fs::metadata(&program)?.permissions().mode() & 0o4000 == 0 {
        landlock::bar_abstract_sockets()?;
    }
    // The launcher inside is started through this descriptor, which works even after an upgrade has
    // replaced the file.
    let executable = File::open(os::own_executable()?)?;
    for descriptor in [socket.as_fd(), executable.as_fd()] {
        fcntl_setfd(descriptor, FdFlags::empty())?;
    }
    let [socket, executable] =
        [socket.as_raw_fd(), executable.as_raw_fd()].map(|fd| fd.to_string());
    let inside = [&format!("/proc/self/fd/{executable}"), INSIDE, &socket, &executable];
    Err(Command::new(program).args(options).args(inside).exec())
}

fn become_program(mut socket: UnixStream) -> io::Result<Infallible> {
    let Launch { program, args, env, grants, filter, has_own_network } = receive(&socket)?;
    let inner_listener =
        has_own_network.then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).transpose()?;

    // A filter holds for one thread, and would stop this one from sending the filter's descriptor.
    let (to_sender, descriptors) = mpsc::channel::<Vec<OwnedFd>>();
    let sender_socket = socket.try_clone()?;
    let sender = thread::Builder::new().spawn(move || {
        send_descriptors(&sender_socket, &descriptors.recv().map_err(io::Error::other)?)
    })?;
    grants.as_deref().map(landlock::restrict).transpose()?;
    let notifications = filter.map(Filter::install).transpose()?;
    let descriptors = notifications.into_iter().chain(inner_listener.map(Into::into)).collect();
    to_sender.send(descriptors).map_err(io::Error::other)?;
    sender.join().map_err(|_| io::Error::other("the launcher failed"))??;

    let mark = env::var_os(MARK_VARIABLE).map(|mark| (MARK_VARIABLE, mark));
    let error = Command::new(program).args(args).env_clear().envs(env).envs(mark).exec();
    let errno = error.raw_os_error().unwrap_or(libc::EINVAL);
    socket.write_all(&errno.to_ne_bytes())?;
    Err(error)
}

/// Takes over a descriptor that the launcher outside has left open, so that the job does not get it.
#[expect(unsafe_code, reason = "only its number can be passed from one program to the next")]
fn inherit(number: &str) -> io::Result<OwnedFd> {
    let number = number.parse().map_err(io::Error::other)?;
    std::fs::symlink_metadata(format!("/proc/self/fd/{number}"))?;
    // SAFETY: it is open, and this runs before anything else in the process could own it.
    let descriptor = unsafe { OwnedFd::from_raw_fd(number) };
    fcntl_setfd(&descriptor, FdFlags::CLOEXEC)?;
    Ok(descriptor)
}

fn send_descriptors(socket: &UnixStream, descriptors: &[OwnedFd]) -> io::Result<()> {
    let descriptors: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

/// Sends one message. Its length goes first, so that the launcher outside reads none of what is for
/// the one inside.
fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    socket.write_all(&[&json.len().to_ne_bytes(), &json[..]].concat())
}

fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = 0_usize.to_ne_bytes();
    socket.read_exact(&mut length)?;
    let mut json = vec![0; usize::from_ne_bytes(length)];
    socket.read_exact(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}
