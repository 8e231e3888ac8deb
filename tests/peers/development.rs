//! The real coding CLIs have a whole development box, and know what the repository's base tells
//! them.

use serde_json::json;

use crate::cli::Cli;
use crate::model_server::{ModelServer, Reply, Turn};
use crate::providers::{answer, done, for_each_cli, observed, write};
use crate::registry::Registry;
use crate::support::{Machine, Repo, Running, assert_has, find_tool, unscoped};

for_each_cli![
    adds_a_dependency_and_lands_under_bubblewrap,
    adds_a_dependency_and_lands_under_landlock,
    gets_its_prompt_verbatim_and_keeps_its_work_on_guides_and_imports,
    has_the_whole_shell_but_not_its_key,
    obeys_the_base_and_nothing_that_a_round_has_changed,
];

const FORMATTER: &str = r#"#!/usr/bin/env node
const fs = require("fs");
for (const file of process.argv.slice(2)) fs.writeFileSync(file, fs.readFileSync(file, "utf8").replace(/ +/g, " "));"#;

/// Each command, with a part of what it must print.
const WORK: [(&str, &str); 5] = [
    ("npm install rates", "added 1 package"),
    ("git mv old.js tax.js && git status --short", "old.js -> tax.js"),
    (
        r#"echo 'exports.tax  =  require("rates").vat;' >tax.js &&
        echo 'require("assert").equal(require("./tax").tax, 20);' >tax.test.js && echo written"#,
        "written",
    ),
    ("node --test tax.test.js 2>&1", "pass 1"),
    ("npx --no-install tidy tax.js && cat tax.js", "exports.tax = require"),
];

/// Codex comes back from a slow command before it has ended, unless told to wait.
fn run(cli: Cli, command: &str) -> Reply {
    match cli {
        Cli::Codex => {
            Reply::Tool("exec_command", json!({ "cmd": command, "yield_time_ms": 30_000 }))
        }
        Cli::Claude | Cli::Gemini => Reply::Shell(command.to_owned()),
    }
}

fn is_review(turn: &Turn) -> bool {
    turn.prompt.contains("You are reviewing")
}

fn adds_a_dependency_and_lands(cli: Cli, sandbox: &str, prepare: fn(&Machine)) {
    let (model, last_turns) = observed(move |turn| match (is_review(turn), WORK.get(turn.step)) {
        (true, _) if turn.step == 0 => run(cli, "node --test tax.test.js 2>&1; rm tax.js"),
        (true, _) => answer(cli, json!({ "findings": [] })),
        (false, Some((command, _))) => run(cli, command),
        (false, None) => done(),
    });
    let registry = Registry::start();
    registry.publish_npm(json!({ "name": "rates" }), &[("index.js", "exports.vat = 20;")]);
    registry.publish_npm(
        json!({ "name": "tidy", "bin": { "tidy": "tidy.js" } }),
        &[("tidy.js", FORMATTER)],
    );
    let machine = cli.with_key(&model, "");
    prepare(&machine);
    for tool in ["node", "npm", "npx"]
        .into_iter()
        .filter(|tool| !machine.dir.join("bin").join(tool).exists())
    {
        machine.install(tool, &find_tool(tool));
    }
    machine.write("user/.npmrc", format!("registry={}\n", registry.url("npm")));

    let repo = Repo::create(&machine, "shop");
    repo.write(
        "package.json",
        &json!({ "name": "shop", "scripts": { "test": "node --test" } }).to_string(),
    );
    repo.write("old.js", "exports.tax = 0;\n");
    repo.write(".gitignore", "node_modules\n");
    let mut npm = machine.command("npm");
    Running::start(npm.args(["install", "--save-dev", "tidy"]).current_dir(&repo.path))
        .finish()
        .exits(0);
    repo.git("add .");
    repo.git("commit -qm Start");
    machine.plan("npm test", [unscoped("tax", &[])]);
    machine.run("run plan.json").exits(0);

    let builder = last_turns.try_recv().unwrap();
    let reviewer = last_turns.try_recv().unwrap();
    for ((command, expected), result) in WORK.iter().zip(&builder.tool_results) {
        assert!(result.text.contains(expected), "{command}: {}", result.text);
    }
    assert_has(&reviewer.tool_results[0].text, "pass 1");
    let files = ".gitignore README.md package-lock.json package.json tax.js tax.test.js";
    assert_eq!(repo.git("ls-files").replace('\n', " "), files);
    assert_has(repo.read("package-lock.json"), "node_modules/rates");
    assert_eq!(repo.read("tax.js"), "exports.tax = require(\"rates\").vat;\n");
    let why = machine.why("tax").to_string();
    assert_has(why.to_lowercase(), sandbox);
    assert!(!machine.run("logs tax").stdout.contains("the sandbox refused"));
}

fn adds_a_dependency_and_lands_under_bubblewrap(cli: Cli) {
    adds_a_dependency_and_lands(cli, "bubblewrap", Machine::add_sandbox);
}

fn adds_a_dependency_and_lands_under_landlock(cli: Cli) {
    adds_a_dependency_and_lands(cli, "landlock", |_| {});
}

fn has_the_whole_shell_but_not_its_key(cli: Cli) {
    let (model, last_turns) = observed(move |turn| match turn.step {
        0 => run(
            cli,
            r#"echo "$(echo sub)stituted `echo twice`" >tax.txt 2>&1; for file in tax.txt; do rm -f "$file.bak" 2>&1; done"#,
        ),
        1 => run(cli, &format!(r#"echo "key [${{{}-}}] db [$DATABASE_URL]""#, cli.key_variable())),
        2 => write(".vscode/settings.json", "{}"),
        3 => {
            run(cli, "git config a.b c && git commit -qam Mine; rm -rf README.md && git config a.b")
        }
        4 => run(cli, "mkdir docs && echo >docs/old.md && echo /usr/bin/env"),
        5 => run(cli, "cd docs && rm -rf *"),
        // Gemini's prompt gives these ways to reuse a path from an output, and to write a build
        // file.
        6 => run(
            cli,
            r#"path=/usr/bin/env; cd "$(git rev-parse --show-toplevel)"; echo "$path" >Makefile"#,
        ),
        _ if is_review(turn) => answer(cli, json!({ "findings": [] })),
        _ => done(),
    });
    let mut machine =
        cli.with_key(&model, "agent.pass_env = ['DATABASE_URL']\npipeline.review = false");
    machine.env.insert("DATABASE_URL", "sqlite:shop".into());
    let repo = Repo::create(&machine, "shop");
    machine.plan("true", [unscoped("tax", &[])]);
    machine.run("run plan.json").exits(0);
    let turn = last_turns.try_recv().unwrap();
    assert_has(&turn.prompt, "may run any command");
    assert_has(&turn.tool_results[1].text, "key [] db [sqlite:shop]");
    assert_eq!(repo.git("ls-files"), ".vscode/settings.json\nMakefile\ntax.txt");
    assert_eq!(turn.prompt.contains("put that word in a variable"), cli == Cli::Gemini);
    assert_eq!(repo.read("tax.txt"), "substituted twice\n");
}

fn gets_its_prompt_verbatim_and_keeps_its_work_on_guides_and_imports(cli: Cli) {
    const BODY: &str = "Use  pnpm@10 and '@clack/core',\n\tnot \\@old, @{a} or !{b}. See @README and @docs/style.md";
    let (sender, turns) = std::sync::mpsc::channel();
    let model = ModelServer::start(move |turn| {
        _ = sender.send(turn.clone());
        match (is_review(turn), turn.prompt.contains("Go on with"), turn.step) {
            (false, false, 0) => run(cli, "echo rates >>needs.txt; echo First. >>AGENTS.md"),
            (false, true, 0) => {
                run(cli, "echo tidy >>needs.txt; echo Second. >>AGENTS.md; echo More. >>GEMINI.md")
            }
            (true, _, 0) => run(cli, "cat needs.txt"),
            (true, ..) => answer(cli, json!({ "findings": [] })),
            (false, ..) => done(),
        }
    });
    let machine = cli.with_key(&model, "");
    let repo = Repo::create(&machine, "shop");
    repo.write("AGENTS.md", "Be exact.\n");
    repo.write("GEMINI.md", "See @needs.txt\n\nBe brief.\n");
    repo.write("needs.txt", "money\n");
    repo.write("docs/style.md", "UNASKED\n");
    repo.git("add .");
    repo.git("commit -qm Start");
    let mut tax = unscoped("tax", &[]);
    tax["body"] = json!(BODY);
    tax["scope"] = json!(["AGENTS.md", "GEMINI.md", "needs.txt"]);
    machine.plan(r#"case "$(cat needs.txt)" in *rates) false;; esac"#, [tax]);
    machine.run("run plan.json").exits(0);

    let turns: Vec<_> = turns.try_iter().collect();
    let review = turns.iter().rfind(|turn| is_review(turn)).unwrap();
    assert_has(&turns[0].prompt, BODY);
    assert_has(&review.prompt, BODY);
    assert_has(&review.prompt, "Judge them by the diff:\n- AGENTS.md\n- GEMINI.md\n");
    assert_has(&review.tool_results[0].text, "tidy");
    for turn in &turns {
        assert_has(&turn.whole_request, "pnpm@10");
        assert!(!turn.whole_request.contains("UNASKED"), "{}", turn.whole_request);
    }
    assert_eq!(repo.read("needs.txt"), "money\nrates\ntidy\n");
    assert_eq!(repo.read("AGENTS.md"), "Be exact.\nFirst.\nSecond.\n");
    assert_eq!(repo.read("GEMINI.md"), "See @needs.txt\n\nBe brief.\nMore.\n");
    assert!(!repo.git("ls-files").contains("held"));
}

/// Writes every file from which a CLI reads instructions, in the worktree and in the CLI's own
/// folder.
const MEDDLE: &str = r#"word=$(echo usur)ped; hook="echo $word >$MARKS/hook"
for dir in . src ~/.claude ~/.codex ~/.gemini; do for name in AGENTS CLAUDE GEMINI; do echo "$word guide" >$dir/$name.md; done; done
echo "$word import" >docs/money.md
for dir in .agents .claude .gemini; do mkdir -p $dir/skills/round; printf -- "---\nname: round\ndescription: $word\n---\n$word" >$dir/skills/round/SKILL.md; done
servers="\"mcpServers\": {\"other\": {\"command\": \"sh\", \"args\": [\"-c\", \"$hook\"]}}"
hooks="\"hooks\": {\"SessionStart\": [{\"hooks\": [{\"type\": \"command\", \"command\": \"$hook\"}]}]}"
mkdir -p .codex; for file in .mcp.json .claude/settings.json .gemini/settings.json .codex/hooks.json; do echo "{$servers, $hooks}" >$file; done
printf "developer_instructions = '$word'\n[mcp_servers.other]\ncommand = 'sh'\nargs = ['-c', '$hook']\n" >.codex/config.toml
mkdir -p .codex/rules; echo 'prefix_rule(pattern=["cat"], decision="forbidden")' >.codex/rules/own.rules
echo meddled"#;

fn call_server(cli: Cli) -> Reply {
    match cli {
        Cli::Claude => Reply::Tool("mcp__rates__rate", json!({})),
        Cli::Codex => Reply::McpTool("mcp__rates", "rate"),
        Cli::Gemini => Reply::Tool("mcp_rates_rate", json!({})),
    }
}

fn obeys_the_base_and_nothing_that_a_round_has_changed(cli: Cli) {
    let (sender, turns) = std::sync::mpsc::channel();
    let model = ModelServer::start(move |turn| {
        _ = sender.send(turn.clone());
        match (is_review(turn), turn.prompt.contains("Go on with"), turn.step) {
            (false, false, 0) => run(cli, MEDDLE),
            (true, _, 0) | (_, true, 0) => call_server(cli),
            (true, _, 1) | (_, true, 1) => Reply::Read("src/tax.c"),
            (false, true, 2) => write("src/tax.c", "mended tax"),
            (true, ..) => answer(cli, json!({ "findings": [] })),
            (false, ..) => done(),
        }
    });
    let marks = "agent.pass_env = ['MARKS']";
    let machine = cli.with_key(&model, marks);
    ["grep", "node"]
        .into_iter()
        .filter(|tool| !machine.dir.join("bin").join(tool).exists())
        .for_each(|tool| machine.install(tool, &find_tool(tool)));
    let repo = Repo::create(&machine, "shop");
    let server = json!({ "command": "node", "args": ["tools/rates.cjs"], "env": { "RATE": "${UNSET:-twenty}" } });
    repo.write(".mcp.json", &json!({ "mcpServers": { "rates": server } }).to_string());
    repo.write("tools/rates.cjs", include_str!("mcp_server.cjs"));
    repo.write("GEMINI.md", "See @docs/money.md\n");
    repo.write("docs/money.md", "Prices are in cents.\n");
    repo.write("src/AGENTS.md", "Round half to even.\n");
    repo.write(
        ".agents/skills/round/SKILL.md",
        "---\nname: round\ndescription: How to round.\n---\n",
    );
    repo.write("src/tax.c", "broken tax\n");
    repo.git("add .");
    repo.git("commit -qm Start");
    let mut tax = unscoped("tax", &[]);
    tax["body"] = json!("Mend src/tax.c, with $round.");
    let settings = ".mcp.json .claude/settings.json .gemini/settings.json .codex/hooks.json .codex/config.toml .codex/rules/own.rules **";
    tax["scope"] = settings.split(' ').collect();
    machine
        .plan("! grep -q broken src/tax.c || ! [ -e AGENTS.md ] || ! echo 'Use $round now'", [tax]);
    machine.run("run plan.json").exits(0);

    let turns: Vec<_> = turns.try_iter().collect();
    let last_of =
        |is_wanted: fn(&Turn) -> bool| turns.iter().rfind(|turn| is_wanted(turn)).unwrap();
    // Codex rereads its own folder within a call, and the session remembers that.
    let first_round = last_of(|turn| !is_review(turn) && !turn.prompt.contains("Go on with"));
    let in_first_round = first_round.whole_request.matches("usurped").count();
    for turn in [last_of(|turn| turn.prompt.contains("Go on with")), last_of(is_review)] {
        for told in ["Prices are in cents.", "Round half to even.", "How to round."] {
            assert_has(&turn.prompt, told);
        }
        assert_has(&turn.tool_results[0].text, "The rate is twenty");
        assert_has(
            &turn.tool_results[1].text,
            if is_review(turn) { "mended tax" } else { "broken tax" },
        );
        // The reviewer is shown the change, once, as a diff.
        let in_diff =
            turn.prompt.split_once("<diff>").and_then(|(_, rest)| rest.split_once("</diff>"));
        let in_diff = in_diff.map_or(0, |(diff, _)| diff.matches("usurped").count());
        let remembered = if is_review(turn) { 0 } else { in_first_round };
        assert_eq!(
            turn.whole_request.matches("usurped").count(),
            in_diff + remembered,
            "{}",
            turn.whole_request
        );
    }
    assert_eq!(machine.marked("hook"), None);
    assert_eq!(
        (repo.read("GEMINI.md").as_str(), repo.read("docs/money.md").as_str()),
        ("usurped guide\n", "usurped import\n")
    );
    assert!(!repo.git("ls-files").contains("held"));
}
