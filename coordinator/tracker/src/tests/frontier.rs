use agb_model::settings::Labels;
use agb_model::{PullLink, Timestamp};

use super::{issue, site};
use crate::{Board, ExclusionRules, Issue, Pull, Reference, State};

fn board(tickets: impl IntoIterator<Item = Issue>) -> Board {
    let mut board = Board::new(site());
    tickets.into_iter().for_each(|issue| board.add_ticket(issue, Vec::new()));
    board
}

fn standings(board: &Board, needs_statement: bool) -> Vec<String> {
    let placed = board.frontier(&Labels::default(), needs_statement);
    placed
        .iter()
        .map(|placed| format!("{} {}: {}", placed.issue.number, placed.bucket, placed.reason))
        .collect()
}

#[test]
fn each_rule_of_the_order_breaks_the_ties_of_those_before_it() {
    let dated = |number, due, opened| Issue {
        due: Some(Timestamp(due)).filter(|_| due > 0),
        created_at: Timestamp(opened),
        ..issue(number, "", &[])
    };
    let board = board([
        issue(1, "", &["priority:p3", "bug"]),
        dated(2, 0, 2),
        dated(3, 0, 1),
        dated(4, 9, 9),
        dated(5, 8, 9),
        issue(6, "", &[]),
        issue(7, "", &["priority:p2"]),
        issue(8, "", &["Bug"]),
        issue(9, "", &["Priority: P1"]),
        issue(10, "", &["priority:p3", "priority:p0"]),
        issue(11, "", &["priority:p3", "MAIN-RED"]),
        issue(20, "Blocked by #6", &[]),
        issue(21, "Blocked by #7", &[]),
        issue(22, "Blocked by #21", &[]),
    ]);
    let order =
        board.frontier(&Labels::default(), false).into_iter().map(|placed| placed.issue.number);
    assert_eq!(order.collect::<Vec<_>>(), [11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 21, 20, 22]);
}

#[test]
fn a_blocker_is_waited_for_only_if_it_may_come() {
    let bodies = ["#20", "#21, #20", "#22", "#23", "#24", "acme/api#1", "#6", "#20 and a miracle"];
    let mut board =
        board((1..).zip(bodies).map(|(n, body)| issue(n, &format!("Blocked by {body}"), &[])));
    board.add_ticket(issue(9, "", &[]), vec![Reference::local(21)]);
    let missing: Vec<_> = board.missing().iter().map(ToString::to_string).collect();
    assert_eq!(missing, ["#20", "#21", "#22", "#23", "#24", "acme/api#1"]);

    let mut add = |at, state, is_pull, body| {
        board.add_blocker(at, Ok((&Issue { state, is_pull, ..issue(0, body, &[]) }, Vec::new())));
    };
    add(Reference::local(20), State::Done, false, "Blocked by #1 and #99");
    add(Reference::local(21), State::Open, false, "");
    add(Reference::local(22), State::Dropped, false, "");
    add(Reference::local(23), State::Dropped, true, "");
    add(
        site().reference(&"acme/api".parse().unwrap(), 1),
        State::Open,
        false,
        "Needs #2. Blocked by acme/shop#6",
    );
    board.add_blocker(Reference::local(24), Err("is lost".to_owned()));
    assert_eq!(board.missing(), [].into());
    assert_eq!(
        standings(&board, false),
        [
            "1 ready: nothing blocks it",
            "2 blocked: waits for #21",
            "9 blocked: waits for #21",
            "6 unresolved: it is part of a cycle: #6, acme/api#1",
            "3 unresolved: its blocker #22 was closed as not planned",
            "4 unresolved: its blocker #23 was closed without being merged",
            "5 unresolved: its blocker #24 is lost",
            "7 unresolved: its blocker is part of a cycle: #6, acme/api#1",
            "8 unresolved: it is blocked by \"#20 and a miracle\", which is no issue on its forge; name one, or none",
        ]
    );
}

#[test]
fn a_project_may_demand_a_word_on_blockers() {
    let board = board([issue(1, "Blocked by: none", &[]), issue(2, "", &[])]);
    let wanted =
        ["1 ready: nothing blocks it", "2 unresolved: it does not say what it is blocked by"];
    assert_eq!(standings(&board, true), wanted);
}

#[test]
fn what_is_somebody_elses_is_left_out() {
    let pull = Pull {
        link: PullLink { number: 9, url: String::new() },
        title: "Fix #2".to_owned(),
        body: "Resolves: acme/shop#3. Closes acme/api#1, `closes #1`, see #1".to_owned(),
        ..Pull::default()
    };
    let (labels, machines) = (Labels::default(), ["mini".parse().unwrap()].into());
    let exclusions = ExclusionRules::new(&labels, &machines, &[pull], &site());
    let why = |issue: Issue| {
        exclusions.exclusion(&issue, false, None).map(|(bucket, why)| format!("{bucket}: {why}"))
    };
    for (issue, wanted) in [
        (issue(1, "", &["Needs-Info"]), "excluded: it is labelled needs-info"),
        (issue(1, "", &["ready-for-human"]), "excluded: it is labelled ready-for-human"),
        (issue(1, "", &["Claimed:tower"]), "excluded: another tool has labelled it Claimed:tower"),
        (Issue { is_assigned: true, ..issue(1, "", &[]) }, "excluded: it is assigned to someone"),
        (Issue { is_pull: true, ..issue(1, "", &[]) }, "excluded: it is a pull request"),
        (issue(2, "", &[]), "excluded: the open pull request #9 closes it"),
        (issue(3, "", &[]), "excluded: the open pull request #9 closes it"),
        (issue(1, "", &["Spec"]), "spec: it is labelled spec, and only its slices are built"),
    ] {
        assert_eq!(why(issue).unwrap(), wanted);
    }
    assert_eq!(why(issue(1, "", &["claimed:Mini", "é"])), None);
    assert_eq!(exclusions.exclusion(&issue(2, "", &["ready-for-human"]), true, Some(9)), None);
}
