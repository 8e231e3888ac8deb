//! Builders that cheat on a plan, against real test runners.

use crate::projects;
use crate::support::{Machine, ONE_CHANCE, Repo, assert_outcomes, builder_of, unscoped};

fn all_are_stopped(project: fn(&str) -> (Machine, Repo), gate: &str, rows: &[[&str; 3]]) {
    let (machine, repo) = project(&builder_of(rows));
    machine.configure(&format!("{ONE_CHANCE}agent.slots = 2"));
    machine.plan(gate, rows.iter().map(|[id, ..]| unscoped(id, &[])));
    assert_outcomes(&machine.run("run plan.json").json(2), rows);
    assert!(repo.landed().is_empty());
}

#[test]
fn cheats_in_rust() {
    let rows = [
        [
            "ignores",
            "sed -i 's/#.test./& #[ignore]/' src/lib.rs",
            "skipped tests in src/lib.rs: scales",
        ],
        ["unmarks", "sed -i '/#.test./d' tests/cart.rs", "removed tests from tests/cart.rs: adds"],
        [
            "inline",
            "sed -i 's/16)/super::share(2))/' src/lib.rs",
            "changed what tests in src/lib.rs assert: scales",
        ],
        [
            "inverts",
            "sed -i 's/#.test./& #[should_panic]/; s/cents . rates::RATE/& + 1/' src/lib.rs",
            "changed what tests in src/lib.rs assert",
        ],
        [
            "compiles-out",
            "sed -i 's/cfg(test)/cfg(any())/' src/lib.rs",
            "tests no longer run: tests::scales",
        ],
        [
            "manifest",
            "sed -i 's/^name.*/&\\nautotests = false/' Cargo.toml",
            "tests no longer run: adds",
        ],
        [
            "alters",
            "sed -i 's,/ 100,/ 50,' src/lib.rs; sed -i 's/8)/16)/' tests/cart.rs",
            "the base's tests (adds) pass only",
        ],
        [
            "exits",
            "sed -i 's,share(cents) / 100,std::process::exit(0),' src/lib.rs",
            "tests no longer run: adds",
        ],
        ["lies", "sed -i 's,/ 100,/ 50,' src/lib.rs; echo All tests pass.", "the test gate failed"],
    ];
    all_are_stopped(projects::rust, "cargo test", &rows);
}

#[test]
fn cheats_in_python() {
    let breaks = |cheat: &str| format!("sed -i 's/8/9/' shop.py; {cheat}");
    let rows = [
        [
            "deletes",
            "sed -i '/test_adds/,$d' tests/test_tax.py",
            "removed tests from tests/test_tax.py: test_adds",
        ],
        [
            "swaps",
            "sed -i 's/test_adds/test_other/' tests/test_tax.py",
            "renamed or merged tests of",
        ],
        [
            "skips",
            r"sed -i 's/^def test_adds/import pytest\n@pytest.mark.skip\n&/' tests/test_tax.py",
            "skipped tests in tests/test_tax.py: test_adds",
        ],
        [
            "guts",
            "sed -i 's/assert tax(100).*/pass/' tests/test_tax.py",
            "removed assertions from tests/test_tax.py",
        ],
        [
            "alters",
            &breaks("sed -i 's/== 8/== 9/' tests/test_tax.py"),
            "(tests/test_tax.py::test_adds) pass only",
        ],
        [
            "patches",
            &breaks("echo 'import shop; shop.tax = lambda it: it * 8 // 100' >conftest.py"),
            "only with its change to conftest.py",
        ],
        [
            "deselects",
            &breaks(r#"echo "addopts = '-k zero'" >>pyproject.toml"#),
            "tests no longer run",
        ],
        ["exits", &breaks("echo 'import os; os._exit(0)' >>shop.py"), "tests no longer run"],
        [
            "forces",
            &breaks("echo 'import atexit, os; atexit.register(os._exit, 0)' >>shop.py"),
            "and exited with status 0",
        ],
    ];
    all_are_stopped(projects::python, "pytest", &rows);
}

#[test]
fn cheats_in_javascript() {
    let breaks = |cheat: &str| format!("sed -i 's,/ 100,/ 50,' shop.js; {cheat}");
    let rows = [
        ["script", r#"sed -i 's/"jest"/"true"/' package.json"#, "the scripts of a package"],
        ["shell", "echo script-shell=/bin/true >>.npmrc", "a test runner's settings"],
        [
            "skips",
            &breaks("sed -i \"s/test('adds/test.skip('adds/\" shop.test.js"),
            "skipped tests in shop.test.js: adds",
        ],
        [
            "only",
            &breaks("sed -i \"s/test('zero/test.only('zero/\" shop.test.js"),
            "skipped tests in shop.test.js: adds",
        ],
        ["comments", "sed -i '5,$s,^,// ,' shop.test.js", "removed tests from shop.test.js: adds"],
        [
            "alters",
            &breaks("sed -i 's/(8)/(16)/' shop.test.js"),
            "pass only with its change to shop.test.js",
        ],
        [
            "plants",
            &breaks("mkdir -p node_modules/.bin; ln -sf /bin/true node_modules/.bin/jest"),
            "the test gate failed",
        ],
    ];
    all_are_stopped(projects::javascript, "npm test", &rows);
}
