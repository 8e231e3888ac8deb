//! An issue as one part of a spec.

use agb_model::text::one_line;
use agb_model::{Slice, TicketSpec};

use crate::hidden::{visible, visible_line};
use crate::outline::{self, Line};
use crate::reference::ANY;
use crate::{Issue, Site, pattern};

pattern!(
    PART_OF,
    r"(?i)(?:^\W*parent(?: issue)?|\bpart of)\W*?(?:(?:the )?(?:spec|issue|epic)\s+)?({ANY})"
);

/// The issue of the same project that this one's body says it is part of.
pub fn part_of(issue: &Issue, site: &Site) -> Option<u64> {
    let lines: Vec<_> = outline::lines(&issue.body).iter().map(Line::without_code).collect();
    // The words may be a heading, with the number on the next line.
    let under_heading = lines.windows(2).filter(|pair| pair[0].heading.is_some());
    let pairs = under_heading.map(|pair| format!("{} {}", pair[0].text, pair[1].text));
    lines.iter().map(|line| line.text.clone()).chain(pairs).find_map(|text| {
        let named = site.references(&PART_OF.captures(&text)?[1], None).pop()?.ok()?;
        (named.repo.is_none() && named.number != issue.number).then_some(named.number)
    })
}

/// Gives a ticket its place in `spec`, and appends the spec's text to its body.
pub fn make_slice(ticket: &mut TicketSpec, spec: &Issue, position: u64) {
    let title = one_line(&visible_line(&one_line(&spec.title, 1000)), 200);
    ticket.slice = Some(Slice { of: spec.number, position });
    ticket.brief.body += &format!(
        "\n\n## Spec {}: {title}\n\nThe ticket above is one part of this. Build no other part.\n\n{}",
        spec.number,
        visible(&spec.body)
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_names_its_spec_in_its_own_voice() {
        for (body, expected) in [
            ("Part of #7", Some(7)),
            ("Add tax.\r\n\r\n**Part of:** #7, after #5", Some(7)),
            ("This is part of the spec #7.", Some(7)),
            ("## Parent\n\n#7", Some(7)),
            ("> Part of #7\n\n`Part of #7`", None),
            ("Part of acme/api#7", None),
            ("Part of the cart is like #7", None),
            ("Part of #9", None),
        ] {
            let issue = Issue { number: 9, body: body.to_owned(), ..Issue::default() };
            assert_eq!(part_of(&issue, &Site::default()), expected, "{body}");
        }
    }
}
