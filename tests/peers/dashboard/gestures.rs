//! Double taps, and pages that are behind.

use serde_json::json;

use super::Shop;

/// Ways to make one gesture that a page could take for two, at the middle of `button`.
const GESTURES: &str = "
    const middle = async (button) => {
        await button.and(page.locator(':not([aria-disabled])')).hover();
        const { x, y, width, height } = await button.boundingBox();
        return [x + width / 2, y + height / 2];
    };
    const named = (name) => page.getByRole('button', { name, exact: true });
    // Each gesture waits until the page has responded to its first half.
    const twice = (clickCount) => async (button, answered) => {
        await page.mouse.click(...(await middle(button)));
        await answered();
        await page.mouse.down({ clickCount });
        await page.mouse.up({ clickCount });
    };
    const [doubleClick, doubleTap] = [twice(2), twice(1)];
    const strikeTwice = async (button, answered) => {
        await page.keyboard.press('a');
        await answered();
        await page.keyboard.press('a');
    };
    const holdEnter = async (button, answered) => {
        await middle(button);
        await button.focus();
        await page.keyboard.down('Enter');
        await answered();
        await page.keyboard.down('Enter');
        await page.keyboard.up('Enter');
    };
    // The page's timers stand still, so the second half is in time however slow the machine is.
    const actsOf = async (gesture, button, answered) => {
        await middle(button);
        await page.evaluate(() => {
            const [realFetch, realTimeout, timers] = [fetch, setTimeout, []];
            window.acts = [];
            fetch = (path, init) => (init.method === 'POST' && path !== 'api/seen' && acts.push(path), realFetch(path, init));
            window.freeze = () => (setTimeout = (...timer) => timers.push(timer) && 0);
            window.thaw = () => {
                [fetch, setTimeout] = [realFetch, realTimeout];
                timers.filter(([, delay]) => delay < 10_000).forEach((timer) => setTimeout(...timer));
            };
            ['mousedown', 'keydown'].forEach((name) =>
                addEventListener(name, () => acts.length || freeze(), { once: true, capture: true }));
        });
        await gesture(button, answered);
        return page.evaluate(() => (thaw(), (freeze = () => {}), acts.join()));
    };";

#[test]
fn one_gesture_does_one_thing_and_evidence_is_of_the_diff_beside_it() {
    let mut shop = Shop::new("");
    (1..=4).for_each(|_| _ = shop.file("Work", "", "write"));
    let mut browser = shop.open_inbox(4);
    let mut run = |script: &str| browser.run(&format!("{GESTURES}{script}"));

    for (gesture, next) in [("doubleClick", 2), ("doubleTap", 3), ("strikeTwice", 4)] {
        let acts = run(&format!(
            "return actsOf({gesture}, named('Approve'), () => see('+{next}', region('Change')))"
        ));
        assert_eq!(acts, "api/approve", "{gesture}");
    }

    shop.push_to(4, "more.txt", "By hand.");
    let green = run(
        "await see('this diff was not checked by agb'); await press('It has changed. Look again');
        await see('+By hand.'); await see('All of this is of commit');
        return page.locator('article .badge.good').count()",
    );
    assert_eq!(green, 0);

    run("await go('Machines')");
    for (gesture, before, after, state) in [
        ("doubleClick", "Pause all", "Resume all", "PAUSED"),
        ("doubleTap", "Resume all", "Pause all", "ACTIVE"),
        ("holdEnter", "Pause all", "Resume all", "PAUSED"),
        ("doubleTap", "Pause", "Resume", "PAUSED"),
    ] {
        let acts = run(&format!(
            "const on = (name) => region('Machines').getByRole('button', {{ name, exact: true }});
            return actsOf({gesture}, on('{before}'), () => on('{after}').waitFor())"
        ));
        assert_eq!(
            json!([acts, shop.machine.status()["coordinator"]["state"]]),
            json!(["api/pause", state])
        );
    }
    let acts = run("const flipped = () => page.getByRole('switch', { checked: false }).waitFor();
        return actsOf(doubleTap, page.getByRole('switch'), flipped)");
    assert_eq!(acts, "api/parallel");
}

#[test]
fn a_page_that_is_behind_decides_nothing_and_loses_no_word() {
    let mut shop = Shop::new("");
    shop.file("Work", "", "write");
    shop.file("Ask", "", r"printf 'TICKET-QUESTION: in attempt %s?\n- Yes\n' $AGB_ATTEMPT");
    let mut browser = shop.open_inbox(2);
    // The stream goes on, so that the link looks sound, but its events come without their tickets.
    let fall_behind = "await page.evaluate(() => {
        const parse = JSON.parse;
        JSON.parse = (text) => Object.assign(parse(text), text.includes('isLast') ? { tickets: [] } : {});
    })";
    browser.run(&format!(
        "await see('in attempt 1?'); await page.getByLabel('Your answer').fill('Mind the rate.');
        await tap('Skip'); await see('+1', region('Change')); {fall_behind}"
    ));
    shop.push_to(1, "more.txt", "By hand.");
    shop.machine.await_reason("1", "has not checked its head");
    shop.machine.run("answer 2 No").exits(0);
    shop.machine.await_reason("2", "in attempt 2?");

    browser.run(
        "await tap('Approve'); await see('has changed since then');
        await tap('Close PR'); await see('has moved on since then');
        await page.getByLabel('What to fix').fill('Shorter.'); await tap('Send fix');
        await page.locator('[aria-busy]').waitFor({ state: 'detached' });
        await page.goBack(); await tap('Yes'); await see('2 has moved on since then')",
    );
    let [pull, question] = ["1", "2"].map(|ticket| shop.machine.why(ticket));
    assert_eq!(
        json!([pull["needs"], pull["attempts"], question["attempts"]]),
        json!(["approval", 1, 2])
    );
    let draft = "await page.reload(); await see('in attempt 2?'); return page.getByLabel('Your answer').inputValue()";
    assert_eq!(browser.run(draft), "Mind the rate.");
}
