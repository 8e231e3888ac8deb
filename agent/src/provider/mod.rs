//! The coding CLIs. Each module here knows how one of them is started and what its output means.
//! The permit, the limits and the log are the same for all.

mod agy;
mod call;
mod claude;
mod codex;
mod command;
mod converse;
mod gemini;
mod json;
mod probe;
mod question;
#[cfg(test)]
mod recordings;
mod schema;

use std::path::Path;
use std::time::Duration;

use agb_git::Worktree;
use agb_model::{
    Callee, Cause, Failure, Gates, ProviderKind, Reading, Session, SessionId, Timestamp, Usage,
};
use agb_process::Job;

pub(crate) use self::call::{Request, call, player};
pub(crate) use self::probe::probe;
pub(crate) use self::question::{ask, unasked};
use self::schema::Schema;
use crate::shell::Shell;

/// What one call is to be.
#[derive(Clone, Copy)]
struct Order<'a> {
    callee: &'a Callee,
    prompt: &'a str,
    /// Who the CLI is, in a sentence.
    player: &'static str,
    dir: &'a Path,
    /// `None` for a chore's call.
    shell: Option<Shell<'a>>,
    /// The one that `dir` is, if any.
    worktree: Option<&'a Worktree>,
    /// Whether agb's own sandbox holds the CLI to its `access`.
    is_sandboxed: bool,
    access: Access<'a>,
    /// The form of its answer, if that is to be JSON.
    schema: Option<Schema>,
    resume: Option<&'a Session>,
    time_limit: Duration,
    /// Further variables.
    env: &'a [(String, String)],
}

#[derive(Clone, Copy)]
enum Access<'a> {
    /// It may read and search.
    ReadOnly,
    /// It may also change the files of its folder, and run these gates.
    Edit(&'a Gates),
}

/// What a CLI has let on, beside its answer.
#[derive(Default)]
struct Heard {
    session: Option<SessionId>,
    /// What this call used, without the earlier ones of its session.
    usage: Usage,
    /// A reading that has yet to be passed on.
    reading: Option<Reading>,
    /// When the usage limit that it met ends.
    resets_at: Option<Timestamp>,
    /// The last line of its stderr.
    complaint: String,
}

/// One call to one coding CLI. `prepare` and `answer` may use the disk.
trait Cli: Send {
    /// Adds the CLI's own arguments and variables to a job that has the prompt on its stdin.
    /// `scratch` is an empty folder that lasts as long as the call.
    fn prepare(&mut self, job: &mut Job, order: &Order, scratch: &Path) -> anyhow::Result<()>;

    /// Takes in a line of stdout, and returns what to log of it. A failure ends the call at once.
    fn hear(&mut self, line: &str, heard: &mut Heard) -> Result<String, Failure>;

    /// The model's answer, given that the CLI exited by itself.
    fn answer(&mut self, status: i32, heard: &mut Heard) -> Result<String, Failure>;

    /// Takes in what a CLI that did not exit by itself has left of its usage, outside its output.
    fn was_ended(&mut self, _heard: &mut Heard) {}
}

fn cli_of(kind: ProviderKind) -> Box<dyn Cli> {
    match kind {
        ProviderKind::Claude => Box::<claude::Claude>::default(),
        ProviderKind::Codex => Box::<codex::Codex>::default(),
        ProviderKind::Gemini => Box::<gemini::Gemini>::default(),
        ProviderKind::Agy => Box::<agy::Agy>::default(),
        ProviderKind::Command => Box::<command::Command>::default(),
    }
}

impl Heard {
    /// For a CLI that ended without its last event. The ticket is not to blame for that.
    fn no_result(&self, program: &str, status: i32) -> Failure {
        let colon = if self.complaint.is_empty() { "" } else { ": " };
        let summary =
            format!("{program} exited with status {status} and no result{colon}{}", self.complaint);
        Failure::new(Cause::ProviderUnavailable, summary)
    }
}

/// The git commands that a builder needs to look at history, and to move, remove and restore files.
const GIT_COMMANDS: [&str; 10] = [
    "git blame",
    "git clean",
    "git diff",
    "git log",
    "git ls-files",
    "git mv",
    "git restore",
    "git rm",
    "git show",
    "git status",
];

const FILE_COMMANDS: [&str; 3] = ["mkdir", "mv", "rm"];

/// The commands that a builder may run. The CLIs judge each part of a compound one by itself.
fn allowed_commands(gates: &Gates) -> impl Iterator<Item = &str> {
    let cd = gates.0.iter().any(|gate| !gate.dir.is_empty()).then_some("cd");
    let gates = gates.0.iter().map(|gate| gate.command.as_str());
    let parts = gates.clone().flat_map(|line| line.split(['&', ';', '|', '\n'])).map(str::trim);
    gates.chain(parts).chain(cd).chain(GIT_COMMANDS).filter(|command| !command.is_empty())
}

/// The cause of the first row that has one of its phrases in `message`, whatever the letter case.
fn cause_by_phrase(message: &str, table: &[(Cause, &[&str])]) -> Option<Cause> {
    let message = message.to_lowercase();
    let row = table.iter().find(|(_, phrases)| phrases.iter().any(|it| message.contains(it)));
    row.map(|(cause, _)| *cause)
}
