//! Opens the stores and backups of every release, in `tests/formats`. Each comes with an account of
//! what that release reported about it.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::pausing::limit;
use crate::support::github::GitHub;
use crate::support::{LISTEN, METERED, Machine, ONE_CHANCE, from_now, ticket};

const STORE: &str = "agb/coordinator/store";
const CURRENT: &str = "1";
/// The stored fields that agb works out in another way: a batch's count of layers that passed, and
/// the audit that a pull request's unanswered merge would owe. A layer with no verdict is checked
/// again, or is audited if its merge was under way.
const RETIRED_FIELDS: [&str; 2] = ["passed", "unanswered"];

fn formats() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats")
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().flatten().filter(|entry| entry.path().is_file()) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// What agb reports about its store, leaving out whatever depends on the time, the settings or the
/// term.
fn account_of(machine: &Machine) -> Value {
    let status = machine.status();
    let pick = |from: &Value, keys: &[&str]| keys.iter().map(|key| from[key].clone()).collect();
    let each = |list: &str, keys| {
        status[list].as_array().unwrap().iter().map(move |item| pick(item, keys))
    };
    let story = |id: Value| -> Value {
        let why = machine.why(&format!("'{}'", id[0].as_str().unwrap()));
        pick(
            &why,
            &["fullId", "title", "attempts", "strikes", "history", "evidence", "usage", "pull"],
        )
    };
    json!({
        "tickets": Value::from_iter(each("tickets", &["fullId"]).map(story)),
        "runs": Value::from_iter(each("runs", &["id", "total", "delivered", "startedAt"])),
        "agents": Value::from_iter(each("agents", &["name", "slots", "enrolled"])),
        "events": machine.run("leases --since 0 --json").stdout.lines().count(),
    })
}

/// Whether `now` has everything that `then` has. A later release may add fields.
fn says_all_of(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (_, Value::Object(then)) => then.iter().all(|(key, value)| match now.get(key) {
            Some(now) => says_all_of(now, value),
            None => RETIRED_FIELDS.contains(&key.as_str()),
        }),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(a, b)| says_all_of(a, b))
        }
        _ => now == then,
    }
}

/// The records, events and history in a backup.
fn contents_of(backup: &str) -> Vec<Value> {
    let lines = backup.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let is_framing =
        |line: &Value| ["agb_backup", "end", "sha256"].iter().any(|key| line.get(key).is_some());
    lines.filter(|line| !is_framing(line)).collect()
}

/// A backup passes each record through today's types, so a field that they no longer know is missed
/// here even if no command shows it.
#[track_caller]
fn assert_keeps_every_field(machine: &Machine, old_backup: &str) {
    machine.run("backup new.backup").exits(0);
    let now = contents_of(&machine.read("new.backup"));
    let then = contents_of(old_backup);
    assert_eq!(now.len(), then.len());
    for (now, then) in now.iter().zip(&then) {
        assert!(says_all_of(now, then), "{then:#} now reads as {now:#}");
    }
}

#[test]
fn the_store_and_the_backup_of_each_format_open_whole() {
    assert!(formats().join(CURRENT).is_dir());
    for format in fs::read_dir(formats()).unwrap().map(|entry| entry.unwrap().path()) {
        let then: Value =
            serde_json::from_slice(&fs::read(format.join("account.json")).unwrap()).unwrap();
        let [opened, restored] = [(); 2].map(|()| Machine::new());
        copy_files(&format.join("store"), &opened.dir.join(STORE));
        let backup = fs::read_to_string(format.join("agb.backup")).unwrap();
        restored.write("agb.backup", &backup);
        restored.run("restore agb.backup").exits(0);
        // Restoring starts a new term, which changes records, so only the store is compared.
        assert_keeps_every_field(&opened, &backup);
        for now in [&opened, &restored].map(account_of) {
            assert!(says_all_of(&now, &then), "{} now reads as {now:#}", format.display());
        }
        let seal = restored.read(&format!("{STORE}/agb-seal"));
        assert!(seal.starts_with(&format!("format {CURRENT}\n")), "this format needs a fixture");
    }
}

/// Writes the store of a fleet that is killed with work at every stage.
#[test]
#[ignore = "it writes the fixture of a new format"]
fn write_the_fixture_of_the_current_format() {
    let (mut machine, repo) = Machine::with_builder(&format!(
        "case $AGB_TICKET in
        bad) exit 1 ;; 3) echo TICKET-QUESTION: which port ;; slow | 4) await never ;;
        late) await go; write ;; dry) await drought; {} ;; *) write ;; esac",
        limit(3600)
    ));
    let github = GitHub::start(&mut machine, &repo);
    let more = format!("{ONE_CHANCE}{METERED}{LISTEN}\nnotify.phone.url = 'http://127.0.0.1:9/'");
    machine.configure(&github.settings(&more));
    machine.quota_is(80.0, from_now(3600));
    let mut daemons = [machine.start_coordinator(), machine.start_agent()];
    let token = machine.join_token("");
    Machine::new().start_agent_with(&format!("--join {token} --name box")).kill();

    let first = github.hub().ready("Add tax", "");
    github.await_pull(first);
    ["Add a server", "Add a cart"].iter().for_each(|title| _ = github.hub().ready(title, ""));
    machine.await_reason("3", "which port");
    let names = [
        ("tax", &[][..]),
        ("bad", &[]),
        ("blocked", &["bad"]),
        ("slow", &["tax"]),
        ("late", &["tax"]),
        ("dry", &["tax"]),
    ];
    machine.plan("true", names.map(|(name, needs)| ticket(name, needs)));
    let _run = machine.start("run plan.json");
    machine.await_reason("blocked", "bad");
    machine.await_reason("late", "attempt 1");
    repo.write("README.md", "Edited.");
    machine.mark("go");
    machine.await_reason("late", "uncommitted");
    machine.mark("drought");
    machine.await_reason("dry", "usage limit");
    github.hub().is_down = true;
    machine.run("retry 3").exits(0);
    daemons.iter_mut().for_each(|daemon| daemon.kill());

    let folder = formats().join(CURRENT);
    assert!(!folder.exists(), "a fixture is never rewritten");
    copy_files(&machine.dir.join(STORE), &folder.join("store"));
    machine.run("backup agb.backup").exits(0);
    fs::write(folder.join("agb.backup"), machine.read("agb.backup")).unwrap();
    fs::write(folder.join("account.json"), format!("{:#}\n", account_of(&machine))).unwrap();
}
