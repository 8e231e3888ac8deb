//! A fleet under a steady load of plans and issues, while things keep going wrong.
//!
//! The coordinator is killed only in the first half, so that a leak has the second half to show in.

mod faults;
mod levels;

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

use self::faults::Faults;
use self::levels::Levels;
use crate::support::github::GitHub;
use crate::support::{METERED, Machine, Repo, Running, find_tool, from_now, ticket, wait_until};

const AGENTS: usize = 5;
const PLAN_TICKETS: usize = 100;
/// The pause between new issues. A shorter one would hit agb's hourly limit on writes to the forge.
const ISSUE_PAUSE: Duration = Duration::from_secs(45);

/// Each ticket of a plan has a file that the same ticket of the next plan rewrites, so the tree
/// keeps its size. A builder leaves a process behind, for agb to end. Some first tries are broken.
const BUILDER: &str = r#"sleep 600 >/dev/null 2>&1 &
case $AGB_TICKET/$AGB_ATTEMPT/$AGB_ROUND in *1/1/1) work=broken ;; *) work=$AGB_TICKET ;; esac
sleep 2; echo $work >"${AGB_TICKET#*-}.txt""#;
const GATE: &str = r#"for f in *.txt; do [ ! -e $f ] || { read -r work <$f; [ "$work" != broken ]; } || exit 1; done"#;

struct Fleet {
    coordinator: Running,
    agents: Vec<Running>,
    github: GitHub,
    workers: Vec<Machine>,
    primary: Machine,
}

/// The work that has been submitted so far.
struct Load {
    repo: Repo,
    run: Option<Running>,
    plans: usize,
    issues: Vec<u64>,
    next_issue_at: Instant,
}

pub(crate) fn run() {
    let minutes = std::env::var("AGB_SOAK_MINUTES").unwrap().parse().unwrap();
    let length = Duration::from_mins(minutes);
    let began = Instant::now();
    let (mut fleet, repo) = Fleet::start();
    let mut load = Load { repo, run: None, plans: 0, issues: Vec::new(), next_issue_at: began };
    let mut faults = Faults::new();
    let mut levels = Levels::default();
    while began.elapsed() < length {
        let part = began.elapsed().div_duration_f64(length);
        load.keep_up(&fleet, true);
        faults.go_on(&mut fleet, part < 0.5);
        levels.sample(&mut fleet, part);
        std::thread::sleep(Duration::from_millis(200));
    }
    faults.end(&mut fleet);
    wait_until("the last plan", || !load.keep_up(&fleet, false));
    let rising = levels.report();
    for issue in load.issues.clone() {
        if !fleet.github.hub().issue(issue).is_closed {
            println!("still open: {}", fleet.primary.why(&issue.to_string())["reason"]);
        }
        wait_until("the last issues", || {
            load.keep_up(&fleet, false);
            fleet.github.hub().issue(issue).is_closed
        });
    }

    load.check(&fleet.github);
    let commits = check_fresh_clones(&fleet.primary, &load.repo, "main")
        + check_fresh_clones(&fleet.primary, &fleet.github.repo, "trunk");
    println!("a fresh clone of each of {commits} commits passes its gate");
    wait_until("the processes of all jobs to end", || fleet.orphans().is_empty());
    println!("no job has left a process behind");
    assert!(rising.is_empty(), "these have not levelled off: {rising:?}");
}

impl Fleet {
    fn start() -> (Self, Repo) {
        let (mut primary, repo) = Machine::with_builder("");
        let project = Repo::create(&primary, "project");
        let github = GitHub::start(&mut primary, &project);
        primary.configure(&github.settings(&format!(
            "{METERED}coordinator.listen = '127.0.0.1:7433'\ncoordinator.lease_ttl = '5s'\n\
             coordinator.retention = '2m'\ncoordinator.scan_interval = '2s'\nagent.slots = 2\n\
             pools.flash.cap = 10\nquota.interval = '2s'\nprojects.shop.merge = 'auto'\n\
             pipeline.backoff = '1s'\npipeline.breaker_cooldown = '5s'\n\
             projects.shop.gate.test = '{GATE}'\n"
        )));
        let coordinator = primary.start_coordinator();
        let workers: Vec<_> = (0..AGENTS).map(|_| Machine::worker(BUILDER)).collect();
        let join = |(number, worker): (usize, &Machine)| {
            worker.quota_is(100.0, from_now(3600));
            worker.start_agent_with(&format!("--join {} --name w{number}", primary.join_token("")))
        };
        let agents = workers.iter().enumerate().map(join).collect();
        (Self { coordinator, agents, github, workers, primary }, repo)
    }

    /// Finds the processes whose working directory is inside a worker's own folders.
    fn orphans(&self) -> Vec<std::path::PathBuf> {
        let processes = fs::read_dir("/proc").unwrap().flatten();
        let places = processes.filter_map(|process| fs::read_link(process.path().join("cwd")).ok());
        places
            .filter(|folder| {
                self.workers.iter().any(|worker| folder.starts_with(worker.dir.join("agb")))
            })
            .collect()
    }
}

impl Load {
    /// Does what the owner and the forge would, and says whether a plan is under way.
    fn keep_up(&mut self, Fleet { primary, github, .. }: &Fleet, adds_work: bool) -> bool {
        let mut hub = github.hub();
        // Reset the fake forge's rate limit, and clear its log so that it does not grow.
        hub.remaining = 5000;
        hub.log = Vec::new();
        let open: Vec<_> =
            self.issues.iter().filter(|number| !hub.issue(**number).is_closed).collect();
        for &issue in &open {
            match hub.pull_for(*issue) {
                // The fake forge does not close the issues that a merge names, so the test does.
                Some(pull) if hub.issue(pull).is_closed => hub.close(*issue),
                Some(pull) => {
                    let head = hub.head_of(pull);
                    hub.check(&head, "ci", Some("success"));
                }
                None => {}
            }
        }
        if adds_work && Instant::now() >= self.next_issue_at {
            self.next_issue_at += ISSUE_PAUSE;
            self.issues.push(hub.ready("Work", ""));
        }
        drop(hub);

        let ended = self.run.take_if(|run| run.has_ended()).map(Running::finish);
        if ended.is_some_and(|done| done.code != Some(0)) {
            // A drain or a kill has stopped it, and running it again resumes it.
            self.run = Some(primary.start("run plan.json"));
        } else if self.run.is_none() && adds_work {
            primary.plan(GATE, (0..PLAN_TICKETS).map(|number| entry(self.plans, number)));
            self.plans += 1;
            self.run = Some(primary.start("run plan.json"));
        }
        self.run.is_some()
    }

    fn check(&self, github: &GitHub) {
        let landed = self.repo.landed();
        let wanted = (0..self.plans)
            .flat_map(|plan| (0..PLAN_TICKETS).map(move |ticket| name(plan, ticket)));
        assert_eq!(BTreeSet::from_iter(landed.clone()), wanted.collect());
        assert_eq!(landed.len(), self.plans * PLAN_TICKETS);
        self.repo.assert_clean();

        let commits: usize = github.repo.git("rev-list --count trunk").parse().unwrap();
        assert!(self.issues.iter().all(|issue| github.hub().pull_for(*issue).is_some()));
        assert_eq!(commits, 1 + self.issues.len());
        println!("{} tickets and {} issues have each landed once", landed.len(), self.issues.len());
    }
}

/// Runs the gate in a fresh clone of each commit of `branch`, and returns how many there are.
fn check_fresh_clones(machine: &Machine, repo: &Repo, branch: &str) -> usize {
    let commits = repo.git(&format!("rev-list {branch}"));
    let clone = machine.dir.join("clone");
    for commit in commits.lines() {
        repo.git(&format!("clone --shared --no-checkout . '{}'", clone.display()));
        repo.git(&format!("-C '{}' checkout --detach {commit}", clone.display()));
        let gate = machine.command(find_tool("sh")).args(["-c", GATE]).current_dir(&clone).status();
        assert!(gate.unwrap().success(), "a fresh clone of {commit} on {branch} fails its gate");
        fs::remove_dir_all(&clone).unwrap();
    }
    commits.lines().count()
}

fn name(plan: usize, number: usize) -> String {
    format!("p{plan}-t{number}")
}

fn entry(plan: usize, number: usize) -> serde_json::Value {
    let need = (number % 4 == 3).then(|| name(plan, number / 2));
    let mut entry = ticket(&name(plan, number), need.as_deref().as_slice());
    entry["scope"] = serde_json::json!([format!("t{number}.txt")]);
    entry
}
