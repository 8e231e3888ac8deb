//! What an issue's body says that it waits for.
//!
//! A blocker counts if it stands under a label such as "Blocked by", or straight after such words
//! in a sentence. Every other reference is only a mention.

use agb_model::RepoName;
use agb_model::text::one_line;

use crate::outline::{self, BOLD, Field, Line};
use crate::reference::{self, ANY};
use crate::{Reference, Site, pattern};

const WAITS: &str =
    r"blocked[ _-]?(?:by|on)|depend(?:s|ent)[ _-]?(?:up)?on|wait(?:s|ing) (?:for|on)";

pattern!(
    LABEL,
    r"(?i)^[^\w`]*({WAITS}|blockers?|dependenc(?:y|ies)|prerequisites?)\b(?:\s*\([^)]*\))?(\s*[:：|?]*\s*)(.*)$"
);
pattern!(
    IN_SENTENCE,
    r"(?i)(.*?)\b(?:{WAITS}|requires)\s*:?\s*((?:(?:issue|pr|pull request)s?\s+)?{ANY}.*)"
);
pattern!(DENIAL, r"(?i)(?:\b(?:not|never|no longer|was|were|nothing)|n['’]t)\s+(?:\w+\s+)?$");
pattern!(
    NOTHING,
    r"(?i)^\W*(?:$|(?:none|nothing|n/a|na|nil|no response)\b|no\W*$|no (?:\w+ )?(?:blockers?|dependenc|prerequisites?)|not blocked|can start\b)"
);
pattern!(
    OTHER_RELATION,
    r"(?i)(?:^\W*|[,;(]\s*|\b(?:and|but)\s+)(?:(?:un)?blocks|blocking|part of|parent|related|see|comes before|followed by|(?:required|needed) by)\b.*"
);
pattern!(SENTENCE_END, r"[.!?](?:\s+|$)");
pattern!(ASIDE, r"\([^)]*\)");
pattern!(AND_PROSE, r"(?i){ANY}\s*,?\s+and\s+(?:the|an?)\s");

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Blockers {
    /// In the order in which they are written.
    pub(crate) named: Vec<Reference>,
    /// The first blocker that is not an issue on this forge.
    pub(crate) prose: Option<String>,
    /// Whether the body speaks of blockers at all, if only to say that there are none.
    pub(crate) is_stated: bool,
}

/// The blockers in the body of the issue `own`.
pub(crate) fn read(body: &str, own: &Reference, site: &Site) -> Blockers {
    let lines = outline::lines(body);
    let mut reader = Reader { site, within: own.repo.as_ref(), found: Blockers::default() };
    outline::fields(&lines, &LABEL).iter().for_each(|field| reader.read_field(field));
    for line in lines.iter().map(Line::without_code) {
        SENTENCE_END.split(&line.text).for_each(|sentence| reader.read_sentence(sentence, own));
    }
    reader.found.named.retain(|blocker| blocker != own);
    reader.found
}

struct Reader<'a> {
    site: &'a Site,
    within: Option<&'a RepoName>,
    found: Blockers,
}

impl Reader<'_> {
    fn read_field(&mut self, field: &Field) {
        // "Depends on the locale" and "Dependencies are pinned" are ordinary sentences.
        if !field.is_marked && !field.label.starts_with("blocked") {
            return;
        }
        self.found.is_stated = true;
        let values = without_other_topics(&field.values);
        let has_list = values.iter().any(|line| line.depth > 0);
        for (at, line) in values.into_iter().enumerate() {
            // The other lines explain these, or lead up to them.
            let is_entry = line.depth == 1 || (at == 0 && !has_list);
            let statement = SENTENCE_END.split(&line.text).next().unwrap_or_default();
            let statement = OTHER_RELATION.replace(statement, "");
            if NOTHING.is_match(&statement) || LABEL.is_match(&statement) {
                continue;
            }
            let text = if reference::is_in(&statement) { &*statement } else { &line.text };
            if reference::is_in(text) {
                self.add_blockers(text);
            } else if is_entry && !line.is_ticked {
                self.add_prose(&line.text);
            }
        }
    }

    fn read_sentence(&mut self, sentence: &str, own: &Reference) {
        let Some((_, [before, named])) =
            IN_SENTENCE.captures(sentence).map(|captures| captures.extract())
        else {
            return;
        };
        let subject = self.site.references(before, self.within).pop();
        if subject.is_none_or(|subject| subject.as_ref() == Ok(own)) && !DENIAL.is_match(before) {
            self.found.is_stated = true;
            self.add_blockers(&OTHER_RELATION.replace(named, ""));
        }
    }

    fn add_blockers(&mut self, text: &str) {
        let outside = ASIDE.replace_all(text, "");
        let text = if reference::is_in(&outside) { &outside } else { text };
        for reference in self.site.references(text, self.within) {
            match reference {
                Ok(blocker) if self.found.named.contains(&blocker) => {}
                Ok(blocker) => self.found.named.push(blocker),
                Err(name) => self.add_prose(name),
            }
        }
        if AND_PROSE.is_match(text) {
            self.add_prose(text);
        }
    }

    fn add_prose(&mut self, text: &str) {
        self.found.prose.get_or_insert_with(|| one_line(text, 120));
    }
}

/// Leaves out headings, and what stands under a heading or an item such as "Blocks".
fn without_other_topics(values: &[Line]) -> Vec<&Line> {
    let mut kept = Vec::new();
    let mut topic = None::<&Line>;
    for line in values {
        let is_under = |topic: &&Line| {
            line.heading.is_none() && (topic.heading.is_some() || line.depth > topic.depth)
        };
        topic = topic.filter(is_under);
        let is_relation = OTHER_RELATION.find(&line.text).is_some_and(|found| found.start() == 0);
        if topic.is_none() && (is_relation || (line.heading == Some(BOLD) && !kept.is_empty())) {
            topic = Some(line);
        } else if topic.is_none() && line.heading.is_none_or(|level| level == BOLD) {
            kept.push(line);
        }
    }
    kept
}
