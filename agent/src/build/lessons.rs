//! The lessons that an attempt's models are given, and the one that its own failure leaves.
//!
//! A lesson is made of what agb has seen, and takes no call. If an outsider or a bot has had a say in the
//! ticket, the builder may have put their words in a test's name or in its output. Such a lesson names
//! only the gate.

use std::collections::BTreeSet;

use agb_model::text::{listing, one_line};
use agb_model::{Advice, Cause, Commit, Failure, Gate, GivenLesson};

use super::Attempt;
use crate::checks::names_file;
use crate::fault::Result;
use crate::gates;

/// The most lessons in one prompt.
const MAX_GIVEN: usize = 5;
const MAX_COMMAND_CHARS: usize = 60;
const MAX_FAULT_CHARS: usize = 180;

/// A failure that later work has mended.
pub(super) struct Setback {
    pub(super) failure: Failure,
    /// The work that had it, if that is known.
    pub(super) work: Option<Commit>,
}

impl Attempt<'_> {
    /// Returns the few lessons that concern `paths`, and reports that they have been used.
    pub(super) fn lessons_for(&self, paths: &BTreeSet<String>) -> Vec<&GivenLesson> {
        // People often name a file without its folder.
        let is_named = |file: &String| {
            let name = file.rsplit('/').next().unwrap_or_default();
            let mut texts = self.build.clump.iter().flat_map(|brief| [&brief.title, &brief.body]);
            !self.knowledge.files.has(name) && texts.any(|text| names_file(text, name))
        };
        let concerns = |lesson: &&GivenLesson| {
            lesson.advice.concerns(paths) || lesson.advice.files.iter().any(is_named)
        };
        let lessons: Vec<_> =
            self.attachments.lessons.iter().filter(concerns).take(MAX_GIVEN).collect();
        let assignment = self.shell.assignment;
        let given = assignment.progress().lessons_given;
        let new: Vec<_> = lessons
            .iter()
            .map(|lesson| lesson.id.clone())
            .filter(|id| !given.contains(id))
            .collect();
        if !new.is_empty() {
            assignment.log_note(format_args!("lessons given: {}", new.join(", ")));
            assignment.update(|progress| progress.lessons_given.extend(new));
        }
        lessons
    }

    /// Reports what the latest of `setbacks` teaches, now that `passed` has passed.
    pub(super) async fn report_lesson(&self, setbacks: &[Setback], passed: &Commit) -> Result<()> {
        let is_trusted = !self.build.has_outside_text && self.attachments.issues.is_empty();
        let mut described = setbacks.iter().rev().filter_map(|setback| {
            Some((describe(&setback.failure, &self.task.gates.0, is_trusted)?, setback))
        });
        let Some((mut text, setback)) = described.next() else { return Ok(()) };
        let mirror = &self.workspace.mirror;
        let mut files = mirror.changed_files(passed).await?;
        files.retain(|file| is_trusted || self.knowledge.files.has(file));
        if let Some(work) = &setback.work {
            let at_first = mirror.changed_files(work).await?;
            let (both, later): (BTreeSet<_>, BTreeSet<_>) =
                files.iter().cloned().partition(|file| at_first.contains(file));
            if !both.is_empty() && !later.is_empty() {
                text += &format!(
                    " It passed once {} had changed too.",
                    listing(&Vec::from_iter(later))
                );
                files = both;
            }
        }
        if !files.is_empty() {
            let assignment = self.shell.assignment;
            let advice = Advice::new(&assignment.secrets.mask(&text), files);
            assignment.update(|progress| progress.lesson = Some(Box::new(advice)));
        }
        Ok(())
    }
}

/// Returns `None` for a failure that says nothing about the code, such as a change out of its scope.
fn describe(failure: &Failure, gates: &[Gate], is_trusted: bool) -> Option<String> {
    let shortened = |text: &str| one_line(text, MAX_FAULT_CHARS).trim_end_matches('.').to_owned();
    match failure.cause {
        Cause::GateFailed | Cause::IntegrationFailed => {
            let gate = gates
                .iter()
                .find(|gate| failure.summary.contains(&format!("the {} gate", gate.name)))?;
            let command = one_line(&gate.command, MAX_COMMAND_CHARS);
            let fault = gates::fault_in(&failure.evidence).filter(|_| is_trusted);
            let fault = fault.map(|fault| format!(": {}", shortened(&fault))).unwrap_or_default();
            Some(format!("A change here first failed the {} gate, `{command}`{fault}.", gate.name))
        }
        Cause::ReviewFindings if is_trusted => {
            let (_, claim) = failure.evidence.lines().next()?.split_once(": ")?;
            Some(format!("A review first rejected a change here: {}.", shortened(claim)))
        }
        Cause::NotImproved if is_trusted => {
            Some(format!("A change here was first rejected: {}.", shortened(&failure.summary)))
        }
        // With no log, it was a person who asked for the round, and their own words are the lesson.
        Cause::FixWanted if is_trusted && !failure.evidence.is_empty() => {
            let fault = shortened(&gates::fault_in(&failure.evidence)?);
            Some(format!(
                "A change here passed the gates, and then failed a check on the forge: {fault}."
            ))
        }
        _ => None,
    }
}
