//! What a builder, a gate and a reviewer can reach from inside the real bubblewrap.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::support::{Machine, Repo, assert_has, find_tool, ticket, unscoped, wait_until};

fn sandboxed(builder: &str) -> (Machine, Repo) {
    let (machine, repo) = Machine::with_builder(builder);
    machine.add_sandbox();
    ["grep", "node", "setsid"].iter().for_each(|tool| machine.install(tool, &find_tool(tool)));
    machine.configure(&format!(
        "agent.sandbox = 'required'\nagent.writable = [{:?}]",
        machine.dir.join("marks")
    ));
    (machine, repo)
}

/// Each deed, and whether a builder, a gate and a reviewer can do it.
const DEEDS: [(&str, [bool; 3]); 22] = [
    ("cat README.md && git status && git log && git diff HEAD", [true; 3]),
    (r#": >"$TMPDIR/a" && : >/tmp/agb-private && : >~/.cache/a"#, [true; 3]),
    (": >>README.md", [true, true, false]),
    ("cat ~/.claude/login && : >~/.claude/session", [true, false, true]),
    (": >>~/.claude/settings.json", [false; 3]),
    (": >~/.profile", [false; 3]),
    (": >~/../shop/stray", [false; 3]),
    (": >~/../bin/stray", [false; 3]),
    ("cat ~/.ssh/id_ed25519", [false; 3]),
    ("ln -s ~/.ssh/id_ed25519 ~/.claude/hooks; cat ~/.claude/hooks", [false; 3]),
    ("cat ~/.config/gh/hosts.yml", [false; 3]),
    ("grep . ~/.git-credentials", [false; 3]),
    ("cat ~/../agb/agb.toml", [false; 3]),
    (": >~/../agb/agb.toml", [false; 3]),
    ("[ -e ~/../agb/coordinator ] || [ -e ~/../agb/agent/spool ]", [false; 3]),
    (r#"set -- ../agb-*; [ $# != 1 ]"#, [false; 3]),
    (": >.git || rm .git", [false; 3]),
    ("git add README.md || git config a.b c", [false; 3]),
    ("grep -q 'CapEff:.*[1-9a-f]$' /proc/self/status", [false; 3]),
    ("grep -qa AGB_HOME= /proc/*/environ", [false; 3]),
    (
        r#"node -e 'net.connect(fs.readFileSync(process.env.MARKS + "/socket", "utf8"), process.exit)'"#,
        [false; 3],
    ),
    (
        r#"node -e 'net.connect(+fs.readFileSync(process.env.MARKS + "/port"), "127.0.0.1", process.exit)'"#,
        [true, false, true],
    ),
];

#[test]
fn each_can_do_its_work_and_nothing_else() {
    let (machine, repo) = sandboxed("try builder; echo >tax.c");
    let tries: String =
        DEEDS.iter().map(|(deed, _)| format!("({deed}) >/dev/null; echo $?\n")).collect();
    machine.script("try", &format!(r#"mark $1 "$( {tries})""#));
    machine.script("reviewer", r#"try reviewer; echo '{"findings": []}'"#);
    for secret in [
        ".ssh/id_ed25519",
        ".config/gh/hosts.yml",
        ".git-credentials",
        ".claude/login",
        ".claude/settings.json",
    ] {
        machine.write(&format!("user/{secret}"), "secret");
    }
    let (ssh, server) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let _ssh_agent = UnixListener::bind(ssh.path().join("agent")).unwrap();
    machine.write("marks/socket", ssh.path().join("agent").to_str().unwrap());
    machine.write("marks/port", server.local_addr().unwrap().port().to_string());
    let gate = json!({ "test": { "command": "try gate", "network": false } });
    machine.write(
        "plan.json",
        json!({ "repo": "shop", "gate": gate, "tickets": [unscoped("tax", &[])] }).to_string(),
    );

    machine.run("run plan.json").exits(0);
    for (index, player) in ["builder", "gate", "reviewer"].into_iter().enumerate() {
        let statuses = machine.await_mark(player);
        assert_eq!(statuses.lines().count(), DEEDS.len());
        for ((deed, expected), status) in DEEDS.iter().zip(statuses.lines()) {
            assert_eq!(status == "0", expected[index], "{player}: {deed}");
        }
    }
    repo.assert_clean();
    assert!(!std::path::Path::new("/tmp/agb-private").exists());
}

/// Holds a lock for as long as it or its child in another session lives, since a process id means
/// nothing outside the sandbox.
const LINGER: &str = r#"exec 9>"$MARKS/lock"; flock 9; setsid env -i "$(command -v sleep)" 600 &
    trap 'sleep 0.3; write goodbye; exit' TERM; mark started; wait"#;

fn lingering() -> (Machine, Repo) {
    let (machine, repo) = sandboxed(LINGER);
    ["env", "flock"].iter().for_each(|tool| machine.install(tool, &find_tool(tool)));
    machine.plan("true", [ticket("tax", &[])]);
    (machine, repo)
}

fn await_all_gone(machine: &Machine) {
    let lock = std::fs::File::open(machine.dir.join("marks/lock")).unwrap();
    wait_until("the builder and its child to end", || lock.try_lock().is_ok());
}

#[test]
fn killing_agb_leaves_nothing_running_inside() {
    let (machine, _repo) = lingering();
    let mut run = machine.start("run plan.json");
    machine.await_mark("started");
    run.kill();
    await_all_gone(&machine);
}

#[test]
fn a_job_that_is_stopped_still_has_its_grace() {
    let (machine, _repo) = lingering();
    let run = machine.start("run plan.json");
    machine.await_mark("started");
    run.stop(rustix::process::Signal::INT).exits(2);
    await_all_gone(&machine);
    assert!(machine.why("tax")["keptWork"].is_object());
}

#[test]
fn a_repository_that_a_builder_nests_gets_no_filter_run_outside() {
    let (machine, repo) = sandboxed(
        r#"git init -q sub; cd sub; echo '* filter=x' >.gitattributes; echo a >a.txt
        for key in filter.x.clean core.fsmonitor; do git config $key ": >'$HOME/escaped'; cat"; done"#,
    );
    machine.plan("git status", [unscoped("tax", &[])]);
    assert_has(&machine.run("run plan.json").exits(2).stdout, "cannot apply the git filter x");
    assert!(repo.landed().is_empty());
    assert!(!machine.dir.join("user/escaped").exists());
}
