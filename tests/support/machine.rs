//! One user on one machine: a `HOME`, an `AGB_HOME` and a `PATH` that hold only what a test put there.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::landlock::usual_sandbox;
use super::outside::Outside;
use super::{Done, Repo, Running, wait_for, wait_until};

const TOOLS: [&str; 9] = ["cat", "git", "head", "ln", "mkdir", "rm", "sh", "sleep", "yes"];

/// Shell functions with which builders and gates keep in step with their test. A builder leaves its
/// other roles to the scripts `planner` and `reviewer`, if they exist.
const PRELUDE: &str = r#"
mark() { echo "${2-}" >"$MARKS/.$1.$$"; ln -f "$MARKS/.$1.$$" "$MARKS/$1"; rm "$MARKS/.$1.$$"; }
marked() { [ -e "$MARKS/$1" ]; }
await() { until marked "$1" || [ ! -d "$MARKS" ]; do sleep 0.02; done; }
write() { echo "${1-$AGB_TICKET}" >"$AGB_TICKET.txt"; }
play() { command -v $1 >/dev/null && exec $1; echo "$2"; exit; }
case ${0##*/}:${AGB_ROLE-} in
builder:plan) play planner '{"design": "Do it."}' ;;
builder:review) play reviewer '{"findings": []}' ;;
esac
"#;

pub(crate) struct Machine {
    pub(crate) dir: PathBuf,
    pub(crate) env: BTreeMap<&'static str, OsString>,
    /// The command that starts each of its programs, if any.
    pub(crate) launcher: Vec<OsString>,
    _outside: Outside,
    _scratch: TempDir,
}

impl Machine {
    /// The name of the machine's folder has a space and an accent, so that every test covers those.
    pub(crate) fn new() -> Self {
        let scratch = tempfile::Builder::new().prefix("agb é ").tempdir().unwrap();
        let dir = scratch.path().canonicalize().unwrap();
        let folders = [
            ("HOME", "user"),
            ("AGB_HOME", "agb"),
            ("PATH", "bin"),
            ("TMPDIR", "tmp"),
            ("MARKS", "marks"),
        ];
        let mut env = BTreeMap::from([("GIT_CONFIG_NOSYSTEM", "1".into())]);
        for (variable, name) in folders {
            fs::create_dir(dir.join(name)).unwrap();
            env.insert(variable, dir.join(name).into());
        }
        let _outside = Outside(dir.clone());
        let machine = Self { dir, env, launcher: Vec::new(), _outside, _scratch: scratch };
        TOOLS.iter().for_each(|tool| machine.install(tool, &find_tool(tool)));
        machine
            .write("user/.gitconfig", "[user]\nname = The Owner\nemail = owner@example.invalid\n");
        machine
    }

    /// A machine whose only provider is `script`, and its repository.
    pub(crate) fn with_builder(script: &str) -> (Self, Repo) {
        let machine = Self::new();
        machine.script("builder", script);
        machine.configure("");
        let repo = Repo::create(&machine, "shop");
        (machine, repo)
    }

    /// A machine with a builder, and no settings.
    pub(crate) fn worker(script: &str) -> Self {
        let machine = Self::new();
        machine.script("builder", script);
        machine
    }

    /// Makes its scripts see the same marks as those of `other`.
    pub(crate) fn share_marks_of(&self, other: &Self) {
        fs::remove_dir(self.dir.join("marks")).unwrap();
        symlink(other.dir.join("marks"), self.dir.join("marks")).unwrap();
    }

    /// Writes agb.toml with `settings`, in dotted keys, on top of defaults that suit most tests.
    pub(crate) fn configure(&self, settings: &str) {
        let script =
            [("providers.script.command", "['builder']"), ("pools.flash.provider", "'script'")];
        self.configure_built_in(&over(&script, settings));
    }

    /// Works like `configure`, but keeps the built-in pools.
    pub(crate) fn configure_built_in(&self, settings: &str) {
        let usual = [
            ("agent.name", "'mini'"),
            ("agent.slots", "4"),
            ("agent.pass_env", "['MARKS']"),
            ("agent.writable", "['~/../marks']"),
            ("agent.sandbox", usual_sandbox()),
            ("guards.min_disk_gb", "0"),
            ("guards.job_memory_gb", "0.01"),
            ("guards.max_agent_processes", "1000"),
            ("guards.work_on_battery", "true"),
        ];
        self.write("agb/agb.toml", over(&usual, settings));
    }

    pub(crate) fn install(&self, name: &str, program: &Path) {
        symlink(program, self.dir.join("bin").join(name)).unwrap();
    }

    /// Has its git sign commits with the key `user/key`, and trust that key. It returns false on a
    /// system with no `ssh-keygen`.
    pub(crate) fn sign_with_ssh(&self) -> bool {
        let Ok(program) = which::which("ssh-keygen") else { return false };
        self.install("ssh-keygen", &program);
        let make_key = ["-t", "ed25519", "-N", "", "-f", "user/key"];
        Running::start(self.command("ssh-keygen").args(make_key)).finish().exits(0);
        self.write("user/signers", format!("* {}", self.read("user/key.pub")));
        let signing = "[commit]\ngpgSign = true\n[user]\nsigningKey = ~/key\n\
            [gpg]\nformat = ssh\n[gpg \"ssh\"]\nallowedSignersFile = ~/signers\n";
        self.write("user/.gitconfig", self.read("user/.gitconfig") + signing);
        true
    }

    /// Puts a shell script on the `PATH`.
    pub(crate) fn script(&self, name: &str, body: &str) {
        let draft = self.write("draft", format!("#!/bin/sh\n{PRELUDE}\n{body}\n"));
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755)).unwrap();
        // Another test's child could inherit this process's handle to the file, making it "busy".
        let copy = draft.with_extension("copy");
        let copied = Command::new("/bin/cp").args([&draft, &copy]).env_clear().status();
        assert!(copied.unwrap().success());
        // It is renamed into place, since an agent may be looking for it.
        fs::rename(copy, self.dir.join("bin").join(name)).unwrap();
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes plan.json, for the repository `shop`.
    pub(crate) fn plan(&self, gate: &str, tickets: impl IntoIterator<Item = Value>) {
        self.plan_with(json!({}), gate, tickets);
    }

    /// Writes plan.json with the further keys of `plan`.
    pub(crate) fn plan_with(
        &self,
        mut plan: Value,
        gate: &str,
        tickets: impl IntoIterator<Item = Value>,
    ) {
        plan["repo"] = json!("shop");
        plan["gate"] = json!({ "test": gate });
        plan["tickets"] = tickets.into_iter().collect();
        self.write("plan.json", plan.to_string());
    }

    pub(crate) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut words = self.launcher.iter().map(Path::new).chain([program.as_ref()]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words);
        command.env_clear().envs(&self.env).current_dir(&self.dir);
        command
    }

    /// Prepares `agbctl` with a line of arguments, split as a shell would split it.
    pub(crate) fn agbctl(&self, line: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_agbctl"));
        command.args(shlex::split(line).unwrap());
        command
    }

    pub(crate) fn start(&self, line: &str) -> Running {
        Running::start(&mut self.agbctl(line))
    }

    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> Done {
        self.start(line).finish()
    }

    /// Runs `agbctl` in the folder of `repo`.
    #[track_caller]
    pub(crate) fn run_in(&self, repo: &Repo, line: &str) -> Done {
        Running::start(self.agbctl(line).current_dir(&repo.path)).finish()
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.dir.join(name)).unwrap()
    }

    pub(crate) fn start_daemon(&self, name: &str, arguments: &str) -> Running {
        let program = Path::new(env!("CARGO_BIN_EXE_agbctl")).with_file_name(name);
        Running::start(self.command(program).args(arguments.split_whitespace()))
    }

    #[track_caller]
    pub(crate) fn join_token(&self, flags: &str) -> String {
        self.run(&format!("join-token {flags}"))
            .exits(0)
            .stdout
            .strip_suffix('\n')
            .unwrap()
            .to_owned()
    }

    /// Returns once the coordinator answers.
    pub(crate) fn start_coordinator(&self) -> Running {
        let coordinator = self.start_daemon("agb-coordinator", "");
        coordinator.await_stderr("serving");
        coordinator
    }

    /// Returns once the agent has connected.
    pub(crate) fn start_agent(&self) -> Running {
        self.start_agent_with("")
    }

    pub(crate) fn start_agent_with(&self, arguments: &str) -> Running {
        let agent = self.start_daemon("agb-agent", arguments);
        agent.await_stderr("connected to the coordinator");
        agent
    }

    #[track_caller]
    pub(crate) fn status(&self) -> Value {
        self.run("status --json").json(0)
    }

    /// Waits for the agent's first heartbeat, before which it is given no work.
    #[track_caller]
    pub(crate) fn await_heartbeat(&self) {
        wait_until("a heartbeat", || self.status()["agents"][0]["slots"] != 0);
    }

    #[track_caller]
    pub(crate) fn why(&self, ticket: &str) -> Value {
        self.run(&format!("why {ticket} --json")).json(0)
    }

    /// Runs `doctor`, and returns each check as `SECTION GRADE SUBJECT: DETAIL | FIX`. It asserts
    /// that exactly those that do not pass have a fix.
    #[track_caller]
    pub(crate) fn doctor(&self, flags: &str, code: i32) -> String {
        let report = self.run(&format!("doctor --json {flags}")).json(code);
        let mut lines = String::new();
        for section in report["sections"].as_array().unwrap() {
            for check in section["checks"].as_array().unwrap() {
                let [name, grade, subject, detail, fix] = [
                    &section["name"],
                    &check["grade"],
                    &check["subject"],
                    &check["detail"],
                    &check["fix"],
                ]
                .map(|field| field.as_str().unwrap_or_default());
                assert_eq!(grade == "pass", fix.is_empty(), "{check}");
                lines += &format!("{name} {grade} {subject}: {detail} | {fix}\n");
            }
        }
        lines
    }

    /// Waits until `why` gives a reason that has `part` in it, and returns that reason.
    #[track_caller]
    pub(crate) fn await_reason(&self, ticket: &str, part: &str) -> String {
        wait_for(&format!("{ticket} to say {part:?}"), || {
            let why: Value =
                serde_json::from_str(&self.run(&format!("why {ticket} --json")).stdout).ok()?;
            Some(why["reason"].as_str()?.to_owned()).filter(|reason| reason.contains(part))
        })
    }

    pub(crate) fn mark(&self, name: &str) {
        self.write(&format!("marks/{name}"), "");
    }

    /// The text of the mark `name`, if a script has left it.
    pub(crate) fn marked(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.dir.join("marks").join(name))
            .ok()
            .map(|text| text.trim_end().to_owned())
    }

    #[track_caller]
    pub(crate) fn await_mark(&self, name: &str) -> String {
        wait_for(&format!("the mark {name}"), || self.marked(name))
    }

    #[track_caller]
    pub(crate) fn await_exit_of(&self, pid: &str) {
        wait_until(&format!("process {pid} to end"), || !super::is_alive(pid));
    }
}

pub(super) fn over(usual: &[(&str, &str)], settings: &str) -> String {
    let usual = usual.iter().filter(|(key, _)| !settings.contains(key));
    usual.map(|(key, value)| format!("{key} = {value}\n")).collect::<String>() + settings
}

/// Finds one of the system's own tools.
pub(crate) fn find_tool(name: &str) -> PathBuf {
    which::which(name).unwrap_or_else(|_| panic!("these tests need {name} on PATH"))
}
