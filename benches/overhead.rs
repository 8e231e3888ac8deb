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

struct Round {
    plain: Duration,
    cold: Duration,
    warm: Duration,
}

pub(crate) fn large() {
    let rounds = [(); 3].map(|()| round(10_000));
    let plain = median(rounds.iter().map(|round| round.plain));
    report_ratio("10,000 files, cold", median(rounds.iter().map(|round| round.cold)), plain, 0.2);
    report_ratio("10,000 files, warm", median(rounds.iter().map(|round| round.warm)), plain, 0.1);
}

pub(crate) fn small() {
    let rounds = [(); 5].map(|()| round(20));
    let plain = median(rounds.iter().map(|round| round.plain));
    report_ratio("20 files, cold", median(rounds.iter().map(|round| round.cold)), plain, 1.0);
    report_ratio("20 files, warm", median(rounds.iter().map(|round| round.warm)), plain, 1.0);
}

fn round(files: usize) -> Round {
    let (machine, repo) = Machine::with_builder("write");
    fill(&repo, files);
    let names = |prefix| (0..TICKETS).map(move |number| format!("{prefix}{number}"));
    let run = |prefix| {
        machine.plan("true", names(prefix).map(|name| ticket(&name, &[])));
        timed(|| _ = machine.run("run plan.json").exits(0))
    };
    let cold = run("cold");
    let warm = run("warm");
    assert_eq!(repo.landed().len(), 2 * TICKETS);

    machine.script("plain", PLAIN);
    let mut script = machine.command(machine.dir.join("bin/plain"));
    let plain = timed(|| assert!(script.args(names("plain")).status().unwrap().success()));
    Round { plain, cold, warm }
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
