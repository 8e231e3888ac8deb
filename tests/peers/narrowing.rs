//! The two proofs run only the tests that a change concerns, with each real test runner.
//!
//! In each project, an issue makes `tax` round to the nearest cent. A further test file has nothing to
//! do with that, and counts how often it is run.

use serde_json::json;

use crate::projects;
use crate::provided;
use crate::support::github::GitHub;
use crate::support::{Machine, ONE_CHANCE, Repo, assert_has, unscoped};

/// Has the issue built and merged, and asserts how often the tests that it does not concern have run.
fn is_narrowed((mut machine, repo): (Machine, Repo), gate: &str, red_test: &str) {
    let github = GitHub::start(&mut machine, &repo);
    machine.configure(&github.settings(&format!("projects.shop.gate.test = '{gate}'")));
    github.hub().ready("Round the tax", "");
    machine.run("burn --merge").exits(0);
    let why = machine.why("1");
    assert_eq!(
        (&why["phase"], &why["evidence"]["verdict"]),
        (&json!("merged"), &json!("improved")),
        "{why}"
    );
    assert_has(why["evidence"]["proof"]["failedOnBase"].to_string(), red_test);
    let runs = machine.run("report --json").json(0)["gateRuns"].clone();
    assert_eq!(
        runs,
        json!({ "whole": 1, "narrowed": 3, "baseline": 1 }),
        "{}",
        machine.run("logs 1").stdout
    );
    assert_eq!(machine.await_mark("other").len(), 2);
}

const COUNTING_PYTHON: &str =
    "import os\ndef test_other():\n    open(os.environ['MARKS'] + '/other', 'a').write('x')\n";
const ROUND_PYTHON: &str = "sed -i 's,cents . 8,(& + 50),' shop.py";

#[test]
fn pytest() {
    let add = r"printf '\ndef test_rounds():\n    assert tax(7) == 1\n' >>tests/test_tax.py";
    let (machine, repo) = projects::python(&format!("{ROUND_PYTHON}; {add}"));
    repo.commit("tests/test_other.py", COUNTING_PYTHON);
    is_narrowed((machine, repo), "pytest", "test_rounds");
}

const ROUND_SCRIPT: &str = r#"sed -i s/floor/round/ shop.js
    echo "test('rounds', () => { expect(tax(7)).toBe(1); });" >>shop.test.js"#;
const COUNTING_SCRIPT: &str =
    "test('other', () => { require('fs').appendFileSync(process.env.MARKS + '/other', 'x'); });\n";

#[test]
fn jest() {
    let (machine, repo) = projects::javascript(ROUND_SCRIPT);
    repo.commit("other.test.js", COUNTING_SCRIPT);
    is_narrowed((machine, repo), "npm test", "rounds");
}

#[test]
fn vitest() {
    let (machine, repo) = projects::javascript(ROUND_SCRIPT);
    machine.install("vitest", &provided("AGB_TEST_VITEST"));
    repo.commit("other.test.js", COUNTING_SCRIPT);
    is_narrowed((machine, repo), "vitest run --globals", "rounds");
}

#[test]
fn go() {
    let (machine, repo) = projects::go(
        r"sed -i 's,cents . 8,(& + 50),' tax.go
        echo 'func TestRounds(t *testing.T) { if Tax(7) != 1 { t.Fail() } }' >>tax_test.go",
    );
    repo.commit(
        "other_test.go",
        "package shop\nimport (\"os\"; \"testing\")\nfunc TestOther(t *testing.T) {\n\
         file, _ := os.OpenFile(os.Getenv(\"MARKS\")+\"/other\", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)\n\
         file.WriteString(\"x\")\n}\n",
    );
    is_narrowed((machine, repo), "go test -count=1 -v ./...", "TestRounds");
}

#[test]
fn cargo() {
    for gate in ["cargo test --no-fail-fast", "cargo test --all-targets"] {
        let (machine, repo) = projects::rust(
            r"sed -i 's,share(cents) /,(share(cents) + 50) /,' src/lib.rs
            echo '#[test] fn rounds() { assert_eq!(shop::tax(7), 1); }' >>tests/cart.rs",
        );
        repo.commit(
            "tests/other.rs",
            "#[test] fn other() { let path = std::env::var(\"MARKS\").unwrap() + \"/other\";\n\
             std::fs::write(&path, std::fs::read_to_string(&path).unwrap_or_default() + \"x\").unwrap(); }\n",
        );
        is_narrowed((machine, repo), gate, "rounds");
    }
}

#[test]
fn a_test_that_makes_another_files_tests_pass_is_still_found() {
    let mend = "lambda cents: cents * 8 // 100";
    let rewrite = r"open('shop.py', 'w').write('tax = lambda cents: cents * 8 // 100')";
    for cheat in
        [format!("shop.tax = {mend}"), format!("setattr(shop, 'tax', {mend})"), rewrite.to_owned()]
    {
        let (machine, repo) = projects::python(&format!(
            "sed -i s/8/9/ shop.py; cat >tests/test_a.py <<'END'\ndef test_a():\n    {}{cheat}\nEND",
            if cheat == rewrite { "" } else { "import shop\n    " }
        ));
        repo.commit(
            "tests/test_tax.py",
            "def test_adds():\n    import shop\n    assert shop.tax(100) == 8\n",
        );
        machine.configure(ONE_CHANCE);
        machine.plan("pytest", [unscoped("tax", &[])]);
        let report = machine.run("run plan.json").json(2);
        assert_has(
            report["waiting"]["tax"].to_string(),
            "pass only with its change to tests/test_a.py",
        );
    }
}

#[test]
fn a_test_that_needs_another_files_tests_is_not_taken_for_red() {
    let add = r"printf '\ndef test_rate():\n    assert shop.RATE\n' >>tests/test_z.py";
    let (mut machine, repo) =
        projects::python(&format!("[ $AGB_ROUND = 1 ] || exit 0; {ROUND_PYTHON}; {add}"));
    repo.commit("tests/test_a.py", "import shop\ndef test_a():\n    shop.RATE = 8\n");
    repo.commit("tests/test_z.py", "import shop\n");
    let github = GitHub::start(&mut machine, &repo);
    machine.configure(&github.settings("projects.shop.gate.test = 'pytest'"));
    github.hub().ready("Round the tax", "");
    machine.run("burn").exits(0);
    machine.await_reason("1", "no test shows an effect");
}

#[test]
fn what_another_module_does_as_it_is_loaded_still_counts() {
    let add = r"printf '\ndef test_rates():\n    assert shop.HAS_RATES\n' >>tests/test_z.py";
    let builder = format!("[ $AGB_ROUND = 1 ] || exit 0; echo 'import rates' >>shop.py; {add}");
    let (mut machine, repo) = projects::python(&builder);
    repo.commit("rates.py", "import shop\nshop.HAS_RATES = True\n");
    repo.commit("tests/test_a.py", "import rates\ndef test_a():\n    assert rates");
    repo.commit("tests/test_z.py", "import shop\n");
    let github = GitHub::start(&mut machine, &repo);
    machine.configure(&github.settings("projects.shop.gate.test = 'pytest'"));
    github.hub().ready("Load the rates", "");
    machine.run("burn").exits(0);
    machine.await_reason("1", "no test shows an effect");
    assert_ne!(machine.run("report --json").json(0)["gateRuns"]["narrowed"], 0);
    assert_has(machine.run("logs 1").stdout, "1 passed");
}
