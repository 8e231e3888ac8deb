//! Going through the inbox, by thumb and by keyboard.

use serde_json::json;

use super::Shop;
use crate::support::{assert_has, wait_until};

const TAX: &str = "export function tax(cents, rate) {\n  // The rate is in percent.\n  \
    const exact = (cents * rate) / 100;\n  return Math.floor(exact);\n}\n";
const ROUNDS: &str = r#"
sed -i 's/Math.floor/Math.round/' src/tax.js
mkdir -p test; echo 'assert.equal(tax(199, 8), 16, "15.92 rounds up");' >test/tax.js
echo '{"lockfileVersion": 3}' >package-lock.json; echo 'built' >api.gen.js
[ $AGB_ATTEMPT = 1 ] || {
    sed -i 's/in percent/a percentage, such as 8/' src/tax.js
    printf '<reply to="1">Gave an example.</reply>\n'; exit
}
printf '<description>\nTax was cut off, so `tax(199, 8)` gave 15. It now rounds to the **nearest** cent.\n\n'
printf '## Doubts\n\n- Half a cent rounds up. Some states want it rounded to even.\n</description>\n'
"#;

#[test]
fn a_pull_request_is_read_sent_back_with_a_comment_on_a_line_and_read_again() {
    let mut shop =
        Shop::new("projects.shop.gate.test = 'grep -q Math.round src/tax.js || [ ! -e test ]'");
    for tool in ["sed", "grep"] {
        shop.machine.install(tool, &crate::support::find_tool(tool));
    }
    shop.checkout.commit("src/tax.js", TAX);
    shop.checkout.commit(".gitattributes", "*.gen.js linguist-generated\n");
    shop.checkout.git("push copy main:trunk");
    shop.file(
        "Round sales tax to the nearest cent",
        "A receipt for **$1.99** shows 15 cents of tax, and the till says 16.",
        ROUNDS,
    );
    let mut browser = shop.open_inbox(1);
    let unfolded = browser.run(
        "await see('the till says 16', region('The issue')); await see('rounded to even', region(\"Its builder's doubts\"));
        await see('gave 15', region('Its builder says')); await see('red, then green');
        await see('needs care'); await see('package-lock.json', page.locator('.risk'));
        await see('return', page.locator('.added .keyword')); await see('round', page.locator('.added .edit'));
        await inspect('inbox');
        return region('Change').getByRole('button', { expanded: true }).allInnerTexts()",
    );
    assert_eq!(unfolded, json!(["src/tax.js", "test/tax.js"]));

    browser.run(
        "await page.locator('.line', { hasText: 'in percent' }).tap(); await page.keyboard.type('Give an');
        await page.reload(); await page.getByLabel('Comment on src/tax.js:2').fill(
            await page.getByLabel('Comment on src/tax.js:2').inputValue() + ' example.');
        await inspect('comment');
        await tap('Send fix'); await see('gets that in a fix round'); await see('Nothing waits for you')",
    );
    shop.await_inbox(1);
    let prompt = shop.machine.await_mark("prompt-1");
    assert_has(&prompt, "commented on src/tax.js, line 2:\n\n> Give an example.");
    let changed = browser.run(
        "await page.locator('nav .count').waitFor(); await go('Inbox'); await see('Gave an example.', region('Comments'));
        await see('such as 8', region('Change'));
        await inspect('since');
        const changed = () => page.locator('.added').count();
        const news = await changed();
        await tap('The whole change'); await see('15.92 rounds up');
        return [news, await changed()]",
    );
    assert_eq!(changed, json!([1, 3]));

    // An approval that is taken back elsewhere is ahead again.
    shop.machine.run("pool pause").exits(0);
    browser.run("await tap('Approve'); await see('Nothing waits for you')");
    shop.machine.run("unapprove 1").exits(0);
    shop.machine.run("pool resume").exits(0);
    browser.run("await page.locator('nav .count').waitFor(); await go('Inbox'); await title('Round sales tax')");

    browser.run(
        "await tap('Approve'); await tap('Undo'); await see('Took that back'); await title('Round sales tax');
        await tap('Approve'); await see('Merged as', region('Decided'));
        await go('Round sales tax'); await page.getByRole('link', { name: 'Pull request 2' }).waitFor();
        await page.getByRole('link', { name: 'Issue ↗' }).waitFor(); await see('the till says 16')",
    );
    assert_has(shop.machine.why("1")["history"].to_string(), "takes back its approval");
}

#[test]
fn the_keyboard_decides_each_kind_and_nothing_moves_while_the_owner_types() {
    let mut shop = Shop::new("");
    let long = format!("{}So which rate?", "The shop sells abroad. ".repeat(25));
    let asks = |text: &str| {
        format!(
            r"[ $AGB_ATTEMPT = 1 ] || await never; printf 'TICKET-QUESTION: {text}\n- Fixed for the day\n- Fetched for each `sale`\n'"
        )
    };
    shop.file("Take payment in euros", "", &asks(&long));
    shop.file("Take payment in yen", "", &asks("api_key or token?"));
    let workflow = "mkdir -p .github/workflows; echo 'node: 22' >.github/workflows/ci.yml
        echo 'Node 20 is <b>no longer</b> supported, so CI must move with it.'";
    let consent = shop.file("Move to Node 22", "", workflow);
    shop.file("Refund an order", "", "echo 'TICKET-BLOCKED: no schema'");
    let done = shop.file("Print the total", "", "echo 'TICKET-DONE: total.sh prints it'");
    let mut browser = shop.open_inbox(5);
    let strike = "const strike = async (key) => {
        await page.locator(`[aria-keyshortcuts='${key}']:not([aria-disabled])`).last().waitFor();
        await page.keyboard.press(key);
    };";
    let mut run = |script: &str| browser.run(&format!("{strike}{script}"));
    run(&format!(
        "await see('{long}'); await inspect('question'); await strike('2'); await see('api_key or token?')"
    ));
    assert_has(shop.machine.why("1")["history"].to_string(), "answers: Fetched for each `sale`");

    // A question that frees more arrives, a parked issue is closed, and the health changes.
    let place = "return [await page.getByLabel('Your answer').boundingBox(), await page.locator(':focus').inputValue()]";
    let before = run(&format!(
        "await page.getByLabel('Your answer').focus(); await page.keyboard.type('x marks a '); {place}"
    ));
    let urgent = shop.file("Choose a bank", "", &asks("Which bank?"));
    shop.file("Pay by transfer", &format!("Blocked by #{urgent}"), "write");
    shop.github.hub().close(4);
    shop.machine.await_reason(&urgent.to_string(), "Which bank?");
    shop.machine.await_reason("4", "the issue was closed");
    shop.machine.run("pool parallel off").exits(0);
    assert_eq!(run(&format!("await see('1 more'); await see('2 of 6 · 4 left'); {place}")), before);
    shop.machine.run("pool parallel on").exits(0);

    run("await page.keyboard.type('token'); await page.keyboard.press('Control+Enter');
        for (const text of ['protected as a CI workflow', '<b>no longer</b>', '+node: 22']) await see(text);
        await inspect('consent');
        await strike('a'); await see('total.sh prints it');
        await strike('x'); await title('Choose a bank'); await strike('u'); await title('Print the total');
        await strike('x'); await title('Choose a bank')");
    assert_has(shop.machine.why("2")["history"].to_string(), "answers: x marks a token");
    shop.github.await_pull(consent);
    shop.github.await_state("the issue to close", |hub| hub.issue(done).is_closed);

    run("await see('2 left'); await strike('j'); await title('Move to Node 22'); await see('+node: 22');
        await page.keyboard.press('c'); await page.keyboard.press('Enter'); await page.keyboard.type('Why not 24?');
        await page.keyboard.press('Control+Enter'); await see('skipped', region('Inbox'))");
    wait_until("the comment", || shop.machine.await_mark("prompt-3").contains("> Why not 24?"));
}

#[test]
fn thirty_pull_requests_with_two_stacks_take_one_tap_for_each_decision() {
    let mut shop = Shop::new("projects.shop.max_open_prs = 40");
    // The issues from 21 to 24 are one chain, and those from 28 to 30 another.
    for issue in 1..=30 {
        let below = issue - 1;
        match issue {
            22..=24 | 29..=30 => shop.file(
                "Work",
                &format!("Blocked by #{below}"),
                &format!("[ -e {below}.txt ] && write"),
            ),
            _ => shop.file("Work", "", "write"),
        };
    }
    let mut browser = shop.open_inbox(30);
    let taps = browser.run(
        "await see('Frees 3 tickets'); await inspect('stack');
        const decided = [];
        while (!page.url().endsWith('?list')) {
            const address = page.url();
            await see('+', region('Change'));
            decided.push(Number(decodeURIComponent(address).split('#').pop()));
            await tap(decided.length === 1 ? 'Approve stack (4)' : decided.length === 10 ? 'Close PR' : 'Approve');
            await page.waitForURL((url) => url.href !== address);
        }
        await see('Nothing waits for you'); await inspect('cleared');
        return decided",
    );
    let order = [21, 28, 29, 30].into_iter().chain(1..=20).chain(25..=27);
    assert_eq!(taps, json!(order.collect::<Vec<_>>()));
    for issue in 1..=30 {
        let end = if issue == 6 { "has closed its pull request" } else { "merged as" };
        shop.machine.await_reason(&issue.to_string(), end);
    }
    assert!(shop.github.hub().open_pulls().is_empty());
    shop.await_inbox(0);
}
