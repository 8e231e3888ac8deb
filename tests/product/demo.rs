//! The first command that anyone runs.

use std::fs;

use crate::support::{Machine, assert_has};

#[test]
fn the_demo_needs_only_git_and_sh_and_leaves_nothing() {
    let machine = Machine::new();
    fs::remove_file(machine.dir.join("user/.gitconfig")).unwrap();
    for tool in fs::read_dir(machine.dir.join("bin")).unwrap().flatten() {
        if tool.file_name() != "git" && tool.file_name() != "sh" {
            fs::remove_file(tool.path()).unwrap();
        }
    }
    let demo = machine.run("demo");
    assert_has(&demo.exits(0).stderr, "The builder is a script");
    assert_has(&demo.stderr, "tax: the test gate failed");
    for part in ["merged  total", "agent blocked: the project has no rates.csv", "Add sales tax"] {
        assert_has(&demo.stdout, part);
    }
    for folder in ["tmp", "agb", "user"] {
        assert_eq!(fs::read_dir(machine.dir.join(folder)).unwrap().count(), 0, "{folder}");
    }
}

#[test]
fn the_demo_says_when_claude_is_missing() {
    Machine::new().run("demo --provider claude").refuses("no agent finds claude");
}
