//! The coding CLIs. Each module here knows how one of them is started and what its output means.
//! The permit, the limits and the log are the same for all.

mod access;
mod agy;
mod call;
mod claude;
mod codex;
mod command;
mod converse;
mod gemini;
mod held;
mod json;
mod login;
mod mcp;
mod probe;
mod question;
#[cfg(test)]
mod recordings;
mod schema;
mod services;
mod sessions;
mod silence;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use agb_model::{
    Callee, Cause, Failure, ProviderKind, Reading, Secrets, Session, SessionId, Timestamp, Usage,
};
use agb_process::Job;

use self::access::Access;
pub(crate) use self::call::{Request, call, player};
use self::login::Login;
pub(crate) use self::login::{Renewals, stored_secrets};
use self::mcp::Endpoints;
pub(crate) use self::probe::probe;
pub(crate) use self::question::{ask, unasked};
use self::schema::Schema;
use crate::knowledge::Server;
use crate::shell::Shell;

/// How long a CLI may print nothing while no tool runs.
const SILENCE_LIMIT: Duration = Duration::from_mins(10);

/// What one call is to be.
#[derive(Clone, Copy)]
struct Order<'a> {
    callee: &'a Callee,
    prompt: &'a str,
    /// Who the CLI is, in a sentence.
    player: &'static str,
    is_builder: bool,
    dir: &'a Path,
    /// That of the worktree which `dir` is, if it is one.
    shell: Option<Shell<'a>>,
    is_sandboxed: bool,
    access: Access<'a>,
    /// They are started only with [`Access::Whole`].
    servers: &'a [Server],
    /// The call adds its login's tokens to these.
    secrets: &'a Secrets,
    /// The form of its answer, if that is to be JSON.
    schema: Option<Schema>,
    resume: Option<&'a Session>,
    time_limit: Duration,
    /// Further variables.
    env: &'a [(String, String)],
}

impl Order<'_> {
    /// How long one of the model's commands may take, since it may be a gate.
    fn command_limit(&self) -> Duration {
        let gates = self.shell.map(|shell| shell.task.gates.longest_timeout());
        gates.unwrap_or_default().max(SILENCE_LIMIT)
    }
}

/// What has been made ready for one call.
struct Kit<'a> {
    /// An empty folder that lasts as long as the call.
    scratch: &'a Path,
    /// What the CLI takes for its home. `None` if it uses the owner's folder.
    home: Option<&'a Path>,
    login: &'a Login,
    servers: &'a Endpoints,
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
    /// The ids of the tool calls that have not ended.
    running_tools: BTreeSet<String>,
    /// Whether the service has refused its login, as opposed to its model or its account.
    is_login_refused: bool,
}

/// One call to one coding CLI. `prepare` and `answer` may use the disk.
trait Cli: Send {
    /// Adds the CLI's own arguments and variables to a job that has the prompt on its stdin.
    fn prepare(&mut self, job: &mut Job, order: &Order, kit: &Kit) -> anyhow::Result<()>;

    /// Takes in a line of stdout, and returns what to log of it. A failure ends the call at once.
    fn hear(&mut self, line: &str, heard: &mut Heard) -> Result<String, Failure>;

    /// Whether its output says when a tool starts and ends.
    fn reports_tools(&self) -> bool {
        true
    }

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

/// The cause of the first row that has one of its phrases in `message`, whatever the letter case.
fn cause_by_phrase(message: &str, table: &[(Cause, &[&str])]) -> Option<Cause> {
    let message = message.to_lowercase();
    let row = table.iter().find(|(_, phrases)| phrases.iter().any(|it| message.contains(it)));
    row.map(|(cause, _)| *cause)
}
