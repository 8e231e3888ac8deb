use agb_model::{Bookmark, Command, CommentId, CommentKind, Tier, Timestamp};

use super::issue;
use crate::{Comment, STATUS_MARK, Unread, ticket_for, unknown_tiers};

fn comment(id: u64, minute: u64, body: &str) -> Comment {
    let (author, body) = ("ann".to_owned(), body.to_owned());
    let id = CommentId { subject: 1, kind: CommentKind::Conversation, id };
    Comment { id, author, body, created_at: Timestamp(minute * 60_000), review: None, line: None }
}

#[test]
fn a_command_is_a_line_of_a_persons_own() {
    let fix = Command::Fix("round `up`\n\nand test it".to_owned());
    for (body, wanted) in [
        ("/agb retry", Some(Command::Retry)),
        ("The schema is in.\r\n/AGB  Retry. \r\n", Some(Command::Retry)),
        ("> Building\n\n/agb cancel", Some(Command::Cancel)),
        ("/agb approve", Some(Command::Approve)),
        ("/agb fix round `up`\n\nand test it<!-- no -->", Some(fix)),
        ("/agb fix", Some(Command::Fix(String::new()))),
        ("/agb retry tomorrow?", Some(Command::Unknown)),
        ("Try /agb retry", None),
        ("> /agb retry\n\n```\n/agb retry\n```\n`/agb retry`\n<!--\n/agb retry\n-->", None),
        (&format!("{STATUS_MARK}\n/agb retry"), None),
    ] {
        assert_eq!(comment(1, 0, body).command(), wanted, "{body}");
    }
}

#[test]
fn a_question_is_a_sentence_of_a_persons_own_that_is_put_to_nobody_else() {
    for (body, wanted) in [
        ("Why a float?\r\nI'd use cents.", true),
        ("@agb is this \"safe?\"", true),
        ("为什么？", true),
        ("@bob what do you think?", false),
        ("> Why a float?\n\nBecause.", false),
        ("Use `parse(x)?` here, as in https://a.example/?q=1\n```\nrun()?\n```", false),
    ] {
        assert_eq!(comment(1, 0, body).is_question(), wanted, "{body}");
    }
}

#[test]
fn each_comment_is_read_once_even_if_it_is_listed_late() {
    let mut bookmark = Bookmark { since: Timestamp(60_000), read: [].into() };
    let mut unread = |listed: &[(u64, u64)]| {
        let listed = listed.iter().map(|&(id, minute)| comment(id, minute, "")).collect();
        let unread = Unread::among(listed, &bookmark);
        bookmark = unread.bookmark;
        unread.comments.iter().map(|comment| comment.id.id).collect::<Vec<_>>()
    };
    assert_eq!(unread(&[(1, 0), (4, 10), (2, 2)]), [2, 4]);
    assert_eq!(unread(&[(3, 9)]), [3]);
    assert_eq!(unread(&[(2, 2), (3, 9), (4, 10), (5, 60)]), [5]);
    assert_eq!(bookmark.read, [5].into());
}

#[test]
fn a_builder_gets_what_maintainers_said_and_nothing_of_agbs() {
    let bodies = [
        "Round up.<!-- no -->",
        "/agb retry",
        &format!("{STATUS_MARK}\nBuilding"),
        "Use 8%.\n/agb retry",
    ];
    let comments = bodies.map(|body| comment(1, 0, body));
    let ticket = ticket_for(
        &"acme/shop".parse().unwrap(),
        &Default::default(),
        &issue(1, "", &[]),
        &comments,
    );
    let said: Vec<_> = ticket.brief.comments.iter().map(|remark| &remark.text).collect();
    assert_eq!(said, ["Round up.", "Use 8%.\n/agb retry"]);
}

#[test]
fn the_highest_tier_label_counts_however_it_is_typed() {
    let tier = |labels| {
        ticket_for(&"a/b".parse().unwrap(), &Default::default(), &issue(1, "", labels), &[])
            .route
            .tier
    };
    assert_eq!(tier(&["bug", "frontier"]), Tier::Cheap);
    assert_eq!(tier(&["Tier: Frontier", "tier:mid"]), Tier::Frontier);
    assert!(unknown_tiers(&issue(1, "", &["tier:best", "tier:mid"])).eq(["tier:best"]));
}
