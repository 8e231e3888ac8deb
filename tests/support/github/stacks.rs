//! The fake GitHub's own stacks of pull requests, and the asynchronous merge that they need.

use serde_json::{Value, json};

use super::api::{Call, refusal};
use super::hub::Hub;

#[derive(Default)]
pub(crate) struct Stacks {
    /// Whether the endpoints are missing, as on an Enterprise Server.
    pub(crate) are_absent: bool,
    /// Each stack's pull requests, lowest first. Its number is its place here, from 1.
    members: Vec<Vec<u64>>,
    /// The merges that have been asked for, each with its result once that has been read.
    merges: Vec<(Value, Option<Value>)>,
}

impl Hub {
    /// A person stacks pull requests, each of which is against the branch of the one before.
    pub(crate) fn stack(&mut self, pulls: &[u64]) {
        assert!(self.can_stack(None, pulls));
        self.stacks.members.push(pulls.to_vec());
    }

    /// The open pull requests of the stack that `pull` is in, lowest first.
    pub(crate) fn stack_with(&self, pull: u64) -> Option<Vec<u64>> {
        let members = self.stacks.members.iter().find(|members| members.contains(&pull))?;
        Some(members.iter().copied().filter(|member| !self.issue(*member).is_closed).collect())
    }

    /// Merges a pull request, and in a stack all below it too. GitHub then rebases the rest.
    pub(super) fn merge_with_those_below(&mut self, number: u64) -> Vec<u64> {
        let mut merged = self.stack_with(number).unwrap_or(vec![number]);
        let rest = merged.split_off(merged.iter().position(|pull| *pull == number).unwrap() + 1);
        let trunk = self.pull(merged[0]).base.clone();
        for pull in &merged {
            self.squash(*pull, &trunk);
        }
        let mut below = trunk.clone();
        for &pull in &rest {
            let branch = self.pull(pull).head.clone();
            let git = |command: String| self.repo.git(&command);
            let tree =
                git(format!("merge-tree --write-tree --merge-base {branch}^ {below} {branch}"));
            let message = git(format!("log -1 --format=%B {branch}"));
            let commit = git(format!("commit-tree {tree} -p {below} -m '{message}'"));
            git(format!("branch --force {branch} {commit}"));
            below = branch;
        }
        if let Some(lowest) = rest.first() {
            self.retarget(*lowest, &trunk);
        }
        merged
    }

    pub(super) fn answer_on_stacks(
        &mut self,
        call: &Call,
        path: &[&str],
        number: u64,
    ) -> (u16, Value) {
        let listed = call.body["pull_requests"].as_array().into_iter().flatten();
        let pulls: Vec<_> = listed.map(|pull| pull.as_u64().unwrap()).collect();
        let index = number as usize - 1;
        match (call.method, path) {
            _ if self.stacks.are_absent => refusal(404, "Not Found"),
            ("GET", ["stacks"]) => {
                let pull = call.query["pull_request"].parse().unwrap();
                (200, self.index_of(pull).iter().map(|index| self.stack_json(*index)).collect())
            }
            ("POST", ["stacks"]) if self.can_stack(None, &pulls) => {
                self.stack(&pulls);
                (201, self.stack_json(self.stacks.members.len() - 1))
            }
            ("POST", ["stacks", _, "add"])
                if self.can_stack(self.stacks.members[index].last().copied(), &pulls) =>
            {
                self.stacks.members[index].extend(pulls);
                (200, self.stack_json(index))
            }
            ("POST", ["stacks", _, "unstack"]) => {
                self.stacks.members[index].clear();
                (204, Value::Null)
            }
            ("POST", _) => refusal(422, "Validation Failed"),
            ("PUT", ["pulls", _, "merge-async"]) => self.request_merge(number, call.body),
            ("GET", ["pulls", _, "merge-async", uuid]) => {
                let index: usize = uuid.parse().unwrap();
                let (request, result) = self.stacks.merges[index].clone();
                let result = result.unwrap_or_else(|| self.carry_out_merge(number, &request));
                self.stacks.merges[index].1 = Some(result.clone());
                (200, result)
            }
            _ => refusal(404, "Not Found"),
        }
    }

    /// The `stack` field of a pull request.
    pub(super) fn place_json(&self, pull: u64) -> Value {
        let Some(index) = self.index_of(pull) else { return Value::Null };
        let trunk = &self.pull(self.stacks.members[index][0]).base;
        let sha = self.repo.git(&format!("rev-parse {trunk}"));
        json!({ "number": index + 1, "base": { "ref": trunk, "sha": sha } })
    }

    fn index_of(&self, pull: u64) -> Option<usize> {
        self.stacks.members.iter().position(|members| members.contains(&pull))
    }

    fn can_stack(&self, top: Option<u64>, pulls: &[u64]) -> bool {
        let line: Vec<_> = top.iter().chain(pulls).map(|pull| self.pull(*pull)).collect();
        pulls.iter().all(|pull| self.index_of(*pull).is_none())
            && line.windows(2).all(|pair| pair[1].base == pair[0].head)
    }

    fn request_merge(&mut self, number: u64, request: &Value) -> (u16, Value) {
        if self.issue(number).is_closed || self.pull(number).is_draft {
            return (400, result("failed", json!({ "message": "It is closed, or a draft." })));
        }
        self.stacks.merges.push((request.clone(), None));
        let details = json!({
            "message": "Merge request enqueued.",
            "uuid": (self.stacks.merges.len() - 1).to_string(),
            "merge_method": request["merge_method"].as_str().unwrap_or("default"),
            "merge_action": request["merge_action"].as_str().unwrap_or("default"),
            "expected_head_sha": self.head_of(number),
        });
        (202, result("pending", details))
    }

    /// The rules are checked only now, so a refusal comes as a result.
    fn carry_out_merge(&mut self, number: u64, request: &Value) -> Value {
        let failed = |message: &str| result("failed", json!({ "message": message }));
        if request["sha"] != self.head_of(number) {
            return failed("The head branch was modified.");
        }
        match &mut self.gate.queue {
            Some(_) if request["merge_method"].is_string() => failed("The merge queue decides."),
            Some(queue) => {
                queue.push(number);
                result("enqueued", json!({ "message": "Added to the merge queue." }))
            }
            None => {
                self.merge_with_those_below(number);
                let sha = &self.pull(number).merged_as;
                result("merged", json!({ "message": "Merged.", "sha": sha }))
            }
        }
    }

    fn stack_json(&self, index: usize) -> Value {
        let members = &self.stacks.members[index];
        let member = |number: &u64| {
            let mut pull = self.pull_json(self.issue(*number));
            for end in ["head", "base"] {
                pull[end]["repo"] = json!({ "id": pull[end]["repo"]["id"], "url": "", "name": "" });
            }
            pull
        };
        json!({
            "id": index + 1,
            "number": index + 1,
            "node_id": "",
            "url": "",
            "base": { "ref": self.pull(members[0]).base },
            "open": members.iter().any(|member| !self.issue(*member).is_closed),
            "created_at": self.issue(members[0]).created_at.to_string(),
            "pull_requests": members.iter().map(member).collect::<Value>(),
        })
    }
}

fn result(status: &str, details: Value) -> Value {
    json!({ "status": status, "details": details })
}
