//! Who labelled an issue, and who has changed it.

use agb_model::Timestamp;
use agb_tracker::{History, IssueEvent, is_same_label, parse_time};
use serde::Deserialize;

use crate::people::{User, name_of};
use crate::{Error, Forge};

impl Forge {
    /// Reads an issue's history, except for the edits of its body.
    pub async fn history(&self, number: u64, ready_label: &str) -> Result<History, Error> {
        let events = self.events(number).await?;
        let mut history = History::default();
        for Event { id, kind, actor, created_at, label, body } in events {
            let event = IssueEvent { id, by: name_of(actor), at: created_at };
            let is_added =
                kind == "labeled" || (kind == "label" && body.is_some_and(|body| body == "1"));
            if is_added && label.is_some_and(|label| is_same_label(&label.name, ready_label)) {
                history.labelling = Some(event.clone());
            } else if kind == "renamed" || kind == "change_title" {
                history.renames.push(event.clone());
            }
            history.latest = Some(event);
        }
        Ok(history)
    }

    /// Counts how often any of `labels` has been put on an issue or taken off it.
    pub async fn count_labellings(&self, number: u64, labels: &[&str]) -> Result<usize, Error> {
        let named = self.events(number).await?.into_iter().filter_map(|event| event.label);
        Ok(named
            .filter(|named| labels.iter().any(|label| is_same_label(&named.name, label)))
            .count())
    }

    async fn events(&self, number: u64) -> Result<Vec<Event>, Error> {
        let list = self.dialect().events_list();
        let mut events: Vec<Event> = self.list(&format!("/issues/{number}/{list}"), &[]).await?;
        events.sort_by_key(|event| (event.created_at, event.id));
        Ok(events)
    }

    /// The edits of an issue's body, or `None` if the forge does not list them all.
    pub async fn edits(&self, number: u64) -> Result<Option<Vec<IssueEvent>>, Error> {
        self.dialect().edits(self, number).await
    }
}

/// The aliases are Gitea's.
#[derive(Deserialize)]
struct Event {
    id: u64,
    #[serde(rename = "event", alias = "type")]
    kind: String,
    #[serde(alias = "user")]
    actor: Option<User>,
    #[serde(deserialize_with = "parse_time")]
    created_at: Timestamp,
    label: Option<Label>,
    /// On Gitea, this is "1" if a label was added.
    body: Option<String>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}
