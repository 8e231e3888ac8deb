//! GitHub's dialect of the API, which includes what only its GraphQL API offers: the edits of an
//! issue, the merge queue, and turning a pull request into a draft and back.

mod files;
mod rules;
mod threads;

use std::time::Duration;

use agb_model::{Branch, CheckState, Commit, ForgeCheck, Timestamp};
use agb_tracker::{IssueEvent, Pull, parse_time};
use async_trait::async_trait;
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use url::Url;

use super::{Dialect, Parameter};
use crate::checks::join_lines;
use crate::issues::IssueLink;
use crate::merging::{merge_outcome, refusal_in};
use crate::paging::MAX_PAGES;
use crate::people::{User, name_of};
use crate::reviews::WireReview;
use crate::{Demands, Error, Forge, Merged, NewMerge, Repository, Rules};

const EDITS: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    userContentEdits(first: 100) { totalCount nodes { editedAt editor { login } } }
  } }
}";

const ENQUEUE: &str = "mutation($pull: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: { pullRequestId: $pull, expectedHeadOid: $head }) { clientMutationId }
}";

const TO_DRAFT: &str = "mutation($pull: ID!) {
  convertPullRequestToDraft(input: { pullRequestId: $pull }) { clientMutationId }
}";

const TO_READY: &str = "mutation($pull: ID!) {
  markPullRequestReadyForReview(input: { pullRequestId: $pull }) { clientMutationId }
}";

/// How often the result of an asynchronous merge is asked for, and how long apart.
const MERGE_POLLS: u32 = 60;
const MERGE_POLL_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct GitHub;

#[async_trait]
impl Dialect for GitHub {
    fn api_root(&self, configured: Url) -> Url {
        configured
    }

    fn paces_writes(&self) -> bool {
        true
    }

    fn page_size(&self) -> Parameter<'static> {
        ("per_page", "100")
    }

    fn issue_filter<'a>(&self, label: Option<&'a str>) -> Option<Parameter<'a>> {
        // GitHub would read a name with a comma as a list of names.
        label.filter(|label| !label.contains(',')).map(|label| ("labels", label))
    }

    fn head_filter<'a>(&self, head: &'a str) -> Option<Parameter<'a>> {
        Some(("head", head))
    }

    fn events_list(&self) -> &'static str {
        "events"
    }

    async fn edits(&self, forge: &Forge, number: u64) -> Result<Option<Vec<IssueEvent>>, Error> {
        let repo = forge.present_name();
        let variables = json!({ "owner": repo.owner(), "name": repo.name(), "number": number });
        let query = json!({ "query": EDITS, "variables": variables });
        let url = graphql_url(forge);
        let mut answer: Value = match forge.connection.send(Method::POST, &url, Some(&query)).await
        {
            Err(Error::NotFound { .. } | Error::Forbidden { .. }) => return Ok(None),
            reply => reply?.body,
        };
        let edits = answer.pointer_mut("/data/repository/issue/userContentEdits");
        let edits = edits.and_then(|edits| serde_json::from_value::<Edits>(edits.take()).ok());
        let event = |edit: Edit| IssueEvent { id: 0, by: name_of(edit.editor), at: edit.edited_at };
        let complete = edits.filter(|edits| edits.nodes.len() == edits.total_count);
        Ok(complete.map(|edits| edits.nodes.into_iter().map(event).collect()))
    }

    async fn sub_issues(&self, forge: &Forge, number: u64) -> Result<Vec<IssueLink>, Error> {
        match forge.list(&format!("/issues/{number}/sub_issues"), &[]).await {
            Err(Error::NotFound { .. }) => Ok(Vec::new()),
            listed => listed,
        }
    }

    async fn blockers(&self, forge: &Forge, number: u64) -> Result<Vec<IssueLink>, Error> {
        forge.list(&format!("/issues/{number}/dependencies/blocked_by"), &[]).await
    }

    async fn label_to_add(&self, _forge: &Forge, name: &str) -> Result<Value, Error> {
        // GitHub creates a label that does not exist yet.
        Ok(json!(name))
    }

    async fn labels_to_remove(
        &self,
        _forge: &Forge,
        _number: u64,
        name: &str,
    ) -> Result<Vec<String>, Error> {
        Ok(vec![name.to_owned()])
    }

    async fn is_maintainer_fallback(
        &self,
        _forge: &Forge,
        _login: &str,
        refusal: Error,
    ) -> Result<bool, Error> {
        Err(refusal)
    }

    async fn reviews(&self, forge: &Forge, number: u64) -> Result<Vec<WireReview>, Error> {
        forge.list(&format!("/pulls/{number}/reviews"), &[]).await
    }

    async fn check_runs(&self, forge: &Forge, commit: &Commit) -> Result<Vec<ForgeCheck>, Error> {
        let url = forge.url(&format!("/commits/{commit}/check-runs"));
        let mut runs = Vec::new();
        for number in 1..=MAX_PAGES {
            let mut url = url.clone();
            url.query_pairs_mut()
                .extend_pairs([("per_page", "100"), ("page", &number.to_string())]);
            let page: CheckRuns = forge.connection.read(&url).await?.body;
            let is_empty = page.check_runs.is_empty();
            runs.extend(page.check_runs.into_iter().map(ForgeCheck::from));
            if is_empty || runs.len() >= page.total_count {
                return Ok(runs);
            }
        }
        Err(Error::TooManyPages { list: url.into(), limit: MAX_PAGES })
    }

    async fn rules(&self, forge: &Forge, branch: &Branch) -> Result<Rules, Error> {
        rules::read(forge, branch).await
    }

    async fn add_protection(
        &self,
        forge: &Forge,
        branch: &Branch,
        demands: &mut Demands,
    ) -> Result<(), Error> {
        rules::add_protection(forge, branch, demands).await
    }

    async fn workflow_folders(
        &self,
        forge: &Forge,
        _repository: &Repository,
    ) -> Result<&'static [&'static str], Error> {
        let mut url = forge.url("/actions/workflows");
        url.set_query(Some("per_page=100"));
        // A fork has its parent's workflows, and runs none of them until its owner says so.
        let runs_any = match forge.connection.read::<Workflows>(&url).await.map(|reply| reply.body)
        {
            Ok(Workflows { total_count, workflows }) => {
                total_count > workflows.len()
                    || workflows.iter().any(|workflow| workflow.state == "active")
            }
            Err(Error::NotFound { .. } | Error::Forbidden { .. }) => true,
            Err(error) => return Err(error),
        };
        Ok(if runs_any { &[".github/workflows"] } else { &[] })
    }

    fn title_for(&self, title: &str, _is_draft: bool) -> String {
        title.to_owned()
    }

    fn draft_field(&self) -> Option<&'static str> {
        Some("draft")
    }

    async fn set_draft(&self, forge: &Forge, pull: &Pull, is_draft: bool) -> Result<(), Error> {
        let pull: Mergeability = forge.get(&format!("/pulls/{}", pull.link.number)).await?;
        let mutation = if is_draft { TO_DRAFT } else { TO_READY };
        match mutate(forge, mutation, json!({ "pull": pull.node_id })).await? {
            Some(answer) => {
                Err(Error::Rejected { request: format!("POST {}", graphql_url(forge)), answer })
            }
            None => Ok(()),
        }
    }

    async fn merge(
        &self,
        forge: &Forge,
        method: &str,
        rules: &Rules,
        merge: &NewMerge,
    ) -> Result<Merged, Error> {
        // GitHub silently lets an admin's token past branch protection, so it is asked first.
        let NewMerge { number, head, title, message, .. } = merge;
        let pull: Mergeability = forge.get(&format!("/pulls/{number}")).await?;
        if rules.has_queue {
            return enqueue(forge, &pull, merge).await;
        }
        let path = format!("/pulls/{number}/merge");
        let mut body = json!({
            "sha": head, "merge_method": method, "commit_title": title, "commit_message": message,
        });
        let merged = match pull.mergeable_state.as_str() {
            "unknown" => Merged::NotYet,
            "behind" => Merged::Behind,
            "blocked" => {
                Merged::Refused("the branch's protection does not allow it yet".to_owned())
            }
            _ if pull.stack.is_some() => {
                body["merge_action"] = json!("direct_merge");
                merge_stacked(forge, *number, &body).await?
            }
            _ => merge_outcome(forge.write(Method::PUT, &path, &body).await)?,
        };
        match merged {
            // A queue that is not part of a ruleset shows only in this way.
            Merged::Refused(why) if why.contains("merge queue") => {
                enqueue(forge, &pull, merge).await
            }
            merged => Ok(merged),
        }
    }
}

async fn enqueue(forge: &Forge, pull: &Mergeability, merge: &NewMerge) -> Result<Merged, Error> {
    if pull.stack.is_some() {
        let body = json!({ "sha": merge.head, "merge_action": "merge_queue" });
        return merge_stacked(forge, merge.number, &body).await;
    }
    Ok(match mutate(forge, ENQUEUE, json!({ "pull": pull.node_id, "head": merge.head })).await? {
        Some(why) if !why.contains("already") => {
            Merged::Refused(format!("the merge queue will not take it: {why}"))
        }
        _ => Merged::Queued,
    })
}

/// Merges or enqueues a pull request that is in a stack, which only the asynchronous call does. That
/// call takes along all below it, so the caller must have seen that it is against the trunk.
async fn merge_stacked(forge: &Forge, number: u64, body: &Value) -> Result<Merged, Error> {
    let path = format!("/pulls/{number}/merge-async");
    let mut merge: AsyncMerge = match forge.write(Method::PUT, &path, body).await {
        Ok(merge) => merge,
        // An earlier request is still pending.
        Err(Error::Rejected { answer, .. }) if answer.starts_with("409") => {
            return Ok(Merged::NotYet);
        }
        Err(error) => return merge_outcome(Err(error)),
    };
    for _ in 0..MERGE_POLLS {
        let Some(uuid) = merge.details.uuid.as_ref().filter(|_| merge.status == "pending") else {
            break;
        };
        tokio::time::sleep(MERGE_POLL_PAUSE).await;
        merge = forge.connection.read(&forge.url_with(&path, &[uuid])).await?.body;
    }
    Ok(match merge.status.as_str() {
        "merged" => Merged::Done,
        "enqueued" => Merged::Queued,
        "failed" => refusal_in(&merge.details.message),
        _ => Merged::NotYet,
    })
}

/// Sends a GraphQL mutation, and returns why it was refused, if it was.
async fn mutate(forge: &Forge, mutation: &str, variables: Value) -> Result<Option<String>, Error> {
    let query = json!({ "query": mutation, "variables": variables });
    let url = graphql_url(forge);
    let answer: Value = forge.connection.write(Method::POST, &url, Some(&query)).await?;
    Ok(answer.pointer("/errors/0/message").and_then(Value::as_str).map(str::to_owned))
}

/// An Enterprise Server has its GraphQL API beside `/api/v3`, and not under it.
fn graphql_url(forge: &Forge) -> Url {
    let mut url = forge.connection.url("/graphql");
    url.set_path(&url.path().replace("/api/v3/", "/api/"));
    url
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

#[derive(Deserialize)]
struct CheckRuns {
    total_count: usize,
    check_runs: Vec<CheckRun>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    output: Output,
    app: Option<App>,
}

#[derive(Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct App {
    slug: Option<String>,
}

impl From<CheckRun> for ForgeCheck {
    fn from(CheckRun { id, name, conclusion, output, app }: CheckRun) -> Self {
        let state = match conclusion.as_deref() {
            Some("success" | "neutral" | "skipped") => CheckState::Passed,
            None => CheckState::Pending,
            Some("failure" | "timed_out") => CheckState::Failed,
            Some(_) => CheckState::Inconclusive,
        };
        // A job of GitHub Actions has the id of its check run.
        let is_job = app.and_then(|app| app.slug).is_some_and(|slug| slug == "github-actions");
        let summary = join_lines([output.title, output.summary, output.text]);
        Self { name, state, summary, job: is_job.then_some(id) }
    }
}

#[derive(Deserialize)]
struct Mergeability {
    node_id: String,
    mergeable_state: String,
    stack: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct AsyncMerge {
    status: String,
    details: AsyncMergeDetails,
}

#[derive(Deserialize)]
struct AsyncMergeDetails {
    message: String,
    uuid: Option<String>,
}

#[derive(Deserialize)]
struct Workflows {
    total_count: usize,
    workflows: Vec<Workflow>,
}

#[derive(Deserialize)]
struct Workflow {
    state: String,
}
