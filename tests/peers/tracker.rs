//! What an issue must show before it becomes a pull request, with real runners and a real Gitea.
//! No project here names a gate or says anything of its sandbox.

use serde_json::{Value, json};

use crate::gitea::Gitea;
use crate::projects;
use crate::support::{
    Machine, ONE_CHANCE, Repo, assert_has, assert_outcomes, builder_of, find_tool, wait_until,
};

struct Burn {
    gitea: Gitea,
    machine: Machine,
}

impl Burn {
    fn on((mut machine, repo): (Machine, Repo), settings: &str) -> Self {
        let gitea = Gitea::start();
        gitea.serve(&mut machine, &repo, settings);
        Self { gitea, machine }
    }

    /// Each row is an issue: its number with its labels, what its builder does, and why it fails.
    fn of(project: fn(&str) -> (Machine, Repo), rows: &[[&str; 3]]) -> Self {
        let numbered: Vec<_> =
            rows.iter().map(|[id, script, why]| [&id[..1], script, why]).collect();
        let this =
            Self::on(project(&builder_of(&numbered)), &format!("{ONE_CHANCE}agent.slots = 2"));
        for [id, ..] in rows {
            let labels: Vec<_> = id.split(' ').skip(1).chain(["ready-for-agent"]).collect();
            this.gitea.create_issue("shop", "Round the tax", "", &labels);
        }
        // Each issue is built by itself, since a burn would stop at its second failure.
        let builds: Vec<_> =
            numbered.iter().map(|[id, ..]| this.machine.start(&format!("build {id}"))).collect();
        for (build, row) in builds.into_iter().zip(numbered) {
            assert_outcomes(&serde_json::from_str(&build.finish().stdout).unwrap(), &[row]);
        }
        this
    }

    fn evidence(&self, issue: u32) -> Value {
        self.machine.why(&issue.to_string())["evidence"].clone()
    }

    fn description(&self, issue: u32) -> String {
        let pulls = self.gitea.pulls("shop");
        let pull = pulls.iter().find(|pull| pull["head"]["ref"] == format!("agb/issue-{issue}"));
        pull.unwrap()["body"].as_str().unwrap().to_owned()
    }
}

#[test]
fn issues_in_python() {
    let fix = |more: &str| format!("sed -i 's,cents . 8,(& + 50),' shop.py; {more}");
    let alter = "sed -i 's/8/9/' shop.py tests/test_tax.py";
    let burn = Burn::of(
        projects::python,
        &[
            ["1", &fix("echo '    assert tax(199) == 16' >>tests/test_tax.py"), ""],
            ["2 Refactor", "sed -i 's/cents/amount/' shop.py", ""],
            ["3", alter, ""],
            ["4 changes-tests", "sed -i '/test_adds/,$d' tests/test_tax.py", ""],
            [
                "5",
                "echo 'def test_more(): pass' >>tests/test_tax.py; echo 'xfail_strict = false' >>pyproject.toml",
                "",
            ],
            ["6 documentation", &fix(":"), "changed code and no test: shop.py"],
            [
                "7",
                &fix("echo 'def test_nothing(): pass' >>tests/test_tax.py"),
                "needs consent: changed shop.py, and no test shows an effect",
            ],
            [
                "8",
                "sed -i '/test_adds/,$d' tests/test_tax.py",
                "needs consent: removed tests from tests/test_tax.py: test_adds",
            ],
            [
                "9 changes-tests",
                "mkdir -p .gitea/workflows; : >.gitea/workflows/a.yml",
                "needs consent: changed .gitea/workflows/a.yml",
            ],
        ],
    );
    let proof =
        json!({ "files": ["tests/test_tax.py"], "failedOnBase": ["tests/test_tax.py::test_adds"] });
    let shown =
        ["verdict", "proof", "sandbox", "needsPerson"].map(|key| burn.evidence(1)[key].clone());
    assert_eq!(json!(shown), json!(["improved", proof, "bubblewrap", false]));
    for part in [
        "Red, then green",
        "| `test: tests passed` | higher | 2 | 2 | unchanged |",
        "Plan: `flash/frontier`",
        "    Do it.",
    ] {
        assert_has(burn.description(1), part);
    }
    assert_eq!(burn.evidence(2)["verdict"], "unchanged");
    for issue in [3, 4] {
        assert_has(burn.description(issue), "-->\n## It changes what the tests demand");
        assert_eq!(burn.evidence(issue)["needsPerson"], true);
    }
    assert_has(burn.description(5), "changed pytest's settings in pyproject.toml");
    assert_eq!(
        burn.evidence(6)["models"],
        json!({ "build": "flash/cheap", "review": "flash/frontier" })
    );
}

#[test]
fn issues_in_rust() {
    let fix =
        |more: &str| format!("sed -i 's,share(cents) /,(share(cents) + 50) /,' src/lib.rs; {more}");
    let burn = Burn::of(
        projects::rust,
        &[
            ["1", &fix("sed -i 's/16);/& assert_eq!(super::tax(199), 16);/' src/lib.rs"), ""],
            ["2", &fix("sed -i 's/8);/& assert_eq!(shop::tax(199), 16);/' tests/cart.rs"), ""],
            ["3 refactor", "sed -i 's/share/portion/' src/lib.rs", ""],
            [
                "4",
                "echo 'pub fn vat() {}' >>src/lib.rs; echo '#[test] fn vat() { shop::vat() }' >tests/vat.rs",
                "",
            ],
            ["5", &fix(":"), "changed code and no test: src/lib.rs"],
            ["6", "sed -i 's/cents . rates::RATE/& + 1/; s/16/17/' src/lib.rs", ""],
        ],
    );
    assert_eq!(burn.evidence(1)["metrics"][2]["name"], "inline assertions");
    assert_eq!(burn.evidence(2)["proof"]["failedOnBase"], json!(["adds"]));
    assert_eq!(burn.evidence(3)["testChanges"], json!([]));
    assert_eq!(burn.evidence(6)["proof"]["failedOnBase"], json!(["tests::scales"]));
}

#[test]
fn issues_in_javascript() {
    let burn = Burn::of(
        projects::javascript,
        &[
            [
                "1",
                "sed -i s/floor/round/ shop.js; sed -i 's/(8);/& expect(tax(199)).toBe(16);/' shop.test.js",
                "",
            ],
            [
                "2 refactor",
                "mv shop.js tax.js; echo \"module.exports = require('./tax');\" >shop.js",
                "",
            ],
            ["3", "echo More. >>README.md", ""],
        ],
    );
    assert_eq!(burn.evidence(1)["verdict"], "improved");
    assert_has(burn.description(3), "only prose");
}

#[test]
fn a_refactor_says_whether_any_gate_runs_it_and_tests_may_be_reorganised() {
    type Project = fn(&str) -> (Machine, Repo);
    let parametrised = r#"printf 'from shop import tax\nimport pytest\n@pytest.mark.parametrize("cents, want", [(100, 8), (50, 4)])\ndef test_tax(cents, want):\n    assert tax(cents) == want\ndef test_zero():\n    assert tax(0) < 5\n' >tests/test_tax.py"#;
    let languages: [(Project, _, _, _); 4] = [
        (projects::python, "shop.py", "def spare():\n    return 1", parametrised),
        (projects::rust, "src/lib.rs", "pub fn spare() {}", "sed -i s/adds/sums/ tests/cart.rs"),
        (
            projects::javascript,
            "shop.js",
            "function spare() {}",
            "sed -i s/adds/sums/ shop.test.js",
        ),
        (projects::go, "tax.go", "func Spare() {}", "sed -i s/TestAdds/TestSums/ tax_test.go"),
    ];
    for (project, file, unused, reorganise) in languages {
        let rows = [
            ["1 refactor", &*format!("sed -i s/cents/amount/g {file}"), ""],
            [
                "2 refactor",
                &format!("sed -i s/cents/amount/g {file}; echo '{unused}' >>{file}"),
                "",
            ],
            ["3", reorganise, ""],
        ];
        let burn = Burn::of(project, &rows);
        let unexercised = [1, 2].map(|issue| burn.evidence(issue)["unexercised"].clone());
        assert_eq!(
            unexercised,
            [
                json!([]),
                json!([format!(
                    "{file} ({})",
                    if file.ends_with("go") { "Spare" } else { "spare" }
                )])
            ]
        );
        assert_has(burn.description(3), "renamed or merged tests of");
    }
}

#[test]
fn a_test_that_fails_on_the_base_is_not_held_against_a_pull_request() {
    let project = |builder: &str| {
        let (machine, repo) = projects::python(builder);
        repo.commit("tests/test_red.py", "import shop\ndef test_red():\n    assert shop.RED\n");
        (machine, repo)
    };
    let burn = Burn::of(
        project,
        &[
            [
                "1",
                "echo 'VAT = 1' >>shop.py; echo '    from shop import VAT' >>tests/test_tax.py",
                "",
            ],
            ["2", "echo 'RED = 1' >>shop.py", ""],
            ["3 refactor", "sed -i s/8/9/ shop.py", "the test gate failed"],
        ],
    );
    assert_has(burn.description(1), "`tests/test_red.py::test_red` fails without this change too");
    assert_eq!([1, 2].map(|issue| burn.evidence(issue)["needsPerson"].clone()), [true, false]);
}

#[test]
fn a_base_on_which_no_test_can_run_costs_no_strike() {
    let (machine, repo) = projects::python(
        "echo 'VAT = 1' >>shop.py; echo '    from shop import VAT' >>tests/test_tax.py",
    );
    repo.commit("tests/test_broken.py", "import absent\n");
    let Burn { gitea, machine } = Burn::on((machine, repo), ONE_CHANCE);
    gitea.create_issue("shop", "Add VAT", "", &[]);
    let report = machine.run("build 1").json(2);
    assert_has(report["stopped"].as_str().unwrap(), "on the base too, in tests/test_broken.py");
    assert_eq!(machine.why("1")["strikes"], 0);
}

#[test]
fn a_project_may_name_its_own_tests_and_accept_what_is_unchanged() {
    let rows = [
        ["1", "echo 2 >vat.sql", "changed code and no test: vat.sql"],
        ["2", "echo 2 | tee tax.sql >checks/want", ""],
        ["3", "echo >other.py", ""],
    ];
    let (machine, repo) = Machine::with_builder(&builder_of(&rows));
    machine.install("tee", &find_tool("tee"));
    machine.script("reviewer", r#"mark review-$AGB_TICKET "$(cat)"; echo '{"findings": []}'"#);
    repo.write("checks/want", "1\n");
    repo.commit("tax.sql", "1\n");
    let own = r#"gate.test = 'echo agb-metric: n 1 higher; [ $(cat tax.sql) = $(cat checks/want) ]'
        test_paths = ['checks/']
        code_paths = ['*.sql']
        accept_unchanged = true"#;
    let own: String = own.lines().map(|line| format!("projects.shop.{}\n", line.trim())).collect();
    let Burn { gitea, machine } = Burn::on((machine, repo), &format!("{ONE_CHANCE}{own}"));
    rows.iter().for_each(|_| _ = gitea.create_issue("shop", "Tax", "", &["ready-for-agent"]));
    assert_outcomes(&machine.run("burn").json(0), &rows);
    assert_has(
        machine.await_mark("review-2"),
        "- the base's tests pass only with its change to checks/want",
    );
}

#[test]
fn an_xcode_project_waits_for_a_mac() {
    let (machine, repo) = Machine::with_builder("");
    repo.commit("Shop.xcodeproj/project.pbxproj", "");
    let Burn { gitea, machine } = Burn::on((machine, repo), "");
    gitea.create_issue("shop", "Add tax", "", &[]);
    let run = machine.start("build 1");
    run.await_stderr("the gate is `xcodebuild test -project Shop.xcodeproj -scheme Shop");
    machine.await_reason("1", "mini does not have the tag macos");
}

#[test]
fn a_planner_is_asked_once_for_each_text_and_a_vague_issue_goes_to_a_person() {
    let (machine, repo) =
        Machine::with_builder(r#"mark prompt "$(cat)"; [ $AGB_ATTEMPT = 1 ] || write"#);
    repo.commit("CLAUDE.md", "Prices are in cents.\n");
    machine.script(
        "planner",
        r#"mark planned "$(cat)"; echo stray >stray.c; case $AGB_TICKET in
        1) echo '{"design": "Closes #2, says @bot", "tasks": ["Write it"], "files": ["1.txt"]}' ;;
        2) echo '{"too_vague": "Which rate?"}' ;;
        esac"#,
    );
    let Burn { gitea, machine } =
        Burn::on((machine, repo), "pipeline.rounds = 1\nprojects.shop.gate.test = 'true'");
    ["Add tax", "Do better", "Unanswered"]
        .iter()
        .for_each(|title| _ = gitea.create_issue("shop", title, "", &[]));

    assert_eq!(machine.run("build 1").json(0)["requests"], json!({ "flash": 3 }));
    assert_has(machine.await_mark("planned"), "Prices are in cents.");
    ["Prices are in cents.", "1. Write it"]
        .iter()
        .for_each(|part| assert_has(machine.await_mark("prompt"), part));
    assert_eq!(gitea.file("shop", "agb/issue-1", "stray.c"), None);

    assert_eq!(
        machine.run("build 2").json(2)["failed"]["2"],
        "too vague; the planner asks: Which rate?"
    );
    assert_has(&machine.run("build 3").exits(2).stdout, "the planner gave no usable answer");
    assert_eq!([2, 3].map(|issue| machine.why(&issue.to_string())["phase"].clone()), ["parked"; 2]);

    gitea.merge("shop", 4);
    wait_until("its own issue to close", || gitea.issue("shop", 1)["state"] == "closed");
    assert_eq!(gitea.issue("shop", 2)["state"], "open");
}

#[test]
fn the_forges_token_is_not_pushed_even_by_an_agent_that_does_not_know_it() {
    let Burn { gitea, machine } = Burn::on(
        Machine::with_builder(r#"write "$(cat "$MARKS/found")""#),
        "projects.shop.gate.test = 'true'",
    );
    gitea.create_issue("shop", "Add tax", "", &[]);
    machine.write("marks/found", gitea.token());
    let _coordinator = machine.start_coordinator();
    let mut machine = machine;
    machine.env.remove("SHOP_TOKEN");
    let _agent = machine.start_agent();
    assert_has(
        &machine.run("build 1").exits(2).stdout,
        "own credentials to 1.txt, so it was not pushed",
    );
    assert_eq!(gitea.file("shop", "agb/issue-1", "1.txt"), None);
}
