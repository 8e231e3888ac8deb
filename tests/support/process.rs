//! A process that a test started. It is killed when the test ends, and its output is shown if the
//! test failed.

use std::fs;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{assert_has, wait_for, wait_until};

pub(crate) struct Running {
    child: Child,
    line: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub(crate) struct Done {
    /// The exit code, or `None` if a signal ended it.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        let line =
            format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
        Self { child: command.spawn().unwrap(), line, stdout, stderr }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Kills it with SIGKILL, and returns when it is gone.
    pub(crate) fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }

    pub(crate) fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// The whole lines of stdout so far, as JSON.
    pub(crate) fn json_lines(&self) -> Vec<Value> {
        let stdout = self.stdout();
        let lines = stdout.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub(crate) fn await_stderr(&self, part: &str) {
        let has_said = || self.stderr().contains(part);
        let what = format!("{} to say {part:?}", self.line);
        wait_until(&what, || has_said() || !is_alive(&self.pid().to_string()));
        assert!(has_said(), "it was too late for {what}");
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> Done {
        let status = wait_for(&format!("{} to end", self.line), || self.child.try_wait().unwrap());
        Done { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    #[track_caller]
    pub(crate) fn stop(self, signal: Signal) -> Done {
        self.signal(signal);
        self.finish()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- {}\n{}{}", self.line, self.stdout(), self.stderr());
        }
    }
}

impl Done {
    #[track_caller]
    pub(crate) fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn json(&self, code: i32) -> Value {
        serde_json::from_str(&self.exits(code).stdout).unwrap()
    }

    /// Asserts that it exited with 1, printed no result, and said `why`.
    #[track_caller]
    pub(crate) fn refuses(&self, why: &str) {
        assert_has(&self.exits(1).stderr, why);
        assert_eq!(self.stdout, "");
    }
}

/// A zombie does not count as alive, since in a container nobody may reap it.
pub(crate) fn is_alive(pid: &str) -> bool {
    let pid = sysinfo::Pid::from_u32(pid.parse().unwrap());
    let mut system = sysinfo::System::new().unwrap();
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), true);
    system.process(pid).is_some_and(|process| process.status() != sysinfo::ProcessStatus::Zombie)
}
