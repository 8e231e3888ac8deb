//! Reading a project's tracker, for a scan, a burn or a look at its frontier. Nothing here writes.

mod attachments;
mod change;
mod comments;
mod issue_cache;
mod pulls;
mod reverts;
mod risk;
mod saved_list;
mod specs;
mod stack;
mod survey;
mod verdicts;
mod window;
mod workflows;

use agb_forge::{Error, Forge};
use agb_tracker::{Issue, State};

pub(crate) use self::change::{Changes, merge_of};
pub(crate) use self::issue_cache::IssueCache;
pub(crate) use self::pulls::{Base, Opinions};
pub(crate) use self::reverts::RevertSearch;
pub use self::saved_list::{clumps_of_file, frontier_of_file};
pub(crate) use self::stack::OwnWork;
pub(crate) use self::survey::{Depth, Reader, Survey, SurveyedIssue};

/// Returns an issue as it is now, or else why it is no longer to be built: it is gone, is closed,
/// or lacks `label`. Find the repository first, or a rename will pass for a transfer of the issue.
pub(crate) async fn look_up(
    forge: &Forge,
    number: u64,
    label: Option<&str>,
) -> Result<Result<Issue, String>, Error> {
    Ok(match (forge.issue(number).await, label) {
        (Err(error), _) if error.is_absence() => Err("the issue was deleted or moved".to_owned()),
        (Ok(issue), _) if issue.state != State::Open => Err("the issue was closed".to_owned()),
        (Ok(issue), Some(label)) if !issue.has(label) => {
            Err(format!("the issue is no longer labelled {label}"))
        }
        (issue, _) => Ok(issue?),
    })
}
