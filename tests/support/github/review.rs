//! What stands between a pull request and its merge on the fake GitHub: checks, reviews and rules.

use serde_json::{Value, json};

use super::api::{Call, refusal};
use super::hub::{Act, Hub, Pull};
use super::shapes::{shape, user};

#[derive(Default)]
pub(crate) struct Gate {
    /// The check that a ruleset requires.
    pub(crate) required: Option<&'static str>,
    /// Whether branch protection blocks the merge. An admin's token could still bypass it.
    pub(crate) is_blocked: bool,
    pub(crate) needs_current_head: bool,
    /// The pull requests that are in the merge queue, if there is one.
    pub(crate) queue: Option<Vec<u64>>,
    /// A branch that the base is moved to just as a merge is asked for.
    pub(crate) interloper: Option<&'static str>,
    /// Further rules of a ruleset, as GitHub lists them.
    pub(crate) rules: Vec<Value>,
    /// The state of each workflow.
    pub(crate) workflows: Vec<&'static str>,
    checks: Vec<Value>,
    /// The reviews, each with the number of its pull request.
    reviews: Vec<(u64, Value)>,
}

impl Hub {
    pub(crate) fn head_of(&self, pull: u64) -> String {
        match self.issue(pull).is_closed {
            true => self.repo.git(&format!("rev-parse refs/pull/{pull}/head")),
            false => self.repo.git(&format!("rev-parse {}", self.pull(pull).head)),
        }
    }

    /// Records a GitHub Actions job on `revision` that ended with `conclusion`. With `None`, it is
    /// still running.
    pub(crate) fn check(&mut self, revision: &str, name: &str, conclusion: Option<&str>) {
        let id = self.act("").id;
        let sha = self.repo.git(&format!("rev-parse {revision}"));
        let app = shape("app", json!({ "slug": "github-actions", "owner": user("github") }));
        let status = if conclusion.is_some() { "completed" } else { "in_progress" };
        self.gate.checks.retain(|check| check["head_sha"] != *sha || check["name"] != name);
        let fields = json!({
            "id": id, "name": name, "head_sha": sha, "status": status, "conclusion": conclusion, "app": app,
        });
        self.gate.checks.push(shape("check", fields));
    }

    /// Returns the review's id.
    pub(crate) fn review(&mut self, by: &str, pull: u64, state: &str, body: &str) -> u64 {
        let (_, Act { id, at, .. }) = self.change(pull, by);
        let head = self.head_of(pull);
        let mut fields =
            json!({ "id": id, "user": user(by), "state": state, "body": body, "commit_id": head });
        if state != "PENDING" {
            fields["submitted_at"] = json!(at.to_string());
        }
        self.gate.reviews.push((pull, shape("review", fields)));
        id
    }

    pub(super) fn answer_on_merging(
        &mut self,
        call: &Call,
        path: &[&str],
        number: u64,
    ) -> (u16, Value) {
        let found = match (call.method, path) {
            ("GET", ["branches", name]) => shape("branch", json!({ "name": name })),
            ("GET", ["rules", "branches", _]) => {
                let required = self.gate.required.map(|name| {
                    let parameters = json!({
                        "required_status_checks": [{ "context": name }],
                        "strict_required_status_checks_policy": self.gate.needs_current_head,
                    });
                    json!({ "type": "required_status_checks", "parameters": parameters })
                });
                let queue = self.gate.queue.as_ref().map(|_| json!({ "type": "merge_queue" }));
                required.into_iter().chain(queue).chain(self.gate.rules.clone()).collect()
            }
            ("GET", ["actions", "workflows"]) => {
                let workflow = |state| shape("workflow", json!({ "state": state }));
                let all: Vec<_> = self.gate.workflows.iter().map(workflow).collect();
                json!({ "total_count": all.len(), "workflows": all })
            }
            ("GET", ["commits", _, "statuses"]) => json!([]),
            ("GET", ["commits", sha, "check-runs"]) => {
                let runs: Vec<_> =
                    self.gate.checks.iter().filter(|check| check["head_sha"] == *sha).collect();
                json!({ "total_count": runs.len(), "check_runs": runs })
            }
            ("GET", ["pulls", _, "reviews"]) => self
                .gate
                .reviews
                .iter()
                .filter(|(of, _)| *of == number)
                .map(|(_, review)| review.clone())
                .collect(),
            ("PUT", ["pulls", _, "merge"]) if self.stack_with(number).is_some() => {
                return refusal(403, "Merging stacked PRs via this endpoint is not supported.");
            }
            ("PUT", ["pulls", _, "merge"]) if self.pull(number).is_draft => {
                return refusal(405, "Pull Request is still a draft");
            }
            ("PUT", ["pulls", _, "merge"]) if call.body["sha"] != self.head_of(number) => {
                return refusal(409, "Head branch was modified. Review and try the merge again.");
            }
            ("PUT", ["pulls", _, "merge"]) => {
                if let Some(branch) = self.gate.interloper.take() {
                    self.repo.git(&format!("branch --force trunk {branch}"));
                }
                // GitHub closes the issues only a while later.
                let base = self.pull(number).base.clone();
                json!({ "sha": self.squash(number, &base), "merged": true, "message": "" })
            }
            _ => return refusal(404, "Not Found"),
        };
        (200, found)
    }

    pub(super) fn mergeable_state(&self, number: u64) -> &'static str {
        let Pull { head, base, .. } = self.pull(number);
        let is_behind = || self.repo.git(&format!("rev-list --count {head}..{base}")) != "0";
        match &self.gate {
            _ if self.issue(number).is_closed => "unknown",
            Gate { is_blocked: true, .. } => "blocked",
            Gate { needs_current_head: true, .. } if is_behind() => "behind",
            _ => "clean",
        }
    }

    /// Carries out a GraphQL mutation of a pull request.
    pub(super) fn mutate(&mut self, request: &Value) -> Value {
        let variables = &request["variables"];
        let number =
            variables["pull"].as_str().unwrap().strip_prefix("PR_").unwrap().parse().unwrap();
        let (_, body) = request["query"].as_str().unwrap().split_once('{').unwrap();
        let name = body.trim().split_once('(').unwrap().0;
        match name {
            "convertPullRequestToDraft" => self.set_draft(number, true),
            "markPullRequestReadyForReview" => self.set_draft(number, false),
            _ if self.stack_with(number).is_some() => {
                return json!({ "errors": [{ "message": "This pull request is in a stack." }] });
            }
            _ => {
                assert_eq!(variables["head"], self.head_of(number));
                self.gate.queue.as_mut().unwrap().push(number);
            }
        }
        json!({ "data": { name: { "clientMutationId": null } } })
    }
}
