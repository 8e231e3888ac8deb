//! Forty trivial tickets, beside a plain script that gives each a worktree of its own.

use std::time::Duration;

use crate::figures::{median, report_ratio, timed};
use crate::support::{Machine, Repo, ticket};

const TICKETS: usize = 40;
const FILE_BYTES: usize = 4096;

const PLAIN: &str = r#"set -e; cd shop
for AGB_TICKET; do
    git worktree add --quiet -b $AGB_TICKET ../worktree
    (cd ../worktree; write; git add --all; git commit --quiet --message $AGB_TICKET; sh -c true)
    git merge --quiet --ff-only $AGB_TICKET
    git worktree remove ../worktree
done"#;

const CAREFUL_SET_UP: &str = r#"set -e
git config --global core.fsync committed,reference
git config --global transfer.fsckObjects true
git clone --quiet --bare shop mirror
git clone --quiet mirror build
git -C build worktree add --quiet --detach ../proof"#;

/// The least that git must do for agb's promises: a clean tree to build in, another to test in, and a
/// checked and synced copy at each step. It keeps its two worktrees.
const CAREFUL: &str = r#"set -e
for AGB_TICKET; do
    (cd build; git reset --quiet --hard; git clean -qffd; write; git add --all
        git commit --quiet --message $AGB_TICKET)
    (cd proof; git reset --quiet --hard main; git clean -qffd; sh -c true)
    git -C build push --quiet origin main
    git -C shop pull --quiet --ff-only ../mirror main
done"#;

/// The times of a first run, and of a second one that finds its worktrees there.
struct Runs {
    cold: Duration,
    warm: Duration,
}

struct Round {
    plain: Duration,
    careful: Duration,
    bare: Runs,
    sandboxed: Runs,
}

pub(crate) fn large() {
    compare(10_000, 3, [0.2, 0.1]);
}

pub(crate) fn small() {
    compare(20, 5, [1.0, 1.0]);
}

fn compare(files: usize, rounds: usize, [most_cold, most_warm]: [f64; 2]) {
    let rounds: Vec<_> = (0..rounds).map(|_| round(files)).collect();
    let median = |time: fn(&Round) -> Duration| median(rounds.iter().map(time));
    let plain = median(|round| round.plain);
    let cold = median(|round| round.bare.cold);
    let warm = median(|round| round.bare.warm);
    report_ratio(&format!("{files} files, cold"), cold, plain, most_cold);
    report_ratio(&format!("{files} files, warm"), warm, plain, most_warm);
    report_ratio("the sandbox, cold", median(|round| round.sandboxed.cold), cold, 1.25);
    report_ratio("the sandbox, warm", median(|round| round.sandboxed.warm), warm, 1.25);
    let careful = median(|round| round.careful);
    let ratio = careful.div_duration_f64(plain);
    println!("the careful script, warm, takes {careful:.2?}, or {ratio:.2}x the plain one");
}

fn round(files: usize) -> Round {
    let (_sandboxed_machine, sandboxed) = runs(files, "auto");
    let (machine, bare) = runs(files, "off");
    let script = |name, body| {
        machine.script(name, body);
        let mut script = machine.command(machine.dir.join("bin").join(name));
        timed(|| assert!(script.args(names(name)).status().unwrap().success()))
    };
    let plain = script("plain", PLAIN);
    script("set-up", CAREFUL_SET_UP);
    Round { plain, careful: script("careful", CAREFUL), bare, sandboxed }
}

fn runs(files: usize, sandbox: &str) -> (Machine, Runs) {
    let (machine, repo) = Machine::with_builder("write");
    machine.configure(&format!("agent.sandbox = '{sandbox}'"));
    fill(&repo, files);
    let run = |prefix| {
        machine.plan("true", names(prefix).map(|name| ticket(&name, &[])));
        timed(|| _ = machine.run("run plan.json").exits(0))
    };
    let runs = Runs { cold: run("cold"), warm: run("warm") };
    assert_eq!(repo.landed().len(), 2 * TICKETS);
    (machine, runs)
}

fn names(prefix: &str) -> impl Iterator<Item = String> {
    (0..TICKETS).map(move |number| format!("{prefix}{number}"))
}

fn fill(repo: &Repo, files: usize) {
    let mut dice = fastrand::Rng::with_seed(1);
    for number in 1..files {
        let text: String = (0..FILE_BYTES).map(|_| dice.lowercase()).collect();
        repo.write(&format!("data/{}/{number}.txt", number / 100), &text);
    }
    repo.git("config gc.auto 0");
    repo.commit("README.md", "A large shop.\n");
    repo.git("repack -adq");
}
