//! Linux: the process table is `/proc`, and a keeper is a child subreaper.
//!
//! `/proc` is read directly because sysinfo turns start times into wall-clock seconds, which
//! change whenever the clock is set.

use std::collections::HashSet;
use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{fs, io};

use rustix::process::{getpid, set_child_subreaper};

use super::{Identity, Process};

pub(crate) const KEEPER_ADOPTS_ORPHANS: bool = true;

/// Start times count from boot, so they mean something only together with this.
static BOOT: LazyLock<String> = LazyLock::new(|| {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
});

/// Returns a path to this very program, which works even after an upgrade has replaced its file.
pub(crate) fn own_executable() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub(crate) fn become_keeper(name: &CStr) -> io::Result<()> {
    // Otherwise `top` would show "exe".
    rustix::thread::set_name(name)?;
    Ok(set_child_subreaper(Some(getpid()))?)
}

pub(crate) fn processes() -> io::Result<Vec<Process>> {
    Ok(pids()?.filter_map(process).collect())
}

pub(crate) fn process(pid: i32) -> Option<Process> {
    parse_stat(pid, &String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?))
}

/// Returns the processes that were started with `assignment` (`NAME=value`) in their environment.
pub(crate) fn with_variable(assignment: &str) -> io::Result<HashSet<Identity>> {
    let has_it = |pid: &i32| {
        fs::read(format!("/proc/{pid}/environ"))
            .is_ok_and(|all| all.split(|&byte| byte == 0).any(|one| one == assignment.as_bytes()))
    };
    Ok(pids()?.filter(has_it).filter_map(process).map(|process| process.id).collect())
}

fn pids() -> io::Result<impl Iterator<Item = i32>> {
    Ok(fs::read_dir("/proc")?.filter_map(|file| file.ok()?.file_name().to_str()?.parse().ok()))
}

fn parse_stat(pid: i32, stat: &str) -> Option<Process> {
    // The name before the last parenthesis may hold anything, parentheses included.
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_ascii_whitespace().collect();
    // The fields are numbered as in proc_pid_stat(5).
    let field = |number: usize| fields.get(number - 3).copied();
    let state = field(3)?;
    let threads = field(20)?.parse::<u32>().ok()?;
    Some(Process {
        id: Identity { pid, started: format!("{}+{}", *BOOT, field(22)?) },
        parent: field(4)?.parse().ok()?,
        group: field(5)?.parse().ok()?,
        session: field(6)?.parse().ok()?,
        // A process whose first thread has exited shows as a zombie while the others run on.
        alive: !matches!(state, "Z" | "X") || threads > 1,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(name: &str, state: char, threads: u32) -> Process {
        let stat = format!("9 ({name}) {state} 8 7 6 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 55 0");
        parse_stat(9, &stat).unwrap()
    }

    #[test]
    fn a_name_cannot_pass_for_other_fields() {
        let process = parse("x) Z 1 1 1 (", 'S', 1);
        assert_eq!((process.parent, process.group, process.session), (8, 7, 6));
        assert!(process.alive && process.id.started.ends_with("+55"));
    }

    #[test]
    fn a_process_is_alive_until_its_last_thread_exits() {
        assert!(parse("node", 'Z', 2).alive);
        assert!(!parse("node", 'Z', 1).alive);
    }
}
