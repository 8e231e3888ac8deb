//! Git LFS with the real git-lfs, and submodules on a real Gitea.

use std::fs;
use std::thread;

use serde_json::json;
use walkdir::WalkDir;

use crate::gitea::Gitea;
use crate::provided;
use crate::support::{
    LISTEN, Machine, ONE_CHANCE, Repo, assert_has, assert_outcomes, builder_of, find_tool,
    unscoped, wait_until,
};

const TRACK: &str = "*.bin filter=lfs diff=lfs merge=lfs -text\n";

fn add_git_lfs(machine: &Machine) {
    machine.install("git-lfs", &provided("AGB_TEST_GIT_LFS"));
    // `git submodule` is a shell script.
    for tool in ["basename", "dirname", "sed", "uname"] {
        machine.install(tool, &find_tool(tool));
    }
}

fn shop_with_lfs(builder: &str) -> (Machine, Repo) {
    let (machine, repo) = Machine::with_builder(builder);
    add_git_lfs(&machine);
    repo.git("lfs install");
    repo.write(".gitattributes", TRACK);
    repo.write("other.bin", "Other.\n");
    repo.commit("model.bin", "Weights.\n");
    (machine, repo)
}

#[test]
fn a_plans_jobs_see_lfs_content_and_land_pointers_whose_content_the_owner_gets() {
    let (machine, repo) = shop_with_lfs(
        r#"set -e; [ -z "$(git status --porcelain ':!plain.bin')" ]
        case $AGB_TICKET in
        tune) echo More. >>model.bin; git stash -q -- model.bin; git stash pop -q; echo New. >new.bin ;;
        read) write "$(cat model.bin new.bin plain.bin)" ;;
        esac"#,
    );
    // One file was committed without Git LFS, and one only looks like a pointer.
    repo.write("plain.bin", "Plain.\n");
    let plain = repo.git("hash-object -w --no-filters plain.bin");
    repo.git(&format!("update-index --add --cacheinfo 100644,{plain},plain.bin"));
    let hash = "1".repeat(64);
    repo.write(
        "sample",
        &format!("version https://git-lfs.github.com/spec/v1\noid sha256:{hash}\nsize 5\n"),
    );
    repo.git("add sample");
    repo.git("commit --message Oddities");
    machine.script("gate", r#"mark gate "$(cat model.bin)""#);
    machine.script("reviewer", r#"mark review-$AGB_TICKET "$(cat)"; echo '{"findings": []}'"#);
    machine.plan("gate", [unscoped("tune", &[]), unscoped("read", &["tune"])]);
    machine.run("run plan.json").exits(0);

    assert_eq!(machine.await_mark("gate"), "Weights.\nMore.");
    assert_has(machine.await_mark("review-tune"), "+More.");
    assert_eq!(repo.read("read.txt"), "Weights.\nMore.\nNew.\nPlain.\n");
    assert_eq!(repo.git("diff --name-only main~2 main"), "model.bin\nnew.bin\nread.txt");
    assert!(repo.git("cat-file blob main:new.bin").starts_with("version https://git-lfs"));
    assert_eq!([repo.read("model.bin"), repo.read("new.bin")], ["Weights.\nMore.\n", "New.\n"]);
    fs::remove_file(repo.path.join("new.bin")).unwrap();
    repo.git("restore new.bin");
    assert_eq!(repo.read("new.bin"), "New.\n");
}

#[test]
fn lfs_hides_no_bulk_no_secret_and_no_missing_content() {
    let rows = [
        ["dumps", "yes | head -c 11000000 >a.bin", "it adds 11 MB"],
        ["leaks", "echo ghp_$(yes a1B | head -n 12 | tr -d '\n') >b.bin", "b.bin"],
        [
            "points",
            "git cat-file blob HEAD:model.bin | sed s/sha256:..../sha256:0000/ >c.bin",
            "filter lfs",
        ],
        [
            "steers",
            "echo '[broken' >.lfsconfig; echo More. >>other.bin; echo .lfsconfig >.gitignore",
            "",
        ],
        ["tracks", "git lfs track '*.psd'; echo Layers. >a.psd; : >empty.psd", ""],
    ];
    let (machine, repo) = shop_with_lfs(&builder_of(&rows));
    machine.install("tr", &find_tool("tr"));
    machine.configure(ONE_CHANCE);
    let set_up = json!({ "setup": ["git lfs install --local && git lfs pull"] });
    machine.plan_with(set_up, "true", rows.map(|[id, ..]| unscoped(id, &[])));
    assert_outcomes(&machine.run("run plan.json").json(2), &rows);
    assert_eq!(
        (repo.git("lfs ls-files -n -I a.psd"), repo.read("a.psd")),
        ("a.psd".into(), "Layers.\n".into())
    );
}

#[test]
fn missing_lfs_content_or_a_missing_git_lfs_is_named_and_costs_no_strike() {
    let (machine, repo) = shop_with_lfs("write");
    machine.plan("true", [unscoped("tax", &[])]);
    let [store, away] = [".git/lfs", ".git/away"].map(|name| repo.path.join(name));
    // This comes first, because writing the index may run the filter, which would refill the store.
    repo.git("update-index --assume-unchanged model.bin other.bin");
    fs::rename(&store, &away).unwrap();
    machine
        .run("run plan.json")
        .refuses("could not fetch the Git LFS content of model.bin, other.bin");
    _ = fs::remove_dir_all(&store);
    fs::rename(&away, &store).unwrap();

    machine.configure(LISTEN);
    let _coordinator = machine.start_coordinator();
    let worker = Machine::worker("write");
    let _agent = worker.start_agent_with(&format!("--join {}", machine.join_token("")));
    let run = machine.start("run plan.json");
    run.await_stderr("git-lfs is not on the agent's PATH; install it there; no strike");
    add_git_lfs(&worker);
    assert_eq!(run.finish().json(0)["requests"]["flash"], 1);
}

#[test]
fn a_standby_copies_the_lfs_content_of_open_work() {
    let gitea = Gitea::start();
    let (mut primary, repo) = shop_with_lfs("echo Draft. >new.bin");
    let settings = "projects.shop.gate.test = 'true'\nprojects.shop.dispatch = true";
    gitea.serve(&mut primary, &repo, &format!("{LISTEN}\n{settings}"));
    gitea.push_large_files(&repo, "shop");
    gitea.create_issue("shop", "Draft it", "", &["ready-for-agent"]);
    let _coordinator = primary.start_coordinator();
    let _agent = primary.start_agent();

    let mut second = Machine::new();
    second.env.insert("SHOP_TOKEN", gitea.token().into());
    second.write("agb/agb.toml", format!("agent.name = 'tower'\n{LISTEN}\n"));
    let token = primary.join_token("--standby");
    let _standby = second.start_daemon("agb-coordinator", &format!("--standby --join {token}"));
    wait_until("the standby to have the content", || {
        let mirrors = WalkDir::new(second.dir.join("agb/coordinator/mirrors"));
        mirrors.into_iter().flatten().any(|file| {
            let is_large_file = file.path().to_string_lossy().contains("/lfs/objects/");
            is_large_file && fs::read(file.path()).is_ok_and(|content| content == b"Draft.\n")
        })
    });
}

/// The worker has no token, and the coordinator's user has no login of their own.
#[test]
fn a_forges_private_submodules_and_lfs_files_reach_a_worker_and_new_ones_reach_the_forge() {
    let gitea = Gitea::start();
    let (mut machine, shop) = shop_with_lfs("false");
    let lib = Repo::create(&machine, "lib");
    let deep = Repo::create(&machine, "deep");
    deep.write(".gitattributes", TRACK);
    deep.commit("deep.bin", "Deep.\n");
    declare(&lib, "deep", "git@127.0.0.1:bot/deep.git", &deep.git("rev-parse HEAD"));
    declare(&shop, "lib", "../lib.git", &lib.git("rev-parse HEAD"));
    gitea.create_repo("deep", &deep.path);
    gitea.create_repo("lib", &lib.path);
    gitea.serve(
        &mut machine,
        &shop,
        &format!("{LISTEN}\nprojects.shop.gate.test = 'cat lib/deep/deep.bin'"),
    );
    gitea.push_large_files(&deep, "deep");
    gitea.push_large_files(&shop, "shop");
    shop.git("config --global safe.bareRepository explicit");

    let worker = Machine::worker("cat model.bin lib/deep/deep.bin >both.bin");
    add_git_lfs(&worker);
    let _coordinator = machine.start_coordinator();
    let _agent = worker.start_agent_with(&format!("--join {}", machine.join_token("")));
    let issue = gitea.create_issue("shop", "Join them", "", &[]);
    machine.run(&format!("build {issue}")).exits(0);
    let branch = format!("agb/issue-{issue}");
    assert!(
        gitea.file("shop", &branch, "both.bin").unwrap().starts_with("version https://git-lfs")
    );
    assert_eq!(gitea.large_file("shop", &branch, "both.bin"), "Weights.\nDeep.\n");
}

#[test]
fn a_forges_token_goes_to_no_other_server_and_no_folder_is_read_for_it() {
    let gitea = Gitea::start();
    let other = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let other_url = format!("http://{}/lib.git", other.server_addr());
    let (mut machine, shop) = shop_with_lfs("write");
    shop.commit(".lfsconfig", &format!("[lfs]\nurl = {other_url}/info/lfs\n"));
    gitea.serve(&mut machine, &shop, "projects.shop.gate.test = 'true'");
    let build = format!("build {}", gitea.create_issue("shop", "Work", "", &[]));
    let lib = Repo::create(&machine, "lib");

    let machine = &machine;
    let other = &other;
    let (requests, refusals) = thread::scope(|scope| {
        let listener = scope.spawn(move || {
            let refuse = |request: tiny_http::Request| {
                let seen = format!("{} {:?}\n", request.url(), request.headers());
                let ask: tiny_http::Header = "WWW-Authenticate: Basic realm=x".parse().unwrap();
                _ = request.respond(tiny_http::Response::empty(401).with_header(ask));
                seen
            };
            other.incoming_requests().map(refuse).collect::<String>()
        });
        let mut refusals = vec![machine.run(&build)];
        shop.git("rm --quiet .gitattributes");
        for url in [&other_url, lib.path.to_str().unwrap()] {
            declare(&shop, "lib", url, &lib.git("rev-parse HEAD"));
            gitea.push(&shop.path, "shop");
            refusals.push(machine.run(&build));
        }
        other.unblock();
        (listener.join().unwrap(), refusals)
    });
    let reasons = ["Git LFS content of model.bin", "submodule lib", "may not name a folder"];
    refusals.iter().zip(reasons).for_each(|(done, reason)| done.refuses(reason));
    assert!(requests.contains("/objects/batch") && requests.contains("/info/refs"), "{requests}");
    assert!(!requests.contains("Authorization"), "{requests}");
}

/// Commits a submodule without fetching it.
fn declare(repo: &Repo, path: &str, url: &str, commit: &str) {
    repo.write(".gitmodules", &format!("[submodule \"{path}\"]\npath = {path}\nurl = {url}\n"));
    repo.git(&format!("update-index --add --cacheinfo 160000,{commit},{path} .gitmodules"));
    repo.git("commit --message 'Declare a submodule'");
}
