//! `agbctl doctor`, on machines. Its checks of a project are with the GitHub tests.

use std::fs;

use rustix::process::Signal;

use crate::support::landlock::has_landlock;
use crate::support::{LISTEN, METERED, Machine, assert_has, from_now};

#[test]
fn a_sound_machine_passes_and_each_fault_fails_with_a_fix() {
    let (machine, _repo) = Machine::with_builder("mark called");
    machine.configure(METERED);
    machine.quota_is(62.0, from_now(3600));
    let sound = machine.doctor("", 0);
    for line in [
        "pass git: git version",
        "pass script:",
        "pass disk:",
        "pass quota of flash: 62%",
        if has_landlock() { "pass sandbox: landlock works" } else { "warn sandbox:" },
    ] {
        assert_has(&sound, line);
    }

    machine.quota_does("echo offline >&2; exit 1");
    machine.script("claude", r#"[ "$1" = --version ] && echo 2.1.0"#);
    machine.configure(&format!(
        "{METERED}pools.claude = {{}}\nguards.min_disk_gb = 1e9\nagent.sandbox = 'required'"
    ));
    fs::remove_file(machine.dir.join("bin/git")).unwrap();
    machine.script("git", "echo git version 2.20.1");
    let ill = machine.doctor("", 1);
    for line in [
        "fail git:",
        "fail quota of flash:",
        "fail disk:",
        "it has no login (2.1.0) | run `claude auth login`",
    ] {
        assert_has(&ill, line);
    }
    assert_eq!(machine.marked("called"), None);

    machine.write("agb/agb.toml", "[agent]\nslot = 1");
    assert_has(
        &machine.run("doctor").exits(1).stdout,
        "FAIL  agb.toml  line 2: unknown name `slot`",
    );
}

#[test]
fn each_agent_checks_itself() {
    let (primary, _repo) = Machine::with_builder("");
    primary.configure(LISTEN);
    let _coordinator = primary.start_coordinator();
    assert_has(primary.doctor("", 1), "fail agents: none is online");

    let (_own, bare) = (primary.start_agent(), Machine::new());
    let agent = bare.start_agent_with(&format!("--join {} --name tower", primary.join_token("")));
    assert_has(primary.doctor("", 1), "tower fail providers: PATH has no builder");
    assert_has(bare.doctor("", 1), "pass worker: it has joined a fleet as tower");
    agent.stop(Signal::TERM);
    assert_has(primary.doctor("", 0), "tower warn agent: it is offline");
}
