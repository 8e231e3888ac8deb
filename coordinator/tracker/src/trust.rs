//! Decides whether an issue is approved. A maintainer's ready label approves an issue as it reads
//! at that moment.

use std::collections::BTreeSet;
use std::time::Duration;

use agb_model::text::digest;
use agb_model::{Approval, Timestamp};

use crate::Issue;

/// A forge records an event a moment before it updates the issue's own time.
const SAME_MOMENT: Duration = Duration::from_secs(1);

/// The people with triage rights or more, among those who have been asked about.
pub type Maintainers = BTreeSet<String>;

/// Something that was done to an issue.
#[derive(Debug, Clone, PartialEq)]
pub struct IssueEvent {
    pub id: u64,
    pub by: String,
    pub at: Timestamp,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct History {
    /// The last time that the ready label was put on.
    pub labelling: Option<IssueEvent>,
    pub renames: Vec<IssueEvent>,
    /// The edits of its body, or `None` if the forge does not list them.
    pub edits: Option<Vec<IssueEvent>>,
    /// The last of all its events and comments.
    pub latest: Option<IssueEvent>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ApprovalCheck {
    /// The approval to remember. There is one if a maintainer put the label on, whatever came
    /// after.
    pub approval: Option<Approval>,
    /// Why the issue, as it reads now, must not be built.
    pub objection: Option<String>,
}

impl History {
    /// Whose rights [`History::judge`] needs to know, besides the author's.
    pub fn people(&self) -> impl Iterator<Item = &str> {
        let events = self.labelling.iter().chain(&self.renames).chain(self.edits.iter().flatten());
        let unexplained = self.latest.iter().filter(|_| self.edits.is_none());
        events.chain(unexplained).map(|event| event.by.as_str())
    }

    /// Judges an issue. `known` is the approval from the last time that it was judged.
    pub fn judge(
        &self,
        issue: &Issue,
        known: Option<&Approval>,
        trusted: &Maintainers,
    ) -> ApprovalCheck {
        let refuse = |why| ApprovalCheck { approval: None, objection: Some(why) };
        let Some(labelling) = &self.labelling else {
            return refuse("the forge does not say who labelled it".to_owned());
        };
        let known = known.filter(|known| known.is_carried || known.event == labelling.id);
        if known.is_none() && !trusted.contains(&labelling.by) {
            return refuse(format!("{} labelled it, and has no triage rights", labelling.by));
        }

        let text = digest(&[&issue.title, &issue.body]);
        let at = known.map_or(labelling.at, |known| known.at);
        let change = match known {
            Some(known) if known.text == text => None,
            _ => self.foreign_change(issue, at, known.is_some(), trusted),
        };
        let approved = match change {
            None => text,
            Some(_) => known.map(|known| known.text.clone()).unwrap_or_default(),
        };
        ApprovalCheck {
            approval: Some(Approval { event: labelling.id, at, text: approved, is_carried: false }),
            objection: change
                .map(|change| format!("{change}; read it, and put the label on again")),
        }
    }

    /// A change since `since` that no maintainer is known to have made.
    fn foreign_change(
        &self,
        issue: &Issue,
        since: Timestamp,
        has_changed: bool,
        trusted: &Maintainers,
    ) -> Option<String> {
        // Times are in whole seconds. In the same second as the label, an edit counts only if the
        // text has changed.
        let is_later = |event: &&IssueEvent| event.at > since || (has_changed && event.at == since);
        let changes = self.renames.iter().chain(self.edits.iter().flatten());
        let changes: Vec<_> = changes.filter(is_later).collect();
        if let Some(change) = changes.iter().find(|event| !trusted.contains(&event.by)) {
            return Some(format!("{} edited it after it was labelled", change.by));
        }
        // Apart from maintainers, only its author can edit an issue.
        if trusted.contains(&issue.author) {
            return None;
        }
        let is_explained = match (&self.edits, has_changed) {
            (Some(_), _) => !has_changed || !changes.is_empty(),
            (None, true) => false,
            (None, false) => {
                let last = self.latest.as_ref().filter(|event| trusted.contains(&event.by));
                issue.updated_at <= last.map_or(since, |event| event.at) + SAME_MOMENT
            }
        };
        (!is_explained)
            .then(|| format!("{} may have edited it after it was labelled", issue.author))
    }
}
