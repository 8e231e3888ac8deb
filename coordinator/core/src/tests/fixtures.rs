//! The one place where tests make each of the model's values, so that a new field is one edit.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use agb_layout::Layout;
use agb_model::settings::{Pipeline, Settings};
use agb_model::{
    AgentName, Brief, Bytes, Cause, CheckPolicy, Commit, Credential, Credit, Design, Destination,
    Evidence, Failure, ForgeKind, Gates, Headroom, Hello, Identity, KeyId, Lane, Machine,
    MemberRole, Merge, Miss, Needs, Outcome, Project, PullLink, Reading, Review, RunId, RunSpec,
    Share, Source, Span, TaskId, TicketId, TicketSpec, Timestamp, Tree, TreeGuard, Usd, Window,
};

use crate::tests::inputs::Inputs;
use crate::{
    Applicant, Checks, Composition, Core, Drain, Effect, EffectInput, PullSnapshot, Submission,
    Uses, WantedName,
};

/// Friday, 2027-01-15, at 08:00 UTC.
pub(super) const START: Timestamp = Timestamp(1_800_000_000_000);
const PROJECT: &str = "acme/shop";

pub(super) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(super) fn gb(amount: f64) -> Bytes {
    Bytes::from_gb(amount)
}

pub(super) fn settings(toml: &str) -> Settings {
    Settings::parse(toml).unwrap()
}

pub(super) fn agent(name: &str) -> AgentName {
    name.parse().unwrap()
}

pub(super) fn key(number: u32) -> KeyId {
    format!("{number:064}").parse().unwrap()
}

/// Gives a coordinator a standby, and returns both names, its own first.
pub(super) fn pair_up(core: &mut Core) -> [AgentName; 2] {
    core.invite(key(90), MemberRole::Standby, Uses::One, secs(10));
    let name = WantedName::Exactly(agent("tower-coordinator"));
    let application = Applicant { invitation: key(90), key: key(92), role: None, name };
    [core.become_leader(key(91), agent("mac")).unwrap(), core.enrol(application).unwrap().name]
}

pub(super) fn hello(name: &AgentName, tasks: impl IntoIterator<Item = TaskId>) -> Hello {
    Hello {
        name: name.clone(),
        version: "0.1.0".to_owned(),
        instance: 0,
        offers: Vec::new(),
        tasks: tasks.into_iter().collect(),
    }
}

pub(super) fn machine(slots: u32, programs: &[&str]) -> Machine {
    let programs = programs.iter().map(|&program| program.to_owned()).collect();
    let headroom = Headroom {
        disk_free: Some(gb(100.0)),
        memory_total: Some(gb(64.0)),
        memory_available: Some(gb(60.0)),
        coding_processes: Some(0),
        ..Headroom::default()
    };
    let tags = ["linux", "x86_64"].map(|tag| tag.parse().unwrap()).into();
    Machine { slots: Some(slots), programs, tags, headroom, ..Machine::default() }
}

pub(super) fn window(span: Span, percent: f64, resets_at: Option<Timestamp>) -> Window {
    Window { span, left: Share::from_percent(percent), resets_at }
}

pub(super) fn reading(windows: &[Window]) -> Reading {
    Reading::of_all_models(windows.to_vec(), false).unwrap()
}

/// Returns two credit slots for `claude`, with a limit of a dollar a day.
pub(super) fn credit() -> Credit {
    Credit {
        provider: "claude".parse().unwrap(),
        slots: 2,
        daily_limit: Usd(1_000_000),
        has_key: true,
    }
}

pub(super) fn miss(cause: Cause, resets_at: Option<Timestamp>) -> Miss {
    Miss { cause, summary: format!("{cause:?}"), resets_at, is_of_one_model: false }
}

pub(super) fn drain(name: Option<&str>, grace: Option<Duration>, hold: bool) -> Drain {
    Drain { agent: name.map(agent), grace, hold }
}

pub(super) fn gates(test: &str) -> Gates {
    Pipeline::default().test_gate(test)
}

pub(super) fn design() -> Design {
    Design { text: "Do it.".to_owned(), tasks: Vec::new(), files: Vec::new(), kind: None }
}

pub(super) fn passed() -> Outcome {
    Outcome::Passed { platform: "linux-x86_64".to_owned(), flaky_gates: Vec::new() }
}

/// Returns a failure whose summary is the name of its cause.
pub(super) fn failed(cause: Cause, rescued: Option<Commit>) -> Outcome {
    Outcome::Failed { failure: Failure::new(cause, format!("{cause:?}")), rescued }
}

pub(super) fn commit(content: impl Hash) -> Commit {
    object_id(content).parse().unwrap()
}

pub(super) fn tree(content: impl Hash) -> Tree {
    object_id(content).parse().unwrap()
}

fn object_id(content: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    format!("{:0<40x}", hasher.finish())
}

/// Returns the result of replaying `candidate` on the commit `onto`, whose tree is `base`.
pub(super) fn composition(candidate: &Commit, onto: &Commit, base: &Tree) -> Composition {
    Composition {
        lowers: Vec::new(),
        onto: onto.clone(),
        commit: commit((candidate, onto)),
        tree: tree((candidate, base)),
    }
}

/// Composes a job's candidate, and then each of its riders on top of the one before.
pub(super) fn batch(job: &EffectInput, onto: &Commit, base: &Tree) -> Vec<Composition> {
    let mut layers: Vec<Composition> = Vec::new();
    for EffectInput { effect, .. } in [job].into_iter().chain(&job.riders) {
        let Effect::Compose { candidate } = effect else { panic!("{effect:?}") };
        let (onto, base) = layers.last().map_or((onto, base), |layer| (&layer.commit, &layer.tree));
        layers.push(composition(candidate, onto, base));
    }
    layers
}

pub(super) fn pull(number: u64) -> PullLink {
    PullLink { number, url: format!("http://127.0.0.1/pulls/{number}") }
}

/// Returns a pull request that has no problems and that nobody has approved.
pub(super) fn pull_snapshot(number: u64, head: Commit, files: BTreeSet<String>) -> PullSnapshot {
    let (conflicts, obstacle, risk, reviews, opinions) = Default::default();
    PullSnapshot {
        stack: None,
        needs_rebase: false,
        corrections: Vec::new(),
        number,
        change: head.clone(),
        fork_point: Some(commit("base")),
        is_base_rewritten: false,
        is_retargeted: false,
        is_draft: false,
        is_sealed: true,
        is_head_own: false,
        same_as: [head.clone()].into(),
        has_queue: false,
        checks: Checks::Passed,
        head,
        files,
        conflicts,
        obstacle,
        risk,
        reviews,
        opinions,
    }
}

pub(super) fn review(id: u64, head: &Commit, approves: bool) -> Review {
    Review {
        id,
        by: "owner".to_owned(),
        commit: Some(head.clone()),
        approves,
        text: "Round up.".to_owned(),
    }
}

/// Returns the evidence for a commit that has passed every check.
pub(super) fn evidence(commit: Commit) -> Evidence {
    Evidence {
        base: commit.clone(),
        commit,
        platform: String::new(),
        sandbox: None,
        lane: Lane::Heavy,
        round: 1,
        gates: Default::default(),
        verdict: None,
        metrics: Default::default(),
        proof: None,
        test_changes: Default::default(),
        reviews: 1,
        findings: Default::default(),
        left_out: Vec::new(),
        kind: None,
        changes_no_code: false,
        unexercised: Vec::new(),
        consent: None,
        artifacts: None,
    }
}

/// The settings of the one project, as dotted keys.
pub(super) fn project(dispatch: bool) -> String {
    let keys = [
        format!("repo = '{PROJECT}'"),
        "forge = 'gitea'".to_owned(),
        "api_url = 'http://127.0.0.1/api/v1'".to_owned(),
        format!("dispatch = {dispatch}"),
    ];
    keys.map(|key| format!("projects.shop.{key}\n")).concat()
}

pub(super) fn run_id(spec: &RunSpec) -> RunId {
    spec.source.run_id(&spec.destination.repo_id())
}

/// Returns a plan on the one checkout. An entry is `"a"`, `"c needs a b"` or `"c in x.rs y.rs"`.
pub(super) fn plan(file: &str, entries: &[impl AsRef<str>]) -> Submission {
    let checkout = Destination::Checkout { path: "/src/shop".into(), guard: TreeGuard::default() };
    let spec = run_spec(Source::Plan(file.into()), checkout);
    let run = run_id(&spec);
    let id = |name: &str| TicketId::Entry { run: run.clone(), id: name.parse().unwrap() };
    submission(spec, entries, id)
}

/// Returns issues of the one project. They are written like a plan's entries.
pub(super) fn issues(source: Source, entries: &[impl AsRef<str>]) -> Submission {
    let project = Project {
        repo: PROJECT.parse().unwrap(),
        forge: ForgeKind::Gitea,
        api_url: "http://127.0.0.1/api/v1".to_owned(),
        clone_url: format!("http://127.0.0.1/{PROJECT}.git"),
        credential: Credential::Usual,
        branch_prefix: "agb/".to_owned(),
        pull_options: Default::default(),
    };
    let id = |number: &str| TicketId::Issue {
        project: PROJECT.parse().unwrap(),
        number: number.parse().unwrap(),
    };
    let submission = submission(run_spec(source, Destination::Forge(project)), entries, id);
    Submission { layout: Some(Arc::new(Layout::as_written(&[]))), ..submission }
}

fn run_spec(source: Source, destination: Destination) -> RunSpec {
    RunSpec {
        policy: Pipeline::default().policy(&source),
        source,
        destination,
        base: "main".parse().unwrap(),
        gates: gates("make test"),
        check_policy: CheckPolicy::default(),
        author: Identity { name: "Owner".to_owned(), email: "owner@example.com".to_owned() },
        signs_off: false,
        signs: None,
        caps: BTreeMap::new(),
        max_parallel: None,
        set_up: Vec::new(),
        needs: Needs::default(),
        max_in_project: None,
        assumed_processes: None,
        merge: Merge::Approved,
        stays: false,
    }
}

fn submission(
    spec: RunSpec,
    entries: &[impl AsRef<str>],
    id: impl Fn(&str) -> TicketId,
) -> Submission {
    let ticket = |entry: &str| {
        let (name, needs) = entry.split_once(" needs ").unwrap_or((entry, ""));
        let (name, files) = name.split_once(" in ").unwrap_or((name, ""));
        let brief = Brief {
            target: None,
            name: name.to_owned(),
            title: format!("Do {name}"),
            body: String::new(),
            comments: Vec::new(),
            scope: Vec::new(),
            rails: Vec::new(),
        };
        let needs = needs.split_whitespace().map(&id).collect();
        let files = files.split_whitespace().map(Into::into).collect();
        TicketSpec { needs, files, ..TicketSpec::new(id(name), brief) }
    };
    Submission::new(spec, entries.iter().map(|entry| ticket(entry.as_ref())).collect())
}
