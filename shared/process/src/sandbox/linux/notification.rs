//! A job's system call that waits for the guard's answer, as in seccomp_unotify(2).

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use libc::{c_long, seccomp_notif, seccomp_notif_resp};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

pub(super) struct Call {
    pub(super) number: c_long,
    pub(super) args: [u64; 6],
    /// The calling thread's folder in `/proc`.
    pub(super) caller: PathBuf,
    id: u64,
    notifications: Arc<OwnedFd>,
}

pub(super) enum Answer {
    /// The kernel goes on to make the call.
    Proceed,
    /// The guard has done what was asked.
    Done,
    Fail(i32),
}

pub(super) enum Address {
    Ip(SocketAddr),
    Path(PathBuf),
    /// An abstract or unnamed Unix socket, or the kernel itself.
    Local,
    Other,
}

impl Call {
    /// Waits for the next call. Returns `None` once all the job's processes are gone.
    #[expect(unsafe_code, reason = "no library wraps this ioctl")]
    pub(super) fn next(notifications: &Arc<OwnedFd>) -> Option<Self> {
        loop {
            let mut waiting = [PollFd::new(notifications, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut waiting, None)).ok()?;
            if !waiting[0].revents().contains(PollFlags::IN) {
                return None;
            }
            // SAFETY: the structure is plain numbers, and the request fills in one of just this type.
            let received = unsafe {
                let mut notice: seccomp_notif = std::mem::zeroed();
                let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
                (libc::ioctl(notifications.as_raw_fd(), request, &mut notice) == 0)
                    .then_some(notice)
            };
            // It fails if the caller was interrupted meanwhile.
            if let Some(seccomp_notif { id, pid, data, .. }) = received {
                let caller = format!("/proc/{pid}").into();
                let notifications = notifications.clone();
                return Some(Self {
                    number: data.nr.into(),
                    args: data.args,
                    caller,
                    id,
                    notifications,
                });
            }
        }
    }

    #[expect(unsafe_code, reason = "no library wraps this ioctl")]
    pub(super) fn answer(self, answer: Answer) {
        let (error, flags) = match answer {
            Answer::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Done => (0, 0),
            Answer::Fail(errno) => (-errno, 0),
        };
        let mut response = seccomp_notif_resp { id: self.id, val: 0, error, flags };
        let request = libc::SECCOMP_IOCTL_NOTIF_SEND;
        // SAFETY: the request reads a structure of just this type. It fails if the caller is gone.
        unsafe { libc::ioctl(self.notifications.as_raw_fd(), request, &mut response) };
    }

    /// Reads the caller's memory, up to the end of what is mapped.
    pub(super) fn read(&self, pointer: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let length = File::open(self.caller.join("mem"))?.read_at(&mut bytes, pointer)?;
        bytes.truncate(length);
        Ok(bytes)
    }

    pub(super) fn path_at(&self, pointer: u64) -> io::Result<PathBuf> {
        let bytes = self.read(pointer, libc::PATH_MAX as usize)?;
        let text = CStr::from_bytes_until_nul(&bytes).map_err(|_| Errno::NAMETOOLONG)?;
        Ok(OsStr::from_bytes(text.to_bytes()).into())
    }

    /// Reads a `sockaddr`.
    pub(super) fn address_at(&self, pointer: u64, length: u32) -> io::Result<Address> {
        let bytes = self.read(pointer, size_of::<libc::sockaddr_storage>().min(length as usize))?;
        let (family, rest) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
        let port = || rest.first_chunk().map(|port| u16::from_be_bytes(*port));
        let v4 = || Some(SocketAddr::from((*rest.get(2..)?.first_chunk::<4>()?, port()?)));
        let v6 = || Some(SocketAddr::from((*rest.get(6..)?.first_chunk::<16>()?, port()?)));
        Ok(match u16::from_ne_bytes(*family).into() {
            libc::AF_INET => Address::Ip(v4().ok_or(Errno::INVAL)?),
            libc::AF_INET6 => Address::Ip(v6().ok_or(Errno::INVAL)?),
            libc::AF_UNIX => match rest.split(|byte| *byte == 0).next() {
                None | Some([]) => Address::Local,
                Some(path) => Address::Path(OsStr::from_bytes(path).into()),
            },
            // A datagram socket takes the rest for an IPv4 address. Zeroes only undo a connection.
            libc::AF_UNSPEC => v4().filter(|to| to.port() != 0).map_or(Address::Local, Address::Ip),
            libc::AF_NETLINK => Address::Local,
            _ => Address::Other,
        })
    }

    /// Returns the real path of the file that the caller means by `path`, from its descriptor
    /// `folder`. Returns `None` if that file is in no folder, as a pipe is.
    pub(super) fn locate(
        &self,
        folder: i32,
        path: &Path,
        follows: bool,
    ) -> io::Result<Option<PathBuf>> {
        let start = match folder {
            libc::AT_FDCWD => self.caller.join("cwd"),
            descriptor => self.descriptor(descriptor),
        };
        let (path, follows) = match path.strip_prefix("/proc/self") {
            Ok(rest) => (self.caller.join(rest), follows),
            Err(_) if path.as_os_str().is_empty() => (start, true),
            Err(_) => (start.join(path), follows),
        };
        let last_link = if follows { OFlags::empty() } else { OFlags::NOFOLLOW };
        let flags = OFlags::PATH | OFlags::CLOEXEC | last_link;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        let real = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        Ok((real.is_absolute() && file.metadata()?.nlink() > 0).then_some(real))
    }

    /// Returns the inode of the socket that is the call's first argument, if that is a TCP socket.
    pub(super) fn tcp_socket(&self) -> io::Result<Option<u64>> {
        let socket = self.descriptor(self.args[0] as i32);
        let mut protocol = [0; 32];
        rustix::fs::getxattr(&socket, "system.sockprotoname", &mut protocol)?;
        let is_tcp = protocol.starts_with(b"TCP") || protocol.starts_with(b"MPTCP");
        is_tcp.then(|| Ok(socket.metadata()?.ino())).transpose()
    }

    /// Duplicates the socket that is the call's first argument into this process.
    pub(super) fn share_socket(&self) -> io::Result<OwnedFd> {
        let status = fs::read_to_string(self.caller.join("status"))?;
        let process =
            status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        let process =
            pidfd_open(process.and_then(Pid::from_raw).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        Ok(pidfd_getfd(process, self.args[0] as i32, PidfdGetfdFlags::empty())?)
    }

    fn descriptor(&self, number: i32) -> PathBuf {
        self.caller.join(format!("fd/{number}"))
    }
}
