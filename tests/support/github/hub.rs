//! What the fake GitHub knows, and what people can do to it.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::ci::Ci;
use super::files::Uploads;
use super::review::Gate;
use super::server::{Exchange, Fault};
use super::stacks::Stacks;
use super::threads::LineComment;
use crate::support::Repo;

pub(crate) const OWNER: &str = "owner";
pub(crate) const READY: &str = "ready-for-agent";
/// The owner's personal token, which is how most people run agb.
pub(crate) const TOKEN: &str = "owners-t0ken-for-the-fake";

pub(crate) struct Hub {
    pub(crate) url: String,
    pub(super) repo: Repo,
    /// The repository's current name. Any earlier name is redirected.
    pub(crate) name: String,
    /// Maps each token to its login.
    pub(crate) tokens: BTreeMap<String, String>,
    /// Checks whether a token is a JWT that the App has signed.
    pub(crate) is_app: Box<dyn Fn(&str) -> bool + Send>,
    /// The permissions that every token lacks, such as `checks=read`.
    pub(crate) withheld: Vec<&'static str>,
    /// The scopes of a classic token.
    pub(crate) scopes: Option<&'static str>,
    pub(crate) is_down: bool,
    /// Fields of the repository that differ from the usual ones.
    pub(crate) repository: serde_json::Value,
    /// The reasons with which the next pushes are rejected.
    pub(crate) push_rejections: Vec<&'static str>,
    /// A head that is listed for every open pull request, in place of its branch's tip.
    pub(crate) lagging_head: Option<String>,
    /// For each issue that has been transferred, the one that stands for it in the other repository.
    pub(crate) transfers: BTreeMap<u64, u64>,
    /// How many of the 5000 hourly requests are left.
    pub(crate) remaining: u32,
    /// Each fault strikes once, at the next request whose method and URL have its words.
    pub(crate) faults: Vec<(&'static str, Fault)>,
    pub(crate) log: Vec<Exchange>,
    pub(crate) ci: Ci,
    pub(crate) gate: Gate,
    pub(crate) stacks: Stacks,
    /// The labels that were created explicitly.
    pub(crate) labels: Vec<String>,
    pub(super) issues: Vec<Issue>,
    pub(super) comments: Vec<Comment>,
    pub(super) line_comments: Vec<LineComment>,
    pub(crate) uploads: Uploads,
    pub(super) last_id: u64,
    /// How far the fake's clock is ahead. Each act moves it on, so that no test has to wait.
    seconds_ahead: i64,
}

/// An issue or a pull request.
#[derive(Default)]
pub(crate) struct Issue {
    pub(crate) number: u64,
    pub(crate) title: String,
    pub(crate) body: String,
    pub(crate) labels: Vec<String>,
    pub(crate) blocked_by: Vec<u64>,
    pub(super) sub_issues: Vec<u64>,
    pub(crate) pull: Option<Pull>,
    pub(super) author: String,
    pub(crate) is_closed: bool,
    /// The times that a label was put on or taken off.
    pub(super) events: Vec<(Act, &'static str, String)>,
    pub(super) edits: Vec<Act>,
    pub(super) created_at: Timestamp,
    pub(super) updated_at: Timestamp,
}

pub(crate) struct Pull {
    pub(crate) head: String,
    pub(crate) base: String,
    pub(crate) is_draft: bool,
    pub(crate) reviewers: Vec<String>,
    pub(super) merged_as: Option<String>,
}

#[derive(Clone)]
pub(super) struct Act {
    pub(super) id: u64,
    pub(super) by: String,
    pub(super) at: Timestamp,
}

pub(super) struct Comment {
    pub(super) act: Act,
    pub(super) issue: u64,
    pub(super) body: String,
    pub(super) updated_at: Timestamp,
}

/// `triager` may triage, and anybody else but the owner may only read.
pub(super) fn role_of(login: &str) -> &'static str {
    match login {
        OWNER => "admin",
        "triager" => "triage",
        _ => "read",
    }
}

impl Hub {
    pub(super) fn new(url: String, repo: Repo) -> Self {
        Self {
            url,
            repo,
            name: "acme/shop".to_owned(),
            tokens: [(TOKEN.to_owned(), OWNER.to_owned())].into(),
            is_app: Box::new(|_| false),
            withheld: Vec::new(),
            scopes: None,
            is_down: false,
            repository: serde_json::json!({}),
            push_rejections: Vec::new(),
            lagging_head: None,
            transfers: BTreeMap::new(),
            remaining: 5000,
            faults: Vec::new(),
            log: Vec::new(),
            ci: Ci::default(),
            gate: Gate::default(),
            stacks: Stacks::default(),
            labels: Vec::new(),
            issues: Vec::new(),
            comments: Vec::new(),
            line_comments: Vec::new(),
            uploads: Uploads::default(),
            last_id: 1000,
            seconds_ahead: 0,
        }
    }

    pub(super) fn act(&mut self, by: &str) -> Act {
        self.last_id += 1;
        self.seconds_ahead += 2;
        let at = Timestamp::from_second(Timestamp::now().as_second() + self.seconds_ahead).unwrap();
        Act { id: self.last_id, by: by.to_owned(), at }
    }

    pub(super) fn change(&mut self, number: u64, by: &str) -> (&mut Issue, Act) {
        let act = self.act(by);
        let issue = &mut self.issues[number as usize - 1];
        issue.updated_at = act.at;
        (issue, act)
    }

    pub(crate) fn open(&mut self, author: &str, title: &str, body: &str) -> u64 {
        let number = self.issues.len() as u64 + 1;
        let at = self.act(author).at;
        let [author, title, body] = [author, title, body].map(str::to_owned);
        self.issues.push(Issue {
            number,
            author,
            title,
            body,
            created_at: at,
            updated_at: at,
            ..Issue::default()
        });
        number
    }

    /// The owner opens an issue and labels it.
    pub(crate) fn ready(&mut self, title: &str, body: &str) -> u64 {
        let number = self.open(OWNER, title, body);
        self.label(OWNER, number, READY);
        number
    }

    pub(crate) fn label(&mut self, by: &str, number: u64, label: &str) {
        if !self.has(number, label) {
            let (issue, act) = self.change(number, by);
            issue.labels.push(label.to_owned());
            issue.events.push((act, "labeled", label.to_owned()));
        }
    }

    pub(crate) fn unlabel(&mut self, by: &str, number: u64, label: &str) {
        let (issue, act) = self.change(number, by);
        issue.labels.retain(|name| !name.eq_ignore_ascii_case(label));
        issue.events.push((act, "unlabeled", label.to_owned()));
    }

    pub(crate) fn edit(&mut self, by: &str, number: u64, body: &str) {
        let (issue, act) = self.change(number, by);
        issue.body = body.to_owned();
        issue.edits.push(act);
    }

    pub(crate) fn retitle(&mut self, number: u64, title: &str) {
        self.change(number, OWNER).0.title = title.to_owned();
    }

    pub(crate) fn link(&mut self, number: u64, blocker: u64) {
        self.change(number, OWNER).0.blocked_by.push(blocker);
    }

    pub(crate) fn comment(&mut self, by: &str, issue: u64, body: &str) {
        let (_, act) = self.change(issue, by);
        self.comments.push(Comment { updated_at: act.at, act, issue, body: body.to_owned() });
    }

    /// Ticks a box in the last comment on an issue that has it, as a click on the page does.
    pub(crate) fn tick(&mut self, issue: u64, label: &str) {
        let at = self.change(issue, OWNER).1.at;
        let [empty, ticked] = [" ", "x"].map(|mark| format!("- [{mark}] {label}"));
        let has_box =
            |comment: &&mut Comment| comment.issue == issue && comment.body.contains(&empty);
        let comment = self.comments.iter_mut().rfind(has_box).unwrap();
        comment.body = comment.body.replace(&empty, &ticked);
        comment.updated_at = at;
    }

    pub(crate) fn close(&mut self, number: u64) {
        self.change(number, OWNER).0.is_closed = true;
    }

    pub(crate) fn retarget(&mut self, number: u64, base: &str) {
        self.change(number, OWNER).0.pull.as_mut().unwrap().base = base.to_owned();
    }

    pub(crate) fn adopt(&mut self, parent: u64, sub_issue: u64) {
        self.change(parent, OWNER).0.sub_issues.push(sub_issue);
    }

    /// A person merges a pull request. A merge into the default branch closes the issues that its
    /// first lines name.
    pub(crate) fn merge(&mut self, number: u64) {
        assert!(!self.pull(number).is_draft, "a draft cannot be merged");
        for merged in self.merge_with_those_below(number) {
            let is_closing = self.pull(merged).base == "trunk";
            let body = self.issue(merged).body.clone();
            body.lines()
                .map_while(|line| line.strip_prefix("Closes #").filter(|_| is_closing))
                .for_each(|number| self.close(number.parse().unwrap()));
        }
    }

    /// Records the head of each open pull request, and closes those that have lost a branch.
    pub(super) fn follow_branches(&mut self) {
        let branches = self.repo.git("for-each-ref --format=%(refname:lstrip=2) refs/heads");
        let exists = |name: &str| branches.lines().any(|branch| branch == name);
        for number in self.open_pulls() {
            let Pull { head, base, .. } = self.pull(number);
            if exists(head) {
                self.repo.git(&format!("update-ref refs/pull/{number}/head {head}"));
            }
            if !exists(head) || !exists(base) {
                self.close(number);
            }
        }
    }

    pub(crate) fn open_pulls(&self) -> Vec<u64> {
        let open = self.issues.iter().filter(|issue| issue.pull.is_some() && !issue.is_closed);
        open.map(|issue| issue.number).collect()
    }

    pub(crate) fn pull(&self, number: u64) -> &Pull {
        self.issue(number).pull.as_ref().unwrap()
    }

    pub(crate) fn set_draft(&mut self, number: u64, is_draft: bool) {
        self.change(number, OWNER).0.pull.as_mut().unwrap().is_draft = is_draft;
    }

    /// Adds a pull request's own diff to the branch `into`, as one commit.
    pub(super) fn squash(&mut self, number: u64, into: &str) -> String {
        let Pull { head, base, .. } = self.pull(number);
        let fork = self.repo.git(&format!("merge-base {base} {head}"));
        let tree =
            self.repo.git(&format!("merge-tree --write-tree --merge-base {fork} {into} {head}"));
        let commit = self.repo.git(&format!("commit-tree {tree} -p {into} -m 'Merge {number}'"));
        self.repo.git(&format!("update-ref refs/pull/{number}/head {head}"));
        self.repo.git(&format!("branch --force {into} {commit}"));
        self.change(number, OWNER).0.pull.as_mut().unwrap().merged_as = Some(commit.clone());
        self.close(number);
        commit
    }

    pub(crate) fn issue(&self, number: u64) -> &Issue {
        &self.issues[number as usize - 1]
    }

    pub(crate) fn has(&self, number: u64, label: &str) -> bool {
        self.issue(number).labels.iter().any(|name| name.eq_ignore_ascii_case(label))
    }

    /// The number of the issue's pull request. It fails the test if the issue has had two.
    pub(crate) fn pull_for(&self, issue: u64) -> Option<u64> {
        let head = format!("agb/issue-{issue}");
        let own = self
            .issues
            .iter()
            .filter(|issue| issue.pull.as_ref().is_some_and(|pull| pull.head == head));
        only(own.map(|pull| pull.number))
    }

    /// The text of agb's status comment on an issue, which is empty if there is none. It fails the test if
    /// the issue has two.
    pub(crate) fn status_of(&self, issue: u64) -> &str {
        let own = self
            .comments
            .iter()
            .filter(|comment| comment.issue == issue && comment.act.by != "outsider");
        let bodies = own.map(|comment| comment.body.as_str());
        only(bodies.filter(|body| body.starts_with("<!-- agb:status"))).unwrap_or("")
    }

    /// What agb has replied in the conversation of an issue or a pull request, oldest first.
    pub(crate) fn replies_on(&self, issue: u64) -> Vec<&str> {
        let own = self.comments.iter().filter(|comment| comment.issue == issue);
        let bodies = own.map(|comment| comment.body.as_str());
        bodies.filter(|body| body.starts_with("<!-- agb:reply")).collect()
    }

    /// The requests that asked for a change, whatever came of them.
    pub(crate) fn writes(&self) -> impl Iterator<Item = &Exchange> {
        self.log
            .iter()
            .filter(|exchange| exchange.method != "GET" && !exchange.url.ends_with("/graphql"))
    }

    /// How many scans have got as far as the comments.
    pub(crate) fn scans(&self) -> usize {
        self.log.iter().filter(|exchange| exchange.url.contains("/issues/comments?")).count()
    }
}

fn only<T: std::fmt::Debug>(items: impl Iterator<Item = T>) -> Option<T> {
    let mut items: Vec<_> = items.collect();
    assert!(items.len() <= 1, "there are several: {items:#?}");
    items.pop()
}
