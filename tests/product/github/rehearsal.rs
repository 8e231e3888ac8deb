//! `agbctl rehearse`.

use super::Shop;
use crate::support::assert_has;

#[test]
fn it_judges_the_last_changes_by_first_parent_with_no_model_and_no_write() {
    let shop = Shop::new("mark called", "projects.shop.gate.test = 'sh check.sh'");
    let Shop { github, machine, checkout, .. } = &shop;
    checkout.write("check.sh", ". ./tax.sh; for test in tests/*.sh; do . ./$test || exit; done");
    checkout.write("tests/test_tax.sh", "[ $(tax 100) = 8 ]\n");
    checkout.commit("tax.sh", "tax() { echo 8; }\n");
    checkout.git("switch --create side");
    checkout.commit("tests/test_zero.sh", "[ $(tax 0) = 0 ]\n");
    checkout.commit("tax.sh", "tax() { echo $(($1 * 8 / 100)); }\n");
    checkout.git("switch main");
    checkout.git("merge --no-ff side --message 'Work the tax out'");
    checkout.commit(".github/workflows/ci.yml", "on: push\n");
    checkout.commit("shop.css", "a {}\n");
    checkout.git("commit --allow-empty --message Nothing");
    checkout.commit("tax.sh", "tax() { echo 9; }\n");
    checkout.git("push copy main:trunk");

    let done = machine.run("rehearse --last 5 --json");
    let report = done.json(2);
    let changes = report["changes"].as_array().unwrap();
    let column = |key: &str| {
        Vec::from_iter(changes.iter().map(|change| change[key].as_str().unwrap_or_default()))
    };
    assert_eq!(column("outcome"), ["refused", "passes", "passes", "needs-consent", "passes"]);
    assert_eq!(column("commit").join("\n"), checkout.git("rev-list --first-parent -5 main"));
    assert_eq!(
        (column("subject")[4], column("reason")[4]),
        ("Work the tax out", "its tests are red, then green")
    );
    assert_has(column("reason")[3], ".github/workflows/ci.yml");
    assert_has(column("cure")[0], "`gate`");
    ["5/5 ", "no gate reported a passing test"]
        .iter()
        .for_each(|part| assert_has(&done.stderr, part));
    assert_eq!((github.hub().writes().count(), machine.marked("called")), (0, None));
    assert_eq!(github.repo.git("branch --list").trim(), "* trunk");

    checkout.git("push --force copy main~1:trunk");
    let text = machine.run("rehearse --repo acme/shop --last 3").exits(0).stdout.clone();
    assert_has(&text, "Of 3 changes: 2 would pass, 1 would need only your consent, and 0 would");
    assert_has(&text, "label such an issue changes-gates");
    machine.run("rehearse --last 0").refuses("--last must be from 1 to 500");
}
