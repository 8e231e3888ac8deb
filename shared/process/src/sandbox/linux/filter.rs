//! The seccomp filter that says which of a job's system calls go to its guard.

use std::io;
use std::mem::offset_of;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{c_long, seccomp_data, sock_filter};
use serde::{Deserialize, Serialize};

/// `AUDIT_ARCH_X86_64` and `AUDIT_ARCH_AARCH64` of linux/audit.h.
const NATIVE: u32 = if cfg!(target_arch = "x86_64") { 0xC000_003E } else { 0xC000_00B7 };
/// x86-64 numbers the calls of its 32-bit variant from here.
const FIRST_FOREIGN_CALL: u32 = 0x4000_0000;

// Calls that are too new for the libc crate. They have the same number on every processor.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;

/// How a call names the file that it changes. The first argument is a path or a descriptor.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Path,
    /// A path whose last link is not followed.
    Link,
    Descriptor,
    /// A folder's descriptor and a path, with the position of the flags if there are any.
    At(Option<usize>),
}

/// The calls that change a file without opening it for writing, which Landlock lets through.
pub(super) const FILE_CHANGES: &[(c_long, Target)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Target::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Target::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, Target::At(None)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Target::Link),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, Target::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, Target::Path),
    (libc::SYS_fchmod, Target::Descriptor),
    (libc::SYS_fchmodat, Target::At(None)),
    (FCHMODAT2, Target::At(Some(3))),
    (libc::SYS_fchown, Target::Descriptor),
    (libc::SYS_fchownat, Target::At(Some(4))),
    (libc::SYS_fremovexattr, Target::Descriptor),
    (libc::SYS_fsetxattr, Target::Descriptor),
    (libc::SYS_lremovexattr, Target::Link),
    (libc::SYS_lsetxattr, Target::Link),
    (libc::SYS_removexattr, Target::Path),
    (REMOVEXATTRAT, Target::At(Some(2))),
    (libc::SYS_setxattr, Target::Path),
    (SETXATTRAT, Target::At(Some(2))),
    (FILE_SETATTR, Target::At(Some(4))),
    (libc::SYS_truncate, Target::Path),
    (libc::SYS_utimensat, Target::At(Some(3))),
];

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Filter {
    /// The guard sees only connections. This is for a job that its namespaces confine without the
    /// guard.
    Connections,
    /// The guard sees every call that Landlock does not stop by itself.
    Everything { is_closed: bool },
}

impl Filter {
    /// Installs the filter on the calling thread, and returns the descriptor that the guard reads.
    #[expect(unsafe_code, reason = "no library installs a filter that notifies")]
    pub(super) fn install(self) -> io::Result<OwnedFd> {
        let mut code = self.code();
        let program = libc::sock_fprog { len: code.len() as u16, filter: code.as_mut_ptr() };
        rustix::thread::set_no_new_privs(true)?;
        // Before Linux 5.19 a signal can always interrupt a call that waits for the guard.
        for waiting in [libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0] {
            let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | waiting;
            // SAFETY: the kernel only copies `program`, which points at all of `code`.
            let descriptor = unsafe {
                libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
            };
            if descriptor >= 0 {
                // SAFETY: the call has just opened it.
                return Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) });
            }
        }
        Err(io::Error::other(format!("seccomp: {}", io::Error::last_os_error())))
    }

    fn code(self) -> Vec<sock_filter> {
        let allow = libc::SECCOMP_RET_ALLOW;
        let notify = libc::SECCOMP_RET_USER_NOTIF;
        let absent = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
        let foreign = if matches!(self, Self::Connections) { allow } else { absent };
        let mut code = vec![
            load(offset_of!(seccomp_data, arch)),
            jump(libc::BPF_JEQ, NATIVE, 1, 0),
            answer(foreign),
            load(offset_of!(seccomp_data, nr)),
            jump(libc::BPF_JGE, FIRST_FOREIGN_CALL, 0, 1),
            answer(foreign),
        ];
        let always =
            |call: c_long, action| [jump(libc::BPF_JEQ, call as u32, 0, 1), answer(action)];
        let by_argument = |call: c_long, index: usize, value: u32, [if_equal, if_not]: [u32; 2]| {
            [
                jump(libc::BPF_JEQ, call as u32, 0, 4),
                load(offset_of!(seccomp_data, args) + 8 * index),
                jump(libc::BPF_JEQ, value, 0, 1),
                answer(if_equal),
                answer(if_not),
            ]
        };
        code.extend(
            [libc::SYS_connect, libc::SYS_listen].map(|call| always(call, notify)).concat(),
        );
        if let Self::Everything { is_closed } = self {
            code.extend(FILE_CHANGES.iter().flat_map(|(call, _)| always(*call, notify)));
            // io_uring makes calls that no filter sees. The kernel's keyrings hold the owner's
            // Kerberos tickets and keys.
            let barred = [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key];
            code.extend(barred.map(|call| always(call, absent)).concat());
            // The guard could not read the arguments of a process that had made itself undumpable.
            let pretend = libc::SECCOMP_RET_ERRNO;
            let dumpable = libc::PR_SET_DUMPABLE as u32;
            code.extend(by_argument(libc::SYS_prctl, 0, dumpable, [pretend, allow]));
            if is_closed {
                code.extend(by_argument(libc::SYS_sendto, 5, 0, [allow, notify]));
                let sending = [libc::SYS_sendmsg, libc::SYS_sendmmsg];
                code.extend(sending.map(|call| always(call, notify)).concat());
            }
        }
        code.push(answer(allow));
        code
    }
}

fn load(offset: usize) -> sock_filter {
    let code = (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16;
    sock_filter { code, jt: 0, jf: 0, k: offset as u32 }
}

/// Skips some instructions, by how the loaded word compares with `value`.
fn jump(comparison: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    let code = (libc::BPF_JMP | comparison | libc::BPF_K) as u16;
    sock_filter { code, jt: if_true, jf: if_false, k: value }
}

fn answer(action: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k: action }
}
