use crate::hidden::visible;
use crate::{Reference, blockers, files};

const SHOWN: &str = "# Tax\n\nAdd *8%* &amp; \\*round\\* `<!-- it -->`, see [the *law*](https://a.example/law) \
    or <https://a.example>.\n\n- [x] one\n  1. two\n\n> Vec<String> 👩‍💻\n\n```rust\n// <!-- kept -->\n\
    ```\n\n| a | b |\n|---|--:|\n| c | d |\n\nNote[^n].\n\n[^n]: A footnote.";

#[test]
fn what_is_shown_stays_as_it_is_written() {
    assert_eq!(visible(SHOWN), SHOWN);
    assert_eq!(visible(&SHOWN.replace('\n', "\r\n")), SHOWN);
}

#[test]
fn what_is_not_shown_is_removed() {
    let tags: String =
        "SECRET".chars().filter_map(|letter| char::from_u32(0xE0000 + letter as u32)).collect();
    for hiding in [
        "<!-- SECRET -->",
        "a <!-- SECRET --> b",
        "<!--\n\nSECRET\n\n-->",
        "<!-- a --\u{200b}> SECRET -->",
        "<!-- SECRET",
        "<div>\n<!-- SECRET -->\n</div>",
        "<? SECRET ?>",
        "[//]: # (SECRET)",
        "[a]: b\n[a]: c 'SECRET'",
        "[^a]: SECRET",
        "![SECRET](a.png)",
        "[![SECRET](a.png 'SECRET')](b)",
        "[a](b 'SECRET')",
        "[](<b SECRET>)",
        "[a][SECRET]\n\n[SECRET]: b",
        "<img alt=\"> SECRET\" src=\"a.png\">",
        "a <span title='SECRET'>b</span>",
        "```rust SECRET\na\n```",
        "| a |\n|---|\n| b | SECRET |",
        "a&#xE0053;\u{202e}\u{200b}",
        &tags,
    ] {
        let shown = visible(&format!("Before.\n\n{hiding}"));
        assert!(shown.starts_with("Before.") && shown.is_ascii(), "{shown}");
        assert!(!shown.contains("SECRET") && !shown.contains("&#"), "{hiding:?} gave {shown:?}");
    }
}

#[test]
fn no_jumble_of_markup_hides_a_comment_or_breaks_a_reader() {
    let pieces = "[ ] ( ) ! < > | - * ` ``` ~~ # \\ : ^ é &amp; #3 Files: [^a] [^a]: \n \n\n \r\n \t Blocked\u{a0}by";
    let pieces: Vec<_> = pieces.split(' ').chain([" ", "    "]).collect();
    let mut dice = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let jumble: String =
            (0..dice.usize(..24)).map(|_| pieces[dice.usize(..pieces.len())]).collect();
        assert!(!visible(&format!("<!-- SECRET -->\n\n{jumble}")).contains("SECRET"), "{jumble:?}");
        let named = blockers::read(&jumble, &Reference::local(15), &super::site()).named;
        assert!(named.iter().all(|blocker| *blocker == Reference::local(3)), "{jumble:?}");
        assert!(files::read(&jumble).is_none_or(|files| !files.is_empty()));
    }
}
