//! `agbctl rehearse`.

use agb_model::text::{counted, one_line};
use agb_proto::v1::rehearsal_update::News;
use agb_proto::v1::{RehearseRequest, RehearsedChange};
use agb_proto::word::RehearsalOutcome;
use anyhow::Result;
use serde_json::json;
use tonic::Status;

use super::burn::origin_url;
use crate::connection::Connection;
use crate::home::Home;
use crate::output::{self, Format, Tone};
use crate::program::Exit;

const SUBJECT_CHARS: usize = 72;
/// `--json` has the whole reason.
const REASON_CHARS: usize = 400;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The project [default: the one whose checkout this is, or the only one]
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// How many of the default branch's last changes to judge
    #[arg(long, value_name = "N", default_value_t = 20)]
    last: u32,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let request =
            RehearseRequest { project: self.repo, origin_url: origin_url().await, last: self.last };
        Connection::scoped(home, async |connection| {
            let changes = connection.call(async |connection| follow(connection, &request).await);
            let changes = changes.await?;
            let has_passed_gates = count(&changes, RehearsalOutcome::Refused) < changes.len();
            if has_passed_gates
                && changes.iter().all(|change| change.tests_passed.unwrap_or(0) == 0)
            {
                output::warn(
                    "no gate reported a passing test, so agb cannot see one vanish; `agbctl doctor \
                     --gates` shows whether they test the code",
                );
            }
            self.format.print(&json!({ "changes": changes }), |_| to_text(&changes))?;
            Ok(Exit::success_if(count(&changes, RehearsalOutcome::Refused) == 0))
        })
        .await
    }
}

/// Shows the progress of a rehearsal, and returns its changes, newest first.
async fn follow(
    connection: &mut Connection,
    request: &RehearseRequest,
) -> Result<Vec<RehearsedChange>, Status> {
    let mut updates = connection.client.rehearse(request.clone()).await?.into_inner();
    let mut changes = Vec::new();
    while let Some(update) = updates.message().await? {
        match update.news {
            Some(News::Progress(line)) => output::say(line),
            Some(News::Change(change)) => {
                output::say(format!(
                    "  {} in {}",
                    change.outcome,
                    output::duration(change.time_ms)
                ));
                changes.insert(0, change);
            }
            Some(News::Done(_)) => return Ok(changes),
            None => {}
        }
    }
    Err(Status::unavailable("the coordinator hung up"))
}

fn count(changes: &[RehearsedChange], outcome: RehearsalOutcome) -> usize {
    changes.iter().filter(|change| change.outcome.known() == Some(outcome)).count()
}

fn to_text(changes: &[RehearsedChange]) -> String {
    let mut text = String::new();
    for (index, change) in changes.iter().enumerate() {
        // The output and the cure are given once for all the changes that have the same reason.
        let is_repeat = changes[..index].iter().any(|other| other.reason == change.reason);
        text += &describe(change, is_repeat);
    }
    let [passes, consents, refusals] =
        [RehearsalOutcome::Passes, RehearsalOutcome::NeedsConsent, RehearsalOutcome::Refused]
            .map(|outcome| count(changes, outcome));
    text += &format!(
        "\nOf {}: {passes} would pass, {consents} would need only your consent, and {refusals} \
         would be refused.\n",
        counted(changes.len(), "change")
    );
    let mut times: Vec<_> = changes.iter().map(|change| change.time_ms).collect();
    times.sort_unstable();
    if let Some(longest) = times.last() {
        let median = output::duration(times[times.len() / 2]);
        let longest = output::duration(*longest);
        text += &format!("A ticket's checks take {median} at the median, and {longest} at most.\n");
    }
    text
}

fn describe(change: &RehearsedChange, is_repeat: bool) -> String {
    let RehearsedChange { commit, subject, outcome, reason, cure, detail, .. } = change;
    let tone = match outcome.known() {
        Some(RehearsalOutcome::Passes) => Tone::Good,
        Some(RehearsalOutcome::NeedsConsent) => Tone::Warning,
        Some(RehearsalOutcome::Refused) | None => Tone::Bad,
    };
    let commit = commit.get(..10).unwrap_or(commit);
    let label = tone.paint(format!("{:13}", outcome.to_string()));
    let mut text = format!("{label}  {commit}  {}\n", one_line(subject, SUBJECT_CHARS));
    if outcome.known() != Some(RehearsalOutcome::Passes) {
        text += &format!("    {}\n", one_line(reason, REASON_CHARS));
    }
    if !is_repeat {
        text.extend(
            detail.iter().flat_map(|detail| detail.lines()).map(|line| format!("    | {line}\n")),
        );
        text.extend(cure.iter().map(|cure| format!("    To cure it: {cure}\n")));
    }
    text
}
