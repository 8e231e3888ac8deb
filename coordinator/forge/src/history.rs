//! Who labelled an issue, and who has changed it.

use agb_model::Timestamp;
use agb_tracker::{Act, History, is_same_label, parse_time};
use http::Method;
use serde::Deserialize;
use serde_json::json;

use crate::people::{User, name_of};
use crate::{Error, Forge};

const EDITS: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    userContentEdits(first: 100) { totalCount nodes { editedAt editor { login } } }
  } }
}";

impl Forge {
    /// Everything but the edits of the body.
    pub async fn history(&self, number: u64, ready_label: &str) -> Result<History, Error> {
        let events = self.events(number).await?;
        let mut history = History::default();
        for Event { id, kind, actor, created_at, label, body } in events {
            let act = Act { id, by: name_of(actor), at: created_at };
            let is_added =
                kind == "labeled" || (kind == "label" && body.is_some_and(|it| it == "1"));
            if is_added && label.is_some_and(|it| is_same_label(&it.name, ready_label)) {
                history.labelling = Some(act.clone());
            } else if kind == "renamed" || kind == "change_title" {
                history.renames.push(act.clone());
            }
            history.latest = Some(act);
        }
        Ok(history)
    }

    /// How often one of `labels` has been put on an issue or taken off it.
    pub async fn count_labellings(&self, number: u64, labels: &[&str]) -> Result<usize, Error> {
        let named = self.events(number).await?.into_iter().filter_map(|event| event.label);
        Ok(named.filter(|it| labels.iter().any(|label| is_same_label(&it.name, label))).count())
    }

    async fn events(&self, number: u64) -> Result<Vec<Event>, Error> {
        let list = if self.is_gitea() { "timeline" } else { "events" };
        let mut events: Vec<Event> = self.list(&format!("/issues/{number}/{list}"), &[]).await?;
        events.sort_by_key(|event| (event.created_at, event.id));
        Ok(events)
    }

    /// The edits of an issue's body, if the forge tells them all. Only GitHub's GraphQL API does.
    pub async fn edits(&self, number: u64) -> Result<Option<Vec<Act>>, Error> {
        if self.is_gitea() {
            return Ok(None);
        }
        let repo = self.present_name();
        let variables = json!({ "owner": repo.owner(), "name": repo.name(), "number": number });
        let query = json!({ "query": EDITS, "variables": variables });
        let url = self.connection.graphql_url();
        let mut answer: serde_json::Value =
            match self.connection.send(Method::POST, &url, Some(&query)).await {
                Err(Error::NotFound { .. } | Error::Forbidden { .. }) => return Ok(None),
                reply => reply?.body,
            };
        let edits = answer.pointer_mut("/data/repository/issue/userContentEdits");
        let edits = edits.and_then(|it| serde_json::from_value::<Edits>(it.take()).ok());
        let act = |edit: Edit| Act { id: 0, by: name_of(edit.editor), at: edit.edited_at };
        let whole = edits.filter(|it| it.nodes.len() == it.total_count);
        Ok(whole.map(|it| it.nodes.into_iter().map(act).collect()))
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
    /// On Gitea, "1" if a label was added.
    body: Option<String>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Edits {
    total_count: usize,
    nodes: Vec<Edit>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Edit {
    #[serde(deserialize_with = "parse_time")]
    edited_at: Timestamp,
    editor: Option<User>,
}
