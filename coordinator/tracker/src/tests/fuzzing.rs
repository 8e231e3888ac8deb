//! Bodies that nobody would write.

use serde_json::Value;

use super::{issue, site};
use crate::{Reference, blockers, disable_closing_keywords, files, part_of, visible};

const WORDS: &str = "[ ] ( ) ![ <!-- --> < > | - * ** ` ``` ~~ # ## : ^ &amp; &#x23; #15 Files: Fixes \
                     [^a] [^a]: [x] GH-7 acme/api#7 https://github.com/acme/shop/issues/ ../ none";

#[test]
fn fuzz_issue_bodies() {
    let file: Value = serde_json::from_str(include_str!("issue-bodies.json")).unwrap();
    let cases = file["cases"].as_array().unwrap().iter();
    let bodies: Vec<_> = cases.map(|case| case["body"].as_str().unwrap().to_owned()).collect();
    let words: Vec<_> =
        WORDS.split(' ').chain(["Part of #3", "Closes #4", "Blocked by "]).collect();
    agb_fuzz::fuzz(&bodies, &words, |body| {
        let own = Reference::local(15);
        assert!(!blockers::read(body, &own, &site()).named.contains(&own));
        let listed = files::read(body);
        assert!(
            listed.is_none_or(|all| !all.is_empty() && all.iter().all(|path| !path.is_empty()))
        );
        assert!(!visible(&format!("<!-- SECRET -->\n\n{body}")).contains("SECRET"));
        assert!(
            part_of(&issue(15, body, &[]), &site()).is_none() || body.contains(char::is_numeric)
        );
        let defused = disable_closing_keywords(body);
        assert_eq!(disable_closing_keywords(&defused), defused);
    });
}
