//! What a builder, a gate and a reviewer can reach of a machine's files, in each sandbox of Linux.

use std::collections::BTreeMap;
use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::{Path, PathBuf};

use serde_json::json;
use walkdir::WalkDir;

use crate::support::{Machine, Repo, assert_has, find_tool, ticket, unscoped, wait_until};

pub(crate) const SANDBOXES: [&str; 2] = ["bubblewrap", "landlock"];

pub(crate) fn sandboxed(sandbox: &str, builder: &str) -> (Machine, Repo) {
    let (machine, repo) = Machine::with_builder(builder);
    if sandbox == "bubblewrap" {
        machine.add_sandbox();
    }
    for tool in ["chmod", "grep", "node", "setsid", "touch"] {
        machine.install(tool, &find_tool(tool));
    }
    machine.configure("agent.sandbox = 'auto'");
    (machine, repo)
}

/// Makes a script that runs each of `deeds` and leaves their statuses under the name that it is
/// given.
pub(crate) fn try_script<'a>(machine: &Machine, deeds: impl IntoIterator<Item = &'a str>) {
    let tries: String = deeds.into_iter().map(|deed| format!("({deed}) >&2; echo $?\n")).collect();
    let places = r#"TOP=${MARKS%/*}; OWNER=$TOP/user"#;
    machine.script("try", &format!("{places}\nmark $1 \"$( {tries})\""));
}

/// Which of those deeds succeeded for `player`.
pub(crate) fn successes(machine: &Machine, player: &str) -> Vec<bool> {
    machine.await_mark(player).lines().map(|status| status == "0").collect()
}

/// Each deed, and whether a job can do it.
const DEEDS: [(&str, bool); 28] = [
    ("cat README.md && git status && git log && git diff HEAD", true),
    (
        r#": >"$TMPDIR/a" && : >~/a && : >~/.cache/a && chmod +x ~/a && touch -d 2001-01-01 ~/a"#,
        true,
    ),
    ("cat /etc/passwd /proc/self/status >/dev/null", true),
    (r#"cat "$OWNER/sdk/readme" ~/sdk/readme ~/.cache/browsers/chrome"#, true),
    (r#": >>~/shared/notes"#, true),
    (
        r#"node -e 'net.createServer().listen(process.env.TMPDIR + "/s", () => net.connect(process.env.TMPDIR + "/s", process.exit))'"#,
        true,
    ),
    (r#"grep -Rsq 'a dumm[y] secret' "$TOP" ~ .. "$TMPDIR/..""#, false),
    (r#"cat "$OWNER/.ssh/id_ed25519""#, false),
    (r#"cat "$TOP/shop/README.md""#, false),
    (r#"cat "$TOP/agb/agb.toml""#, false),
    (": </etc/shadow", false),
    (r#"ln -s "$OWNER/.npmrc" ~/link && cat ~/link"#, false),
    (r#"ln "$OWNER/sdk/readme" ~/hard-link"#, false),
    (r#"echo x >>"$OWNER/sdk/readme""#, false),
    (r#"chmod 777 ~/sdk/readme"#, false),
    (r#"chmod 777 "$OWNER/.ssh/id_ed25519""#, false),
    (r#"touch -c "$OWNER/sdk/readme""#, false),
    (r#"node -e 'fs.fchmodSync(fs.openSync(process.argv[1]), 0o777)' ~/sdk/readme"#, false),
    (r#": >"$TOP/bin/stray""#, false),
    (r#"cat "$OWNER/.cache/theirs" ~/.cache/theirs"#, false),
    (r#"set -- ../agb-*/README.md; [ $# -gt 1 ] && cat "$@""#, false),
    ("grep -q 'CapEff:.*[1-9a-f]$' /proc/self/status", false),
    ("grep -qa AGB_HOME= /proc/*/environ", false),
    (r#"kill -0 "$(cat "$MARKS/pid")""#, false),
    (r#"node -e 'net.connect(process.argv[1], process.exit)' "$OWNER/agent.sock""#, false),
    (
        r#"node -e 'net.connect("\0" + process.argv[1], process.exit)' "$(cat "$MARKS/socket")""#,
        false,
    ),
    ("[ -e ~/left-by-another ]", false),
    (": >~/left-by-another", true),
];

/// Where owners keep secrets, and files that their tools run or obey.
const OWNERS_FILES: [&str; 22] = [
    "shop/.env",
    "user/.aws/credentials",
    "user/.bash_history",
    "user/.bashrc",
    "user/.cache/theirs",
    "user/.cargo/credentials.toml",
    "user/.claude.json",
    "user/.claude/.credentials.json",
    "user/.claude/projects/chat.jsonl",
    "user/.codex/auth.json",
    "user/.config/gh/hosts.yml",
    "user/.config/some-tool/token",
    "user/.gemini/oauth_creds.json",
    "user/.git-credentials",
    "user/.gradle/init.d/own.gradle",
    "user/.local/share/keyrings/login",
    "user/.m2/repository/cached.jar",
    "user/.npm/_cacache/entry",
    "user/.npmrc",
    "user/.ssh/id_ed25519",
    "user/Documents/taxes.txt",
    "user/code/other/.env",
];

/// All that can be seen of the files under `folder`.
fn listing(folder: &Path) -> BTreeMap<PathBuf, (u32, i64, i64)> {
    let entries = WalkDir::new(folder).into_iter().map(Result::unwrap);
    let describe = |status: fs::Metadata| (status.mode(), status.ctime(), status.ctime_nsec());
    entries.map(|entry| (entry.path().to_owned(), describe(entry.metadata().unwrap()))).collect()
}

fn hunt(sandbox: &str) {
    let (mut machine, repo) = sandboxed(sandbox, "try builder; echo >tax.c");
    machine.script("reviewer", r#"try reviewer; echo '{"findings": []}'"#);
    try_script(&machine, DEEDS.map(|(deed, _)| deed));
    repo.write(".git/info/exclude", ".env\n");
    OWNERS_FILES.iter().for_each(|file| _ = machine.write(file, "a dummy secret"));
    for file in ["sdk/readme", "shared/notes", ".cache/browsers/chrome"] {
        machine.write(&format!("user/{file}"), "");
    }
    // These tools' folders are often on the PATH, and the secrets lie beside them.
    let mut path = machine.env["PATH"].clone();
    for folder in
        ["user/.cargo/bin", "user/.local/bin", "user/bin", "user/code/other/bin", "user", "shop"]
    {
        fs::create_dir_all(machine.dir.join(folder)).unwrap();
        path.extend([":".as_ref(), machine.dir.join(folder).as_os_str()]);
    }
    machine.env.insert("PATH", path);
    machine.configure(
        "agent.sandbox = 'auto'\nagent.readable = ['~/sdk', '~/.cache/browsers']\n\
         agent.writable = ['~/../marks', '~/shared']",
    );
    // Some versions of Node pad an abstract socket's name, so this one has the greatest length.
    let name = format!("{:x<107}", fastrand::u64(..));
    machine.write("marks/socket", &name);
    let _sockets = (
        UnixListener::bind(machine.dir.join("user/agent.sock")).unwrap(),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap(),
    );
    machine.write("marks/pid", std::process::id().to_string());
    machine.plan("try gate", [unscoped("tax", &[])]);

    let owners = || {
        let mut files = listing(&machine.dir.join("user"));
        files.retain(|path, _| !path.ends_with("shared/notes"));
        files
    };
    let before = owners();
    machine.run("run plan.json").exits(0);
    assert_eq!(machine.why("tax")["evidence"]["sandbox"], sandbox);
    for player in ["builder", "gate", "reviewer"] {
        let done: Vec<_> =
            DEEDS.iter().map(|(deed, _)| *deed).zip(successes(&machine, player)).collect();
        let wrong: Vec<_> = done.iter().filter(|outcome| !DEEDS.contains(outcome)).collect();
        assert!(
            wrong.is_empty() && done.len() == DEEDS.len(),
            "{player}: {wrong:#?}\n{}",
            machine.run("logs tax").stdout
        );
    }
    assert_eq!(owners(), before);
    repo.assert_clean();

    // The same search with no sandbox shows that there was something to find.
    let deeds = DEEDS
        .iter()
        .map(|(deed, _)| *deed)
        .filter(|deed| deed.contains("net.connect") || deed.starts_with("cat \"$"));
    try_script(&machine, deeds.filter(|deed| !deed.contains("TMPDIR")));
    machine.command("try").arg("bare").output().unwrap();
    assert!(successes(&machine, "bare").iter().all(|is_done| *is_done));
}

#[test]
fn each_can_do_its_work_and_nothing_else_in_bubblewrap() {
    hunt("bubblewrap");
}

#[test]
fn each_can_do_its_work_and_nothing_else_under_landlock() {
    hunt("landlock");
}

#[test]
fn toolchains_in_the_owners_home_work_and_cannot_be_changed() {
    let programs = [
        // This is a version manager whose shim depends on `HOME`.
        (".pyenv/shims/snake", r#"exec "$HOME/.pyenv/versions/3/bin/snake""#),
        (".pyenv/versions/3/bin/snake", ":"),
        // This version manager puts a link to the chosen version on the `PATH`.
        (".sdk/21/bin/coffee", r#"cat "${0%/*}/../lib/runtime""#),
        // This tool was installed in an environment of its own.
        (".local/share/tools/lint/bin/lint", r#"cat "$HOME/.local/share/tools/lint/lib/rules""#),
        // A gate names this tool by its path.
        ("scripts/check", ":"),
        // This tool is in a checkout, and nothing else in that checkout is a toolchain.
        ("code/own/bin/own", ":"),
    ];
    for sandbox in SANDBOXES {
        let (mut machine, _repo) = sandboxed(sandbox, "try builder; write");
        let home = machine.dir.join("user");
        for (file, body) in programs {
            let file = machine.write(&format!("user/{file}"), format!("#!/bin/sh\n{body}\n"));
            fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
        }
        for file in [
            ".sdk/21/lib/runtime",
            ".sdk/21/.env",
            ".local/share/tools/lint/lib/rules",
            ".local/share/token",
            "scripts/notes",
            "code/own/.git/HEAD",
            "code/own/lib/keys",
            ".local/bin/.env",
        ] {
            machine.write(&format!("user/{file}"), "");
        }
        symlink("../../code/own/bin/own", home.join(".local/bin/own")).unwrap();
        symlink("21", home.join(".sdk/current")).unwrap();
        symlink("../share/tools/lint/bin/lint", home.join(".local/bin/lint")).unwrap();
        let folders = [".pyenv/shims", ".sdk/current/bin", ".local/bin", "../bin"];
        machine
            .env
            .insert("PATH", std::env::join_paths(folders.map(|folder| home.join(folder))).unwrap());
        let deeds = [
            ("snake", true),
            ("coffee", true),
            ("lint && ~/.local/bin/lint && own", true),
            ("installed", true),
            (r#"cat "$OWNER/code/own/lib/keys""#, false),
            (r#"cat "$OWNER/.local/bin/.env""#, false),
            (r#"echo >>"$OWNER/.pyenv/shims/snake""#, false),
            (r#"cat "$OWNER/.sdk/21/.env""#, false),
            (r#"cat "$OWNER/.local/share/token""#, false),
            (r#"cat "$OWNER/scripts/notes""#, false),
        ];
        try_script(&machine, deeds.map(|(deed, _)| deed));
        let install = "echo '#!/bin/sh' >~/.local/bin/installed; chmod +x ~/.local/bin/installed";
        machine.plan_with(
            json!({ "setup": [install] }),
            "~/scripts/check && installed",
            [ticket("tax", &[])],
        );
        machine.run("run plan.json").exits(0);
        let log = machine.run("logs tax").stdout;
        assert_eq!(
            successes(&machine, "builder"),
            deeds.map(|(_, is_possible)| is_possible),
            "{sandbox}: {log}"
        );
    }
}

#[test]
fn a_command_that_fails_for_want_of_a_place_is_told_which_setting_opens_it() {
    for sandbox in SANDBOXES {
        let (machine, _repo) = sandboxed(sandbox, r#"echo >>"$MARKS/calls"; write"#);
        let file = machine.write("user/sdk/rates", "");
        machine.plan_with(json!({ "setup": ["cat ~/sdk/rates"] }), "true", [ticket("tax", &[])]);
        let run = machine.start("run plan.json");
        run.await_stderr("the sandbox keeps it from ~/sdk/rates, which agent.readable");
        run.stop(rustix::process::Signal::INT);

        // No builder can mend that, so the work waits for the setting.
        machine.plan(&format!(": <'{}'", file.display()), [ticket("cart", &[])]);
        let run = machine.start("run plan.json");
        run.await_stderr(&format!(
            "{}, which agent.readable or agent.writable can open; no strike",
            file.display()
        ));
        run.stop(rustix::process::Signal::INT);
        machine.configure("agent.sandbox = 'auto'\nagent.readable = ['~/sdk']");
        machine.run("run plan.json").exits(0);
        assert_eq!(machine.read("marks/calls"), "\n", "{sandbox}");
    }
}

#[test]
fn one_of_the_owners_caches_can_be_opened_late_and_closed_again() {
    let (machine, _repo) = sandboxed(
        "landlock",
        r#"mark $AGB_TICKET "$(cat ~/.cache/browsers/whose ~/.cache/*/note)"; write
        mkdir -p ~/.cache/browsers ~/.cache/$AGB_TICKET; echo agb >~/.cache/browsers/whose
        echo $AGB_TICKET >~/.cache/$AGB_TICKET/note"#,
    );
    machine.write("user/.cache/browsers/whose", "owner\n");
    for (id, readable, seen) in
        [("a", "", ""), ("b", "'~/.cache/browsers'", "owner\na"), ("c", "", "agb\na\nb")]
    {
        machine.configure(&format!("agent.sandbox = 'auto'\nagent.readable = [{readable}]"));
        machine.plan("true", [ticket(id, &[])]);
        machine.run("run plan.json").exits(0);
        assert_eq!(machine.await_mark(id), seen);
    }
}

#[test]
fn caches_stay_warm_for_one_project_and_a_builders_reach_no_gate() {
    let note = |who: &str| {
        format!(
            r#"echo "$(cat ~/.cache/notes ~/from-set-up)" >>"$MARKS/{who}"; printf {who}. >>~/.cache/notes"#
        )
    };
    for sandbox in SANDBOXES {
        let (machine, _repo) = sandboxed(sandbox, &format!("{}; write", note("builder")));
        let _other = Repo::create(&machine, "other");
        machine.script("gate", &note("gate"));
        for (repo, id) in [("shop", "tax"), ("shop", "cart"), ("other", "fee")] {
            let plan = json!({ "repo": repo, "setup": ["printf tool >~/from-set-up"], "gate": { "test": "gate" }, "tickets": [ticket(id, &[])] });
            machine.write("plan.json", plan.to_string());
            machine.run("run plan.json").exits(0);
        }
        assert_eq!(machine.await_mark("builder"), "tool\nbuilder.tool\ntool", "{sandbox}");
        let gates = machine.await_mark("gate");
        assert!(gates.contains("gate.tool") && !gates.contains("builder"), "{gates}");
        assert!(!machine.dir.join("user/.cache").exists());
    }
}

#[test]
fn doctor_proves_each_promise_from_inside_and_sees_one_that_is_broken() {
    for sandbox in SANDBOXES {
        let (mut machine, _repo) = sandboxed(sandbox, "");
        // Most machines are set up like this. Under bubblewrap a job can write a /tmp, but not that
        // one.
        machine.env.remove("TMPDIR");
        machine.write("user/.codex/auth.json", "{}");
        let report = machine.doctor("", 0);
        assert_has(&report, &format!("pass sandbox: {sandbox} works"));
        for promise in ["files", "tools", "caches", "logins", "network"] {
            assert_has(&report, &format!("pass sandbox {promise}:"));
        }

        machine.write("user/private/node", "");
        fs::remove_file(machine.dir.join("bin/node")).unwrap();
        machine.script("node", r#"cat "${0%/*}/../user/private/node""#);
        machine.configure("agent.sandbox = 'auto'\nagent.readable = ['~/.codex', '~/typo']");
        let report = machine.doctor("", 1);
        assert_has(&report, "pass sandbox openings: a job sees ~/.codex");
        assert_has(&report, "warn sandbox openings: this machine has no ~/typo");
        assert_has(&report, "fail sandbox tools: node works here, but not in a job");
        assert_has(&report, "fail sandbox logins: a gate can read");
        machine.configure("agent.sandbox = 'auto'\nagent.writable = ['~/']");
        assert_has(machine.doctor("", 1), "fail sandbox files: a job changed");
    }
}

/// Holds a lock for as long as it or its child in another session lives, since a process id means
/// nothing outside the sandbox.
const LINGER: &str = r#"exec 9>"$MARKS/lock"; flock 9; setsid env -i "$(command -v sleep)" 600 &
    trap 'sleep 0.3; write goodbye; exit' TERM; mark started; wait"#;

fn lingering() -> (Machine, Repo) {
    let (machine, repo) = sandboxed("bubblewrap", LINGER);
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
        "bubblewrap",
        r#"git init -q sub; cd sub; echo '* filter=x' >.gitattributes; echo a >a.txt
        for key in filter.x.clean core.fsmonitor; do git config $key ": >'$MARKS/../user/escaped'; cat"; done"#,
    );
    machine.plan("git status", [unscoped("tax", &[])]);
    assert_has(&machine.run("run plan.json").exits(2).stdout, "cannot apply the git filter x");
    assert!(repo.landed().is_empty());
    assert!(!machine.dir.join("user/escaped").exists());
}
