//! A whole queue, burnt to empty on a real Gitea by three agents.
//!
//! Each ticket adds an item to a module, and recounts that. Two that do so side by side either
//! conflict, or merge cleanly into a wrong count, which only the gate can tell.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::gitea::Gitea;
use crate::support::{Machine, assert_has, wait_until};

const READY: &str = "ready-for-agent";
const SPEC: u64 = 61;
const VAGUE: u64 = 30;

/// A ticket's title names its modules.
const BUILDER: &str = r#"mark by-$AGB_AGENT; echo $AGB_TICKET >>"$MARKS/calls"; sleep 1
    while read -r hash word number modules; do
        [ "$hash $word" = '# Ticket' ] && for module in $modules; do
            echo >$module/${number%:}.html; set -- $module/*.html; echo $# >$module/count.css
        done
    done; true"#;
const PLANNER: &str =
    r#"[ $AGB_TICKET = 30 ] && echo '{"too_vague": "Which?"}' || echo '{"design": "Do it."}'"#;
const GATE: &str =
    "for it in m*; do set -- $it/*.html; [ $# = $(cat $it/count.css) ] || exit 1; done";

/// Files the issues. There are 12 modules, two to a page. Every tenth ticket does not name one of
/// the modules that it changes.
fn file_queue(gitea: &Gitea) {
    for number in 1..=60 {
        let module = number * 5 % 12;
        let hidden =
            if number % 10 == 7 { format!(" m{}", (module + 4) % 12) } else { String::new() };
        let relation = match number {
            _ if number % 8 == 0 => format!("Blocked by #{}", number - 3),
            51..=55 => format!("Part of #{SPEC}"),
            _ => String::new(),
        };
        let files =
            if number == VAGUE { String::new() } else { format!("Files: m{module}/count.css") };
        gitea.create_issue(
            "shop",
            &format!("m{module}{hidden}"),
            &format!("{files}\n\n{relation}"),
            &[READY],
        );
    }
    gitea.create_issue("shop", "The spec", "Count them all.", &[READY, "spec"]);
}

/// Returns how many landings failed, and how many builder calls were spent on work done before.
fn burn(settings: &str) -> (usize, usize) {
    let (mut machine, repo) = Machine::with_builder(BUILDER);
    for module in 0..12 {
        repo.write(&format!("m{module}/0.html"), "");
        repo.write(&format!("m{module}/count.css"), "1\n");
        let pair = module / 2 * 2;
        repo.write(
            &format!("page{pair}"),
            &format!("include m{pair}/count.css\ninclude m{}/count.css\n", pair + 1),
        );
    }
    repo.commit("AGENTS.md", "## Include closure\n\n- **Directive**: `include <path>`\n");
    let gitea = Gitea::start();
    let usual = format!(
        "coordinator.listen = '127.0.0.1:0'\nagent.slots = 2\npools.flash.cap = 6\n\
         projects.shop.gate.test = '{GATE}'\n"
    );
    gitea.serve(&mut machine, &repo, &(usual + settings));
    file_queue(&gitea);

    machine.script("planner", PLANNER);
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    let _workers = ["box", "tower"].map(|name| {
        let worker = Machine::worker(BUILDER);
        worker.share_marks_of(&machine);
        worker.script("planner", PLANNER);
        (
            worker.start_agent_with(&format!("--join {} --name {name}", machine.join_token(""))),
            worker,
        )
    });

    let mut burn = machine.start("burn --merge");
    while !burn.has_ended() {
        let said = burn.stderr().len();
        wait_until("the burn to go on", || {
            sleep(Duration::from_millis(200));
            burn.has_ended() || burn.stderr().len() > said
        });
    }
    let done = burn.finish();
    let report = done.json(2);
    assert_has(&done.stderr, "mode: closure");
    assert_eq!(
        (&report["parked"], &report["waiting"], &report["opened"]),
        (&json!(["30"]), &json!({}), &json!({}))
    );
    assert_eq!(report["merged"].as_array().unwrap().len(), 59);
    assert_eq!(report["specs"], json!([{ "id": "61", "slices": ["51", "52", "53", "54", "55"] }]));
    let open = (1..=SPEC).filter(|number| gitea.issue("shop", *number)["state"] == "open");
    assert_eq!(open.collect::<Vec<_>>(), [VAGUE, SPEC]);
    assert!(
        ["mini", "box", "tower"].iter().all(|name| machine.marked(&format!("by-{name}")).is_some())
    );

    gitea.pull_into(&repo, "shop");
    assert_eq!(repo.git("ls-files *.html").lines().count(), 12 + 59 + 6);
    let merges = repo.git("log --format=%H --grep=^Agb-Ticket:");
    for merge in merges.lines() {
        repo.git(&format!("switch --detach {merge}"));
        let gate = machine.command("sh").args(["-c", GATE]).current_dir(&repo.path).status();
        assert!(gate.unwrap().success(), "the base is red at {merge}");
    }

    let is_failed_landing =
        |line: &&str| line.contains("back to the builder") || line.contains("; fix round");
    let conflicts = done.stderr.lines().filter(is_failed_landing).count();
    let calls = machine.await_mark("calls").lines().count();
    let merges = merges.lines().count();
    println!(
        "{merges} merges, {conflicts} conflicts, {calls} builder calls, {} faults in closures, {} ms",
        report["closureFaults"].as_array().unwrap().len(),
        report["elapsedMs"]
    );
    (conflicts, calls - merges)
}

#[test]
fn a_queue_of_60_burns_to_empty_and_its_base_is_green_after_every_merge() {
    burn("");
}

#[test]
#[ignore = "a measurement"]
fn holds_save_conflicts_and_builds() {
    let with = burn("");
    let without = burn("pipeline = { holds = false, rounds = 9, fix_rounds = 30 }");
    assert!(with.0 < without.0 && with.1 < without.1, "{with:?} and {without:?}");
}
