//! Issues and pull requests. An issue is read as GitHub, Gitea or `gh issue list --json` writes it.

use agb_model::{Commit, PullLink, Timestamp};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub state: State,
    /// Both forges count a pull request as an issue.
    pub is_pull: bool,
    pub labels: Vec<String>,
    pub is_assigned: bool,
    pub author: String,
    /// The address of its web page.
    pub url: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// The date of its milestone.
    pub due: Option<Timestamp>,
    /// How many comments and dependency links it has, if the forge says.
    pub comments: Option<u64>,
    pub links: Option<u64>,
    /// Whether it is a sub-issue.
    pub has_parent: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Open,
    /// Closed as completed, or merged.
    Done,
    /// Closed as not planned or as a duplicate, or without being merged.
    Dropped,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pull {
    pub link: PullLink,
    pub title: String,
    pub body: String,
    /// The branch that it proposes, unless that is a fork's.
    pub head: Option<String>,
    /// That branch's commit.
    pub tip: Option<Commit>,
    /// The branch that it is to be merged into.
    pub base: String,
    pub is_draft: bool,
    pub state: PullState,
    /// The number of the forge's own stack that it is in.
    pub stack: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum PullState {
    #[default]
    Open,
    Merged(Commit),
    Closed,
}

impl Issue {
    pub fn has(&self, label: &str) -> bool {
        self.labels.iter().any(|own| is_same_label(own, label))
    }

    /// Each label that starts with `prefix`, and what follows that.
    pub fn labels_under<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let split = move |label: &'a String| {
            let (start, rest) = label.split_at_checked(prefix.len())?;
            is_same_label(start, prefix).then_some((label.as_str(), rest.trim()))
        };
        self.labels.iter().filter_map(split)
    }
}

/// Compares labels, ignoring letter case and a space after a colon.
pub fn is_same_label(a: &str, b: &str) -> bool {
    let plain = |label: &str| label.trim().to_lowercase().replace(": ", ":");
    plain(a) == plain(b)
}

/// Reads a time in RFC 3339, for serde.
pub fn parse_time<'de, D: Deserializer<'de>>(input: D) -> Result<Timestamp, D::Error> {
    let time = String::deserialize(input)?.parse::<jiff::Timestamp>();
    Ok(Timestamp(time.map_err(serde::de::Error::custom)?.as_millisecond().try_into().unwrap_or(0)))
}

#[derive(Deserialize)]
#[serde(expecting = "an issue")]
struct Wire {
    number: u64,
    #[serde(default)]
    title: String,
    /// It may be null but not missing, since without a body no blocker would be seen.
    #[serde(deserialize_with = "Option::deserialize")]
    body: Option<String>,
    state: Option<String>,
    #[serde(alias = "stateReason")]
    state_reason: Option<String>,
    labels: Vec<Label>,
    assignees: Option<Vec<IgnoredAny>>,
    assignee: Option<IgnoredAny>,
    #[serde(alias = "author")]
    user: Option<User>,
    html_url: Option<String>,
    url: Option<String>,
    #[serde(alias = "createdAt")]
    created_at: Option<Time>,
    #[serde(alias = "updatedAt")]
    updated_at: Option<Time>,
    milestone: Option<Milestone>,
    comments: Option<Count>,
    issue_dependencies_summary: Option<Dependencies>,
    parent_issue_url: Option<IgnoredAny>,
    /// On a plain issue GitHub leaves this out, and Gitea sends null.
    pull_request: Option<PullPart>,
}

#[derive(Deserialize)]
struct Time(#[serde(deserialize_with = "parse_time")] Timestamp);

/// GitHub's schema allows both forms.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a label's name, or an object with a `name`")]
enum Label {
    Object { name: String },
    Name(String),
}

/// `gh` gives the comments themselves.
#[derive(Deserialize)]
#[serde(untagged)]
enum Count {
    Number(u64),
    List(Vec<IgnoredAny>),
}

#[derive(Deserialize)]
struct User {
    #[serde(default)]
    login: String,
}

#[derive(Deserialize)]
struct Milestone {
    #[serde(alias = "dueOn")]
    due_on: Option<Time>,
}

#[derive(Deserialize)]
struct Dependencies {
    total_blocked_by: Option<u64>,
}

#[derive(Deserialize)]
struct PullPart {
    merged_at: Option<IgnoredAny>,
}

impl From<Wire> for Issue {
    fn from(wire: Wire) -> Self {
        let is = |word: &Option<String>, any: &[&str]| {
            word.as_ref()
                .is_some_and(|word| any.iter().any(|known| word.eq_ignore_ascii_case(known)))
        };
        let is_unmerged = wire.pull_request.as_ref().is_some_and(|pull| pull.merged_at.is_none());
        let state = if !is(&wire.state, &["closed", "merged"]) {
            State::Open
        } else if is_unmerged || is(&wire.state_reason, &["not_planned", "duplicate"]) {
            State::Dropped
        } else {
            State::Done
        };
        let name = |(Label::Object { name } | Label::Name(name))| name;
        let time = |time: Option<Time>| time.map(|time| time.0);
        Self {
            number: wire.number,
            title: wire.title,
            body: wire.body.unwrap_or_default(),
            state,
            is_pull: wire.pull_request.is_some(),
            labels: wire.labels.into_iter().map(name).collect(),
            is_assigned: wire.assignee.is_some()
                || wire.assignees.is_some_and(|all| !all.is_empty()),
            author: wire.user.map(|user| user.login).unwrap_or_default(),
            url: wire.html_url.or(wire.url).unwrap_or_default(),
            created_at: time(wire.created_at).unwrap_or_default(),
            updated_at: time(wire.updated_at).unwrap_or_default(),
            due: time(wire.milestone.and_then(|milestone| milestone.due_on)),
            comments: wire.comments.map(|count| match count {
                Count::Number(number) => number,
                Count::List(list) => list.len() as u64,
            }),
            has_parent: wire.parent_issue_url.is_some(),
            links: wire.issue_dependencies_summary.and_then(|summary| summary.total_blocked_by),
        }
    }
}
