//! Merging a pull request within the repository's own rules.
//!
//! GitHub lets an admin's token past branch protection without a word, so it is asked first. Gitea
//! does that only when told to.

use agb_model::{Branch, Commit};
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::{Error, Forge, Repository};

const ENQUEUE: &str = "mutation($pull: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: { pullRequestId: $pull, expectedHeadOid: $head }) { clientMutationId }
}";

/// What a branch demands of a pull request, as far as agb acts on it. The forge sees to the rest.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rules {
    /// On Gitea, a `*` in one stands for any text.
    pub required_checks: Vec<String>,
    pub has_queue: bool,
}

pub struct NewMerge {
    pub number: u64,
    /// It is refused if the pull request has any other.
    pub head: Commit,
    pub title: String,
    pub message: String,
}

#[derive(Debug, PartialEq)]
pub enum Merged {
    Done,
    Queued,
    /// Its head must be on top of the base first.
    Behind,
    /// The forge is still working out whether it can be merged.
    NotYet,
    Refused(String),
}

impl Forge {
    pub async fn rules_of(&self, branch: &Branch) -> Result<Rules, Error> {
        let parts: Vec<_> = branch.as_str().split('/').collect();
        let found: WireBranch =
            self.connection.read(&self.url_with("/branches", &parts)).await?.body;
        let classic = found.protection.and_then(|it| it.required_status_checks);
        let mut required_checks = classic.map(|it| it.contexts).unwrap_or_default();
        required_checks.extend(
            found.status_check_contexts.filter(|_| found.enable_status_check).unwrap_or_default(),
        );
        let mut rules = Rules { required_checks, has_queue: false };
        if self.is_gitea() {
            return Ok(rules);
        }
        let mut url = self.url_with("/rules/branches", &parts);
        url.set_query(Some("per_page=100"));
        let listed: Vec<Rule> = match self.connection.read(&url).await {
            // An older server has no rulesets, and neither has a private repository on a free plan.
            Err(Error::NotFound { .. } | Error::Forbidden { .. }) => Vec::new(),
            reply => reply?.body,
        };
        for Rule { kind, parameters } in listed {
            rules.has_queue |= kind == "merge_queue";
            let required = parameters.unwrap_or_default().required_status_checks;
            rules.required_checks.extend(required.into_iter().map(|check| check.context));
        }
        Ok(rules)
    }

    /// An error may leave it unclear whether it has merged. Look before trying again.
    pub async fn merge(
        &self,
        repository: &Repository,
        rules: &Rules,
        merge: &NewMerge,
    ) -> Result<Merged, Error> {
        let NewMerge { number, head, title, message } = merge;
        let (path, method) = (format!("/pulls/{number}/merge"), repository.merge_method());
        if self.is_gitea() {
            let body = json!({
                "Do": method, "head_commit_id": head, "MergeTitleField": title, "MergeMessageField": message,
            });
            return outcome(self.write(Method::POST, &path, &body).await);
        }
        let pull: Mergeability = self.get(&format!("/pulls/{number}")).await?;
        let body = json!({
            "sha": head, "merge_method": method, "commit_title": title, "commit_message": message,
        });
        let merged = match pull.mergeable_state.as_str() {
            _ if rules.has_queue => return self.enqueue(&pull, head).await,
            "unknown" => Merged::NotYet,
            "behind" => Merged::Behind,
            "blocked" => {
                Merged::Refused("the branch's protection does not allow it yet".to_owned())
            }
            _ => outcome(self.write(Method::PUT, &path, &body).await)?,
        };
        match merged {
            // A queue that is no part of a ruleset shows only in this way.
            Merged::Refused(why) if why.contains("merge queue") => self.enqueue(&pull, head).await,
            merged => Ok(merged),
        }
    }

    async fn enqueue(&self, pull: &Mergeability, head: &Commit) -> Result<Merged, Error> {
        let query =
            json!({ "query": ENQUEUE, "variables": { "pull": pull.node_id, "head": head } });
        let url = self.connection.graphql_url();
        let answer: Value = self.connection.write(Method::POST, &url, Some(&query)).await?;
        Ok(match answer.pointer("/errors/0/message").and_then(Value::as_str) {
            Some(why) if !why.contains("already") => {
                Merged::Refused(format!("the merge queue will not take it: {why}"))
            }
            _ => Merged::Queued,
        })
    }
}

/// Both forges tell their reasons apart only in words.
fn outcome(answer: Result<IgnoredAny, Error>) -> Result<Merged, Error> {
    let answer = match answer {
        Ok(IgnoredAny) => return Ok(Merged::Done),
        Err(Error::Rejected { answer, .. } | Error::Forbidden { answer, .. }) => answer,
        Err(error) => return Err(error),
    };
    Ok(match answer.to_lowercase() {
        words if words.contains("behind") => Merged::Behind,
        words if words.contains("try again later") || words.contains("was modified") => {
            Merged::NotYet
        }
        _ => Merged::Refused(format!("the forge answered {answer}")),
    })
}

#[derive(Deserialize)]
struct Mergeability {
    node_id: String,
    mergeable_state: String,
}

#[derive(Deserialize)]
struct WireBranch {
    protection: Option<Protection>,
    /// These two are Gitea's.
    #[serde(default)]
    enable_status_check: bool,
    status_check_contexts: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Protection {
    required_status_checks: Option<Contexts>,
}

#[derive(Deserialize)]
struct Contexts {
    contexts: Vec<String>,
}

#[derive(Deserialize)]
struct Rule {
    #[serde(rename = "type")]
    kind: String,
    parameters: Option<Parameters>,
}

#[derive(Default, Deserialize)]
struct Parameters {
    #[serde(default)]
    required_status_checks: Vec<Context>,
}

#[derive(Deserialize)]
struct Context {
    context: String,
}
