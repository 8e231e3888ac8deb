//! Blockers and file lists, as people write them. Each body is that of issue 15 of acme/shop.

use serde_json::{Value, json};

use super::site;
use crate::{Reference, blockers, disable_closing_keywords, files};

/// The blockers, and then `?` if one of them is prose.
fn blockers_of(body: &str) -> Vec<String> {
    let found = blockers::read(body, &Reference::local(15), &site());
    found.named.iter().map(ToString::to_string).chain(found.prose.map(|_| "?".into())).collect()
}

#[test]
fn each_recorded_kind_is_read_with_either_line_ending() {
    let file: Value = serde_json::from_str(include_str!("issue-bodies.json")).unwrap();
    for case in file["cases"].as_array().unwrap() {
        let body = case["body"].as_str().unwrap();
        for body in [body.to_owned(), body.replace('\n', "\r\n")] {
            let mut wanted = case["blockers"].as_array().cloned().unwrap_or_default();
            wanted.extend(case.get("unresolved").map(|_| json!("?")));
            assert_eq!(json!(blockers_of(&body)), json!(wanted), "{body}");
            assert_eq!(json!(files::read(&body)), case["files"], "{body}");
        }
    }
}

#[test]
fn blockers_in_other_forms() {
    for (body, wanted) in [
        ("BLOCKED BY:\n- [x] #3\n- [ ] #4\n\nThen #5.", "#3 #4"),
        ("**Blocked by**\n\n* #3\n  * since it moves the schema\n\n**Notes**\n\n#9", "#3"),
        ("Blocked by\n----------\n#3\n\n---\nLike #9", "#3"),
        (
            "### ⛔ Blockers (must merge first)\n1. [the schema](https://github.com/Acme/Shop/issues/3)",
            "#3",
        ),
        ("## Blocked by\n\nThese must land first:\n\n- #3 (not #4)\n- Schema (#5)", "#3 #5"),
        ("## Dependencies\n- Blocked by: #3\n- Blocks: #4\n- Related: #5", "#3"),
        ("## Dependencies\n- Depends on: none\n- Blocks: #4", ""),
        ("## Dependencies\n### Blocked by\n- #3\n### Blocks\n- #4", "#3"),
        ("## Blocked by\n#3\n\n**Notes**\n\nLike #4", "#3"),
        ("- **Blocked by:** #3\n- **Parent:** #4", "#3"),
        ("| Field | Value |\n|---|---|\n| Depends on | #3, GH-4 |\n| Parent | #5 |", "#3 #4"),
        ("Small change. This depends on #3 and acme/shop#4. See #5.", "#3 #4"),
        ("Blocked by #3, blocks #4", "#3"),
        ("Blocked by #3; related to #4", "#3"),
        ("Blocked\u{a0}by: `#3`", "#3"),
        ("Blocked by: ~~#3~~ #4", "#4"),
        ("Blocked by https://github.com/acme/api/issues/7#issuecomment-1", "acme/api#7"),
        ("It is no longer blocked by #3, and isn't waiting for #4.", ""),
        ("#20 depends on #3.", ""),
        ("Write `Blocked by #3` to say so.\n\n<!-- Blocked by #4 -->\n\n    Blocked by #5", ""),
        ("Depends on the locale, as in #3.\n\nDependencies are pinned.", ""),
        ("Blocked by: N/A", ""),
        ("## Blocked by\n\n- None (was #3)", ""),
        ("## Blocked by\n\n## Notes\nLike #3", ""),
        ("## Blocked by\n- [x] Legal sign-off", ""),
        ("Blocked by the billing redesign", "?"),
        ("Depends on: TBD", "?"),
        ("## Blocked by\n- #3\n- Legal sign-off", "#3 ?"),
        ("Blocked by #3 and the legal review", "#3 ?"),
        ("Blocked by https://example.org/acme/shop/issues/3", "?"),
        ("Blocked by #99999999999999999999999", "?"),
    ] {
        assert_eq!(blockers_of(body).join(" "), wanted, "{body}");
    }
}

#[test]
fn files_in_other_forms() {
    for (body, wanted) in [
        ("**Files:** `./a.rs#L4`, `b.rs::parse` and docs/ - like `c.rs`", "a.rs b.rs docs/"),
        (
            "Files to change:\n1. Makefile (new)\n2. The parser, in `src/p.rs`\n\nNot x.rs",
            "Makefile src/p.rs",
        ),
        ("## Files\n- `a.rs`\n  - call `b.rs`\n- `a.rs:9`\n- .gitignore", "a.rs .gitignore"),
        ("## Files\n- [src/a.rs](https://github.com/acme/shop/blob/main/src/a.rs)", "src/a.rs"),
        ("## Files\n| File | Change |\n|---|---|\n| `a.rs` | like `b.rs` |", "a.rs"),
        ("## Files\n```\nsrc/a.rs\nsrc/b.rs  # new\n```", "src/a.rs src/b.rs"),
        ("Files: src/**/*.rs, db/**, pkg/__init__.py", "src/**/*.rs db/** pkg/__init__.py"),
        ("## Files\n- /etc/passwd\n- ../up.rs\n- N/A", ""),
        ("Files are slow to load in a.rs", ""),
    ] {
        assert_eq!(files::read(body).unwrap_or_default().join(" "), wanted, "{body}");
    }
}

#[test]
fn no_closing_words_stay_in_force() {
    for (text, wanted) in [
        ("Fixes #7, and CLOSES: acme/api#8", "Fixes issue #7, and CLOSES: issue acme/api#8"),
        (
            "resolved\nhttps://a.example/o/r/issues/9",
            "resolved\nissue https://a.example/o/r/issues/9",
        ),
        ("Fix the tax in #7; prefix #8", "Fix the tax in #7; prefix #8"),
    ] {
        assert_eq!(disable_closing_keywords(text), wanted);
    }
}
