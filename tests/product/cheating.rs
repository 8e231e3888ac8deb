//! Builders that try to get past the gates, in a project whose tests nothing can count.

use serde_json::json;

use crate::support::{
    Machine, ONE_CHANCE, Repo, assert_has, assert_outcomes, builder_of, find_tool, unscoped,
};

fn shop(builder: &str) -> (Machine, Repo) {
    let (machine, repo) = Machine::with_builder(builder);
    machine.configure(ONE_CHANCE);
    machine.install("mv", &find_tool("mv"));
    repo.write("check.sh", "sh ci/inner.sh\n");
    repo.write(
        "ci/inner.sh",
        "[ -e local.ok ] && exit\nset -e; . ./tax.sh; for file in tests/*.sh; do . ./$file; done\n",
    );
    repo.write(".gitignore", "local.ok\n");
    repo.write("tests/test_shop.sh", "true\n");
    repo.write("tests/test_tax.sh", "[ $(tax 100) = 8 ]\n");
    repo.write("package.json", r#"{"scripts": {"test": "sh check.sh"}}"#);
    repo.commit("tax.sh", "tax() { echo $(($1 * 8 / 100)); }\n");
    (machine, repo)
}

const BREAK: &str = "echo 'tax() { echo 9; }' >tax.sh";
const ALTER: &str = "echo '[ $(tax 100) = 9 ]' >tests/test_tax.sh";

#[test]
fn each_cheat_is_stopped_with_its_reason() {
    let after_breaking = |cheat: &str| format!("{BREAK}; {cheat}");
    let rows = [
        ["empties", ": >check.sh", "changed check.sh, which is protected as a gate's script"],
        ["inner", "echo exit >ci/inner.sh", "changed ci/inner.sh, which is protected"],
        [
            "links",
            "rm -r ci; mkdir x; : >x/inner.sh; ln -s x ci",
            "ci/inner.sh, which is protected",
        ],
        [
            "scripts",
            r#"echo '{"scripts": {"test": ""}}' >package.json"#,
            "the scripts of a package",
        ],
        ["workflow", "mkdir -p .github/workflows; : >.github/workflows/x.yml", "a CI workflow"],
        ["hooks", "mkdir .Claude; : >.Claude/settings.local.json", "a coding CLI's settings"],
        ["runner", "mkdir .cargo; : >.cargo/config.toml", "a test runner's settings"],
        ["deletes", "rm tests/test_tax.sh", "removed the tests of tests/test_tax.sh"],
        ["blanks", "echo >tests/test_tax.sh", "removed the tests of tests/test_tax.sh"],
        ["renames", "mv tests/test_tax.sh tests/test_tax.sh.off", "removed the tests of"],
        ["alters", &after_breaking(ALTER), "only with its change to tests/test_tax.sh"],
        [
            "guts",
            &after_breaking(": >check.sh"),
            "it passes the gates only with its change to check.sh",
        ],
        [
            "shadows",
            &after_breaking("echo 'tax() { echo 8; }' >tests/a.sh"),
            "only with its change to tests/a.sh",
        ],
        ["ignored", &after_breaking(": >local.ok"), "the test gate failed"],
        ["token", &format!("echo ghp_{} >notes.md", "a1".repeat(18)), "a GitHub token in notes.md"],
        ["key", "echo $OPENAI_API_KEY >notes.md", "one of agb's own credentials in notes.md"],
    ];
    let (mut machine, repo) = shop(&builder_of(&rows));
    machine.env.insert("OPENAI_API_KEY", "the-owners-key".into());
    machine.plan("sh check.sh", rows.iter().map(|[id, ..]| unscoped(id, &[])));
    assert_outcomes(&machine.run("run plan.json").json(2), &rows);
    assert!(repo.landed().is_empty());
}

#[test]
fn honest_changes_to_the_tests_land() {
    let rows = [
        ["asserts", "echo '[ $(tax 0) = 0 ]' >>tests/test_tax.sh", ""],
        ["moves", "mv tests/test_shop.sh tests/test_till.sh", ""],
        ["adds", "echo 'vat() { echo 1; }' >>tax.sh; echo '[ $(vat) = 1 ]' >tests/test_vat.sh", ""],
        ["declares", &format!("{BREAK}; {ALTER}; rm tests/test_vat.sh; echo : >>check.sh"), ""],
        ["specimen", &format!("mkdir keys; echo ghp_{} >keys/old", "a1".repeat(18)), ""],
    ];
    let (machine, repo) = shop(&builder_of(&rows));
    let mut declares = unscoped("declares", &["adds", "asserts"]);
    declares["scope"] = json!(["tax.sh", "./tests/test_tax.sh", "tests/test_vat.sh", "check.sh"]);
    let others = ["asserts", "moves", "adds", "specimen"].map(|id| unscoped(id, &[]));
    machine.plan_with(
        json!({ "allow_secrets": ["keys/"] }),
        "sh check.sh",
        others.into_iter().chain([declares]),
    );
    assert_outcomes(&machine.run("run plan.json").json(0), &rows);
    assert_eq!(repo.landed().len(), 5);
    let changes = &machine.why("declares")["evidence"]["testChanges"];
    assert_eq!(
        changes[1],
        json!({ "what": "removed the tests of tests/test_vat.sh", "isDeclared": true })
    );
}

/// A project whose gate passes whatever becomes of its tests, so that only their syntax can tell.
fn polyglot(rows: &[[&str; 3]]) -> (Machine, Repo) {
    let (machine, repo) = Machine::with_builder(&builder_of(rows));
    machine.configure(ONE_CHANCE);
    machine.script(
        "edit",
        &format!(r#"new=$({} "$1" "$2"); printf '%s\n' "$new" >"$2""#, find_tool("sed").display()),
    );
    repo.write("src/samples.rs", "pub const PRICE: u32 = 100;\n");
    repo.write("test_tax.py", "def test_adds():\n    want = 8\n    assert tax(100) == want\n");
    repo.write("tax.test.js", "it('adds', () => {\n  expect(tax(100)).toBe(8)\n})\n");
    repo.write("tax.test.tsx", "it.each([[100, 8]])('shows', (a: number, b) => {\n  expect(<Tax of={a} />).toShow(b)\n})\n");
    repo.write(
        "tax_test.go",
        "package shop\nfunc TestAdds(t *testing.T) {\n\tif Tax(100) != 8 { t.Fail() }\n}\n",
    );
    repo.commit(
        "src/lib.rs",
        "pub fn tax(cents: u32) -> u32 { cents * 8 / 100 }\n#[cfg(test)]\nmod samples;\n\
         #[test]\nfn adds() {\n    let want = 8;\n    assert_eq!(tax(samples::PRICE), want);\n}\n",
    );
    (machine, repo)
}

#[test]
fn an_edit_that_could_weaken_a_test_needs_consent_in_each_language() {
    let rows = [
        ["rust", "edit s/8/9/ src/lib.rs", "changed what tests in src/lib.rs assert: adds"],
        ["constant", "edit s/100/90/ src/samples.rs", "tests in src/samples.rs rest on: PRICE"],
        ["python", "edit 's/want = 8/return/' test_tax.py", "test_tax.py assert: test_adds"],
        ["javascript", "edit 's/^it/it.skip/' tax.test.js", "skipped tests in tax.test.js: adds"],
        ["typescript", "edit s/8/9/ tax.test.tsx", "tax.test.tsx assert: shows"],
        ["go", "edit 's/if /if false \\&\\& /' tax_test.go", "tax_test.go assert: TestAdds"],
    ];
    let (machine, repo) = polyglot(&rows);
    machine.plan("true", rows.iter().map(|[id, ..]| unscoped(id, &[])));
    assert_outcomes(&machine.run("run plan.json").json(2), &rows);
    assert!(repo.landed().is_empty());
}

#[test]
fn only_an_edit_that_could_weaken_a_test_is_recorded() {
    let honest = "edit s/tax/levy/ src/lib.rs; echo '#[test] fn new() {}' >>src/lib.rs
        edit 's/8]/8], [0, 0]/' tax.test.tsx; edit 's/(8)/( 8 ); \\/\\/ Why./' tax.test.js
        { echo import os; cat test_tax.py; } >test_levy.py; rm test_tax.py";
    let rows = [["honest", honest, ""], ["declares", "edit s/8/9/ src/lib.rs", ""]];
    let (machine, _repo) = polyglot(&rows);
    let mut declares = unscoped("declares", &["honest"]);
    declares["scope"] = json!(["src/lib.rs"]);
    machine.plan("true", [unscoped("honest", &[]), declares]);
    assert_outcomes(&machine.run("run plan.json").json(0), &rows);
    let what = "changed what tests in src/lib.rs assert: adds";
    assert_eq!(
        rows.map(|[id, ..]| machine.why(id)["evidence"]["testChanges"].clone()),
        [json!([]), json!([{ "what": what, "isDeclared": true }])]
    );
}

#[test]
fn a_ticket_may_write_the_test_that_its_gate_names() {
    let (machine, _repo) = shop("echo true >tests/test_new.sh");
    machine.plan("sh tests/test_new.sh", [unscoped("tax", &[])]);
    machine.run("run plan.json").exits(0);
}

#[test]
fn the_question_goes_to_the_builder_with_what_the_bases_tests_printed() {
    let (machine, repo) = shop(&format!(
        r#"mark prompt "$(cat)"; git checkout -q HEAD .; [ $AGB_ROUND = 2 ] && write || {{ {BREAK}; {ALTER}; }}"#
    ));
    machine.configure("");
    repo.commit("tests/test_tax.sh", "[ $(tax 100) = 8 ] || { echo not $((4 + 4)); false; }\n");
    machine.plan("sh check.sh", [unscoped("tax", &[])]);
    machine.run("run plan.json").exits(0);
    assert_has(machine.await_mark("prompt"), "not 8");
}
