use serde_json::{Value, json};

use super::*;
use crate::settings::Settings;

fn read(text: &str) -> (Plan, Findings) {
    parse(text, &Settings::default().pools()).unwrap()
}

fn with_tickets(tickets: Value) -> (Plan, Findings) {
    read(&json!({"repo": ".", "gate": {"test": "true"}, "tickets": tickets}).to_string())
}

fn lines(findings: &[Finding]) -> Vec<String> {
    findings.iter().map(Finding::to_string).collect()
}

#[test]
fn an_edge_names_the_successor_and_needs_names_the_predecessor() {
    let (plan, findings) = with_tickets(json!([
        {"id": "tax", "body": "b", "scope": ["a"], "edges": [{"to": "cart"}]},
        {"id": "cart", "body": "b", "scope": ["a"], "needs": ["TAX"]},
        {"id": "ui", "body": "# Show it\n\nMore.", "scope": ["a"], "needs": ["cart"], "rails": null},
    ]));
    assert_eq!(lines(&findings.errors), [""; 0]);
    let needs: Vec<Vec<_>> = plan
        .entries
        .iter()
        .map(|entry| entry.needs.iter().map(EntryId::as_str).collect())
        .collect();
    assert_eq!(needs, [vec![], vec!["tax"], vec!["cart"]]);
    assert_eq!(plan.entries[2].brief.title, "Show it");
    assert_eq!(plan.entries[2].route.tier, Tier::Mid);
}

#[test]
fn every_mistake_is_reported_at_once_with_its_place() {
    let (_, findings) = read(
        r#"{"gate": {"test": " "}, "caps": {"claude": "2"}, "base": "a b", "tickets": [
            {"id": "tax", "body": "b", "scope": ["../x"], "needs": ["cart"], "tier": "best"},
            {"id": "cart", "body": "", "scope": "src", "needs": ["tax"], "edges": [{"to": "taxx"}]},
            {"id": "Tax", "body": "b", "scope": [], "rails": ["a"], "rails": ["b"]},
            {"id": "-x", "scope": ["["], "pool_hint": "nope"},
            {"id": "me", "body": "b", "scope": ["a"], "needs": ["me"]},
            7
        ]}"#,
    );
    let expected = [
        "repo: is missing",
        "base: \"a b\" is not a valid branch name",
        "gate: needs a shell command",
        "caps.claude: must be a whole number",
        "tickets[0] (tax).scope[0]: \"../x\" leaves the repository",
        "tickets[0] (tax).tier: \"best\" is not cheap, mid or frontier",
        "tickets[1] (cart).body: is empty",
        "tickets[1] (cart).scope: must be a list, not a string",
        "tickets[2].rails: is given twice",
        "tickets[2] (Tax).scope: is empty",
        "tickets[3].id: \"-x\" is not a valid ticket id",
        "tickets[3].body: is missing",
        "tickets[3].scope[0]: error parsing glob",
        "tickets[3].pool_hint: \"nope\" is no pool or family; the pools are claude, codex, \
         gemini-flash, gemini-pro, gpt-oss",
        "tickets[5]: must be an object, not a number",
        "tickets[2] (Tax): duplicate id: tickets[0] (tax) has it too",
        "tickets[1] (cart).edges[0].to: no ticket has the id \"taxx\" (did you mean `",
        "tickets[0] (tax): is in a cycle: tax, cart wait for one another",
        "tickets[4] (me): is in a cycle: it waits for itself",
    ];
    let errors = lines(&findings.errors);
    for start in expected {
        assert!(errors.iter().any(|error| error.starts_with(start)), "{start} in {errors:#?}");
    }
    assert_eq!(errors.len(), expected.len(), "{errors:#?}");
}

#[test]
fn a_hint_may_name_any_built_in_pool_or_family_on_a_fleet_that_lacks_it() {
    let pools = Settings::parse("pools.mine.provider = 'claude'").unwrap().pools();
    let errors = |hint: &str| {
        let ticket = json!({"id": "a", "body": "b", "scope": ["a"], "pool_hint": hint});
        let plan = json!({"repo": ".", "gate": {"test": "true"}, "tickets": [ticket]});
        lines(&parse(&plan.to_string(), &pools).unwrap().1.errors)
    };
    for hint in ["mine", "claude", "claude-gpt", "codex", "gemini", "gemini-pro", "gpt-oss"] {
        assert_eq!(errors(hint), [""; 0], "{hint}");
    }
    assert_eq!(errors("gemini-ultra").len(), 1);
}

#[test]
fn an_unknown_key_draws_one_warning_however_often_it_is_used() {
    let (_, findings) = with_tickets(json!([
        {"id": "a", "body": "b", "scope": ["a"], "rail": ["x"], "pool_hint": "gpt-oss"},
        {"id": "b", "body": "b", "scope": ["a"], "rail": ["x"]},
    ]));
    assert_eq!(lines(&findings.errors), [""; 0]);
    assert_eq!(
        lines(&findings.warnings),
        ["tickets[0].rail: unknown key, ignored (did you mean `rails`?)"]
    );
}

#[test]
fn text_that_is_not_json_is_refused_with_its_line() {
    let error = parse("{\n  \"repo\": \".\",\n}", &Settings::default().pools()).unwrap_err();
    assert_eq!(error.to_string(), "it is not valid JSON: trailing comma at line 3 column 1");
}

#[test]
fn a_mistake_is_given_with_its_line_and_a_comment_is_called_one() {
    let text = "{\r\n\"repo\": 1\r\n, \"gate\": {\"test\": \"a\"}, \"tickets\": [\n\n{\"id\": \"a\",\n\"scope\": [\"a\",\n7\n]}]}";
    let expected = [
        "repo: must be a string, not a number (line 2)",
        "tickets[0] (a).body: is missing (line 5)",
        "tickets[0] (a).scope[1]: must be a string, not a number (line 7)",
    ];
    assert_eq!(lines(&read(text).1.errors), expected);
    let error = parse("{\n  // Mine.\n}", &Settings::default().pools()).unwrap_err();
    assert!(
        error.to_string().ends_with("line 2 column 3, which is a comment; JSON has none"),
        "{error}"
    );
}

#[test]
fn a_very_long_chain_does_not_overflow_the_stack() {
    let ticket = |n: usize| json!({"id": format!("t{n}"), "body": "b", "scope": ["a"], "needs": [format!("t{}", (n + 1) % 20_000)]});
    let (_, findings) = with_tickets((0..20_000).map(ticket).collect());
    assert_eq!(
        lines(&findings.errors),
        ["tickets[0] (t0): is in a cycle: t0, t1, t2, t3, t4 and 19995 more wait for one another"]
    );
}

#[test]
fn only_strict_json_is_accepted() {
    let too_deep = "[".repeat(200) + &"]".repeat(200);
    for text in [
        "",
        "{repo: 1}",
        "{'repo': 1}",
        "[1 2]",
        "[1,]",
        "[0x1]",
        "[+1]",
        "[.5]",
        "[NaN]",
        "[1e999]",
        "[1] 2",
        "[/**/]",
        "[\"a\tb\"]",
        r#"["\x41"]"#,
        r#"["\ud800"]"#,
        "[\u{a0}]",
        &too_deep,
    ] {
        let error = parse(text, &Settings::default().pools()).unwrap_err();
        assert!(matches!(error, Unreadable::NotJson(_)), "{text}: {error}");
    }
}

#[test]
fn escapes_and_numbers_mean_what_they_do_in_json() {
    let text = r#"{"re\u0070o": "\ud83d\ude00\/é\n", "tickets": [],
        "caps": {"claude": 2.0e1, "codex": -0}}"#;
    let (plan, _) = read(text);
    assert_eq!(plan.repo.as_deref(), Some("😀/é\n"));
    assert_eq!(plan.caps.into_values().collect::<Vec<_>>(), [20, 0]);
    for (written, count) in [("7", Some(7)), ("1.5", None), ("-1", None), ("4294967296", None)] {
        let (plan, _) = read(&format!(r#"{{"tickets": [], "max_added_mb": {written}}}"#));
        assert_eq!(plan.max_added_mb, count, "{written}");
    }
}
