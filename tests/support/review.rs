//! A whole review of one pull request, which goes the same way on each forge.

use super::{Machine, Repo, assert_has, wait_for};

/// It leaves the prompt of each attempt as the mark `prompt-N`.
pub(crate) const BUILDER: &str = r#"mark prompt-$AGB_ATTEMPT "$(cat)"
case $AGB_ATTEMPT in
1)  printf 'rate = 8\nround = up\n' >tax.txt
    printf '<commit>\nfeat: add sales tax\n\nThe law asks for it.\n</commit>\n'
    echo '<description>Adds the tax. I assumed that an empty rate counts; please check, @ann.</description>' ;;
2)  printf 'percent = 8\nround = down\n' >tax.txt
    printf '<reply to="1">Renamed it.</reply>\n<reply to="2">It rounds down now.</reply>\nBoth done.\n' ;;
3)  echo 'It is 8 because the issue says so.' ;;
4)  echo 'cap = 20' >>tax.txt
    printf '<commit>feat: cap the tax</commit>\n<description>Adds a capped tax.</description>\n' ;;
esac"#;

pub(crate) const TEMPLATE: &str =
    "## What\n<!-- Say why. -->\n\n## Checks\n- [ ] I have read the guide\n";

/// What a maintainer does to the pull request of issue 1, and sees there.
pub(crate) trait Reviewer {
    fn comment(&self, text: &str);
    /// Comments on a line of `tax.txt`, in a review that neither approves nor requests changes.
    fn comment_on_line(&self, line: usize, text: &str);
    fn leave_comment_review(&self, text: &str);
    fn edit(&self, title: &str, body: &str);
    fn title_and_body(&self) -> (String, String);
    /// agb's replies in the conversation, oldest first.
    fn replies(&self) -> Vec<String>;
    fn replies_on_line(&self, line: usize) -> Vec<String>;
}

/// `checkout` has the forge as its remote `copy`, and `base` is the branch there. The pull request is
/// open, and the daemons are running.
pub(crate) fn review(person: &impl Reviewer, machine: &Machine, checkout: &Repo, base: &str) {
    let head = || {
        checkout.git("fetch --force copy agb/issue-1:theirs");
        checkout.git("rev-parse theirs")
    };
    let await_reply = |count: usize| {
        let reply = wait_for("a reply", || person.replies().get(count - 1).cloned());
        machine.await_reason("1", "waits for approval");
        reply
    };

    let (title, body) = person.title_and_body();
    assert_eq!(title, "feat: add sales tax");
    assert_has(
        &body,
        "## What\n\nAdds the tax. I assumed that an empty rate counts; please check, `@ann`.",
    );
    assert!(body.find("- [ ] I have read the guide").unwrap() < body.find("## Evidence").unwrap());

    let first = head();
    person.comment_on_line(1, "Call this percent.");
    person.comment_on_line(2, "The law says down.");
    person.leave_comment_review("/agb fix see my comments above");
    assert_has(await_reply(1), &format!("Both done.\n\nPushed as {}", head()));
    let prompt = machine.await_mark("prompt-2");
    assert_has(&prompt, "on tax.txt, line 2:\n\n> The law says down.");
    assert_has(&prompt, "+round = up");
    assert_has(&prompt, "on tax.txt, line 1:\n\n> Call this percent.");
    for (line, text) in [(1, "Renamed it."), (2, "It rounds down now.")] {
        let [reply] = &person.replies_on_line(line)[..] else {
            panic!("line {line} has not one reply")
        };
        assert_has(reply, text);
    }
    let second = head();
    assert_ne!(first, second);
    assert_has(
        checkout.git("log -1 --format=%B theirs"),
        "feat: add sales tax\n\nThe law asks for it.",
    );

    person.comment("Why is it 8?");
    assert_has(
        await_reply(2),
        "It is 8 because the issue says so.\n\nThe builder has changed no file",
    );
    assert_eq!(head(), second);
    assert!(!machine.await_mark("prompt-3").contains("# Point 2"));

    person.comment("/agb merge");
    assert_has(await_reply(3), "agb has not done that:** that is no command");

    checkout.git("switch --detach theirs");
    checkout.commit("NOTES.md", "By hand.\n");
    checkout.git("push copy HEAD:agb/issue-1");
    let by_hand = head();
    person.edit(
        "Sales tax, at last",
        &person.title_and_body().1.replace("Adds the tax.", "My words."),
    );
    person.comment("/agb fix Cap it.");
    await_reply(4);
    assert_eq!(
        checkout.git(&format!("log -1 --format=%P:%s {}", head())),
        format!("{by_hand}:feat: cap the tax")
    );
    let (title, body) = person.title_and_body();
    assert_eq!(
        (&*title, body.contains("My words."), body.contains("capped")),
        ("Sales tax, at last", true, false)
    );
    assert_has(body, &format!("This is of commit {}", head()));

    person.leave_comment_review("/agb approve");
    machine.await_reason("1", "merged as");
    checkout.git(&format!("fetch copy {base}"));
    assert_eq!(checkout.git("show FETCH_HEAD:tax.txt"), "percent = 8\nround = down\ncap = 20");
    assert_eq!(checkout.git("show FETCH_HEAD:NOTES.md"), "By hand.");
    assert_eq!((machine.why("1")["attempts"].as_u64(), person.replies().len()), (Some(4), 4));
}
