//! Backups, and stores that are old, new or damaged.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{LISTEN, Machine, assert_has, reserved_address, ticket, wait_until};

const STORE: &str = "agb/coordinator/store";

/// A machine on which the ticket `tax` has merged.
fn after_a_run() -> Machine {
    let (machine, _repo) = Machine::with_builder("write");
    machine.plan("true", [ticket("tax", &[])]);
    machine.run("run plan.json").exits(0);
    machine
}

fn files_in(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths.filter_map(|path| Some((path.clone(), fs::read(path).ok()?))).collect()
}

#[test]
fn a_backup_of_a_running_fleet_moves_it_to_another_home_in_a_new_term() {
    let (primary, _repo) = Machine::with_builder("");
    let address = reserved_address();
    primary.configure(&format!("coordinator.listen = '{address}'"));
    let (coordinator, worker) = (primary.start_coordinator(), Machine::worker("write"));
    let _agent = worker.start_agent_with(&format!("--join {} --name box", primary.join_token("")));
    primary.plan("true", [ticket("tax", &[])]);
    primary.run("run plan.json").exits(0);
    (0..2).for_each(|_| _ = primary.run("backup agb.backup").exits(0));
    primary.run("backup plan.json").refuses("it exists, and is no backup");
    primary.run("restore agb.backup").refuses("stop it first");
    let views = ["leases --since 0 --json", "why tax --json"];
    let before = views.map(|line| primary.run(line).stdout);
    coordinator.stop(Signal::TERM).exits(0);

    let heir = Machine::new();
    heir.write("agb.backup", primary.read("agb.backup").replace('\n', "\r\n"));
    assert_has(&heir.run("restore agb.backup").exits(0).stdout, "in term 2");
    let _coordinator = heir.start_coordinator();
    wait_until("the worker", || heir.status()["agents"][0]["online"] == true);
    assert_eq!(heir.run(views[0]).stdout, before[0]);
    assert_eq!(
        heir.why("tax")["history"],
        serde_json::from_str::<serde_json::Value>(&before[1]).unwrap()["history"]
    );
    assert_eq!(
        (
            &heir.status()["coordinator"]["term"],
            &heir.run("report --json").json(0)["landed"][0]["id"]
        ),
        (&json!(2), &json!("tax"))
    );
}

#[test]
fn a_backup_that_is_not_whole_changes_nothing() {
    let machine = after_a_run();
    machine.run("backup agb.backup").exits(0);
    let text = machine.read("agb.backup");
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let before = files_in(&machine.dir.join(STORE));
    for (content, why) in [
        (lines[..lines.len() - 1].concat(), "some of its lines are missing"),
        ([&lines[..1], &lines[2..]].concat().concat(), "some of its lines are missing"),
        (lines[..lines.len() - 2].concat(), "some of its lines are missing"),
        (text.replacen("Write tax.", "Write tux.", 1), "its checksum is wrong"),
        (text.replacen("mini", "mono", 1), "its checksum is wrong"),
        (text.replacen("has_checksum", "has_checksun", 1), "its checksum is wrong"),
        (text.replace(r#"{"sha256":""#, r#"{"sha256":"0"#), "its checksum is wrong"),
        (text.replace(r#"{"sha256":"#, r#"{"sha257":"#), "is damaged"),
        (text[..text.len() - 9].to_owned(), "is damaged"),
        (text.repeat(2), "follows its end"),
        (text[..lines[0].len() + 9].to_owned(), "line 2 is damaged"),
        (text.replacen(r#""format":1"#, r#""format":99"#, 1), "upgrade agb"),
        (machine.read("plan.json"), "it is not what `agbctl backup` writes"),
    ] {
        machine.write("bad", content);
        machine.run("restore bad").refuses(why);
    }
    assert!(before == files_in(&machine.dir.join(STORE)));
    assert_eq!(machine.why("tax")["phase"], "merged");
    machine.write("agb.backup", format!("\u{feff}{text}\n"));
    assert_has(&machine.run("restore agb.backup").exits(0).stdout, "What was here before is in");
    assert_has(&machine.run("restore agb.backup").exits(0).stdout, "in term 3");
}

#[test]
fn a_store_of_a_later_format_is_refused_untouched() {
    let machine = after_a_run();
    let seal = format!("{STORE}/agb-seal");
    machine.write(&seal, machine.read(&seal).replace("format 1", "format 99"));
    let before = files_in(&machine.dir.join(STORE));
    machine.run("status").refuses("it has format 99");
    machine.start_daemon("agb-coordinator", "").finish().refuses("upgrade agb");
    assert!(before == files_in(&machine.dir.join(STORE)));
}

#[test]
fn a_damaged_store_is_said_to_be_so_each_time_until_it_is_restored() {
    type Harm = fn(Vec<u8>) -> Option<Vec<u8>>;
    let harms: [Harm; 4] = [
        |_| None,
        |_| Some(Vec::new()),
        |bytes| Some(bytes.iter().map(|byte| byte ^ 0x55).collect()),
        |bytes| Some(bytes[..2000].to_vec()),
    ];
    for harm in harms {
        let machine = after_a_run();
        machine.run("backup agb.backup").exits(0);
        let file = machine.dir.join(STORE).join("db");
        match harm(fs::read(&file).unwrap()) {
            Some(bytes) => fs::write(file, bytes).unwrap(),
            None => fs::remove_file(file).unwrap(),
        }
        machine.run("run plan.json").refuses("it is damaged");
        machine.start_daemon("agb-coordinator", "").finish().refuses("`agbctl restore`");
        machine.run("restore agb.backup").exits(0);
        assert_eq!(machine.why("tax")["phase"], "merged");
    }
}

#[test]
fn a_run_its_history_and_its_logs_are_forgotten_after_their_retention() {
    let machine = after_a_run();
    assert_has(&machine.run("logs tax").exits(0).stdout, "passed");
    machine.configure(&format!("{LISTEN}\ncoordinator.retention = '1s'"));
    let _coordinator = machine.start_coordinator();
    wait_until("nothing to be left", || {
        machine.run("backup agb.backup").exits(0);
        let text = machine.read("agb.backup");
        let logs = fs::read_dir(machine.dir.join("agb/coordinator/logs")).unwrap();
        logs.count() == 0
            && ["\"ticket/", "\"run/", "{\"history\""].iter().all(|key| !text.contains(key))
    });
}
