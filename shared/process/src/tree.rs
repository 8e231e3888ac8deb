//! Which processes are a job's, and ending them. Every signal that this crate sends is sent here.
//!
//! A process is signalled only with proof that it is the job's:
//!
//! - its pid and start time were recorded, or an earlier look found it; or
//! - it has the job's mark in its environment; or
//! - its parent is the job's; or
//! - it shares a session with one of the job's, and that one or the keeper founded the session.
//!   The only way into a session is to be born there.

use std::collections::HashSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group};

use crate::Error;
use crate::os::{self, Identity, Process};

/// The name avoids words like TOKEN, by which coding CLIs filter the environment of their tools.
pub(crate) const MARK_VARIABLE: &str = "AGB_JOB_MARK";

/// How long a process may take to die of SIGKILL.
const KILL_TIMEOUT: Duration = Duration::from_secs(30);
/// One look can miss a process that is in the middle of `fork` or `exec`.
const CONVINCING_LOOKS: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Tree {
    keeper: Option<Identity>,
    known: HashSet<Identity>,
    mark: Option<String>,
}

impl Tree {
    /// Makes a tree from the `recorded` processes, of which the keeper must be the first.
    pub(crate) fn new(recorded: Vec<Identity>, mark: Option<String>) -> Tree {
        Tree { keeper: recorded.first().cloned(), known: recorded.into_iter().collect(), mark }
    }

    /// Sends SIGTERM, then SIGKILL after `grace`, and blocks until every process is gone.
    ///
    /// `is_over` decides that before each look at the process table. It is told whether the table
    /// looks empty of the job, which is the best evidence there is without a subreaper.
    pub(crate) fn end(
        mut self,
        grace: Duration,
        mut is_over: impl FnMut(bool) -> bool,
    ) -> Result<(), Error> {
        let began = Instant::now();
        let mut pause = FIRST_PAUSE;
        let mut empty_looks = 0;
        let mut warned = false;
        let mut killed_at: Option<Instant> = None;
        while !is_over(empty_looks >= CONVINCING_LOOKS) {
            let members = self.look()?;
            let alive: Vec<&Process> = members.iter().filter(|member| member.alive).collect();
            empty_looks = if alive.is_empty() { empty_looks + 1 } else { 0 };
            if killed_at.is_some_and(|at| at.elapsed() > KILL_TIMEOUT) {
                return Err(Error::Survivors {
                    pids: alive.iter().map(|member| member.id.pid).collect(),
                });
            }
            if !warned {
                // SIGTERM is sent only once, since what starts later may be the job's own way of
                // cleaning up.
                alive.iter().for_each(|member| self.warn(member));
                warned = true;
            } else if began.elapsed() >= grace {
                killed_at.get_or_insert_with(Instant::now);
                // The keeper goes last, since it may be all that ties an orphan to the job.
                let last = alive.iter().all(|member| self.is_keeper(member));
                let due = members.iter().filter(|member| last || !self.is_keeper(member));
                due.for_each(|member| self.kill(member));
            }
            sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Ok(())
    }

    /// Returns the pids of the job's living processes in `table`.
    pub(crate) fn pids_in(&mut self, table: Vec<Process>) -> Vec<u32> {
        let alive = self.claim(table).into_iter().filter(|member| member.alive);
        alive.filter_map(|member| member.id.pid.try_into().ok()).collect()
    }

    /// Returns the job's current processes, with zombies and without the caller.
    fn look(&mut self) -> Result<Vec<Process>, Error> {
        if let Some(mark) = &self.mark {
            self.known.extend(os::with_variable(&format!("{MARK_VARIABLE}={mark}"))?);
        }
        let mut members = self.claim(os::processes()?);
        members.retain(|member| member.id.pid != getpid().as_raw_nonzero().get());
        Ok(members)
    }

    /// Picks the job's processes out of `table`, and remembers them for when their parents are gone.
    fn claim(&mut self, table: Vec<Process>) -> Vec<Process> {
        let (mut members, mut others): (Vec<_>, Vec<_>) =
            table.into_iter().partition(|process| self.known.contains(&process.id));
        let mut next = 0;
        while let Some(member) = members.get(next) {
            let pid = member.id.pid;
            let session = self.owns_session_of(member).then_some(member.session);
            let is_related =
                |other: &mut Process| other.parent == pid || Some(other.session) == session;
            for relative in others.extract_if(.., is_related) {
                self.known.insert(relative.id.clone());
                members.push(relative);
            }
            next += 1;
        }
        members
    }

    fn owns_session_of(&self, member: &Process) -> bool {
        let founder = member.session;
        founder == member.id.pid || self.keeper.as_ref().is_some_and(|keeper| keeper.pid == founder)
    }

    fn is_keeper(&self, member: &Process) -> bool {
        self.keeper.as_ref() == Some(&member.id)
    }

    fn warn(&self, member: &Process) {
        if !self.is_keeper(member) {
            signal(member, Signal::TERM);
        }
        // A stopped process could not act on it.
        signal(member, Signal::CONT);
    }

    fn kill(&self, member: &Process) {
        // A signal to a group also reaches the child that is being forked at that moment, which a
        // look at the table never can. Even a zombie shows the way to its group.
        if self.owns_session_of(member)
            && let Some(group) = pid_above_init(member.group)
            && own_group().is_some_and(|own| own != member.group)
            && confirm(member).is_some_and(|now| now.group == member.group)
        {
            let _ = kill_process_group(group, Signal::KILL);
        }
        signal(member, Signal::KILL);
    }
}

/// Signals a process. A failure needs no handling: either the process is gone, or the next look
/// finds it again.
fn signal(member: &Process, signal: Signal) {
    if let Some(pid) = confirm(member).and_then(|now| pid_above_init(now.id.pid)) {
        let _ = kill_process(pid, signal);
    }
}

/// Looks again just before a signal, since reading the whole table takes a while.
fn confirm(member: &Process) -> Option<Process> {
    os::process(member.id.pid).filter(|now| now.id == member.id)
}

/// Reads this process's group from the table. It is 0 under some inits, which `getpgrp` cannot
/// return.
fn own_group() -> Option<i32> {
    os::process(getpid().as_raw_nonzero().get()).map(|own| own.group)
}

/// Refuses pids below 2, since `kill` takes 0 and -1 for whole groups of processes.
fn pid_above_init(raw: i32) -> Option<Pid> {
    if raw > 1 { Pid::from_raw(raw) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEEPER: i32 = 10;

    fn id(pid: i32) -> Identity {
        Identity { pid, started: "then".into() }
    }

    fn process(pid: i32, parent: i32, session: i32) -> Process {
        Process { id: id(pid), parent, group: pid, session, alive: true }
    }

    fn claimed(tree: &mut Tree, table: &[Process]) -> Vec<i32> {
        let mut pids: Vec<_> =
            tree.claim(table.to_vec()).iter().map(|member| member.id.pid).collect();
        pids.sort();
        pids
    }

    #[test]
    fn descendants_are_claimed_and_remembered_as_orphans() {
        let mut tree = Tree::new(vec![id(KEEPER)], None);
        let table = [process(12, 11, 12), process(11, KEEPER, KEEPER), process(KEEPER, 5, KEEPER)];
        assert_eq!(claimed(&mut tree, &table), [KEEPER, 11, 12]);
        assert_eq!(claimed(&mut tree, &[process(12, 1, 12), process(5, 1, 5)]), [12]);
    }

    #[test]
    fn the_heir_to_a_pid_is_a_stranger_and_so_is_its_family() {
        let mut tree = Tree::new(vec![id(KEEPER)], None);
        let mut heir = process(KEEPER, 1, KEEPER);
        heir.id.started = "later".into();
        assert_eq!(claimed(&mut tree, &[heir, process(11, KEEPER, KEEPER)]), [0; 0]);
    }

    #[test]
    fn a_dead_keepers_session_is_claimed_only_through_a_member() {
        let mut tree = Tree::new(vec![id(KEEPER), id(11)], None);
        let orphan = || process(12, 1, KEEPER);
        assert_eq!(claimed(&mut tree, &[orphan()]), [0; 0]);
        assert_eq!(claimed(&mut tree, &[orphan(), process(11, 1, KEEPER)]), [11, 12]);
    }

    #[test]
    fn a_keeper_still_in_its_supervisors_session_does_not_claim_it() {
        let mut tree = Tree::new(vec![id(KEEPER)], None);
        let table = [process(4, 1, 4), process(5, 4, 4), process(KEEPER, 5, 4)];
        assert_eq!(claimed(&mut tree, &table), [KEEPER]);
    }
}
