//! Set-up with the real npm, on a project whose one dependency is a folder.

use serde_json::json;

use crate::support::{Machine, assert_has, find_tool, ticket};

#[test]
fn a_lockfile_is_enough_for_a_node_project() {
    let (machine, repo) = Machine::with_builder("write");
    ["node", "npm"].into_iter().for_each(|tool| machine.install(tool, &find_tool(tool)));
    repo.write("money/package.json", &json!({ "name": "money", "version": "1.0.0" }).to_string());
    repo.write("money/index.js", "");
    let test = r#"node -e 'require("money")'"#;
    repo.write(
        "package.json",
        &json!({ "dependencies": { "money": "file:money" }, "scripts": { "test": test } })
            .to_string(),
    );
    repo.write(".npmrc", "offline=true\naudit=false\nupdate-notifier=false\n");
    let lock = machine
        .command(find_tool("npm"))
        .current_dir(&repo.path)
        .args(["install", "--package-lock-only"])
        .output();
    assert!(lock.unwrap().status.success());
    repo.commit("README.md", "A shop in JavaScript.\n");

    machine.plan("npm test", [ticket("tax", &[]), ticket("cart", &["tax"])]);
    machine.run("run plan.json").exits(0);
    assert_has(&machine.run("logs tax").stdout, "set-up: npm ci");
    assert!(!machine.run("logs cart").stdout.contains("npm ci"));
    assert!(!repo.git("ls-files").contains("node_modules"));
}
