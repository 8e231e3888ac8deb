//! The ways in which a change can lower the bar for itself, and for all that come after it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use agb_model::text::{counted, listing, one_line};
use agb_model::{Cause, Failure, Waivers};
use regex::Regex;

use super::change::{Change, File};
use super::{kinds, pattern, rust};
use crate::gates::{GateRun, Tests};

/// The start of a test in Python, Ruby, Go, Swift, JavaScript, Bats, Java or Kotlin.
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?m)^[ \t]*(?:(?:async )?def (test\w*)|func ((?:[Tt]est|Fuzz)\w*)\(|x?(?:it|test|@test)(?:\.\w+)*[ (]\s*['"`](.+?)['"`]\s*(?:,|do|\{)|@Test\b[^{]*?(?:void|fun|func) (\w+))"#,
    )
});
static SKIP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:(?:it|test|describe|pytest|mark|unittest)\.(?:skip|only|xfail)|x(?:it|describe|test)\(|skipTest\(|Skip(?:Now|f)?\(|XCTSkip)|@(?:Disabled|Ignore)\b",
    )
});
static ASSERTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)^[ \t]*(?:self\.|await )?(?:assert\w*|expect|XCTAssert\w*|#expect|t\.(?:Error|Fatal)f?)[ (.!]",
    )
});

pub(super) struct Weakening {
    pub(super) kind: Kind,
    pub(super) what: String,
    pub(super) is_declared: bool,
    /// What a builder needs to see of it.
    pub(super) detail: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A protected file changed.
    Gate,
    /// A test is gone, or skipped.
    Loss,
    /// A test demands something else than it did.
    Alteration,
}

impl Weakening {
    pub(super) fn new(kind: Kind, what: String, is_named: bool, waivers: Waivers) -> Self {
        let is_waived =
            if kind == Kind::Gate { waivers.changes_gates } else { waivers.changes_tests };
        Self { kind, what, is_declared: is_named || is_waived, detail: String::new() }
    }

    /// An altered test of a tracker's ticket goes before a reviewer and then a person.
    pub(super) fn refusal(&self, is_for_tracker: bool) -> Option<Failure> {
        let (cause, label) = match self.kind {
            _ if self.is_declared => return None,
            Kind::Alteration if is_for_tracker => return None,
            Kind::Gate => (Cause::Protected, "changes-gates"),
            Kind::Loss | Kind::Alteration => (Cause::TestsWeakened, "changes-tests"),
        };
        let hint = match is_for_tracker {
            true => format!("give the issue the label {label}"),
            false => "name that very file in the ticket's scope".to_owned(),
        };
        let what = one_line(&self.what, 400);
        Some(
            Failure::new(cause, format!("{what}; if that is meant, {hint}"))
                .with_evidence(&self.detail),
        )
    }
}

/// What the changed files themselves show. A test may move from one file to another.
pub(super) fn in_sources(change: &Change, waivers: Waivers) -> Vec<Weakening> {
    let mut files: Vec<_> = change.files_with_changed_tests().collect();
    // The named files come last, so that one of theirs does not stand in for another's loss.
    files.sort_by_key(|file| file.is_named);
    let mut remaining = Tally::of(findable(&files).flat_map(|file| names(file, 1)));
    let running: Vec<_> =
        files.iter().flat_map(|it| &it.rust[1].tests).filter(|it| !it.is_ignored).collect();
    let [had, has] = [0, 1].map(|side| {
        files.iter().map(|it| ASSERTION.find_iter(&it.texts[side]).count()).sum::<usize>()
    });

    let mut found = Vec::new();
    for file in &files {
        let mut add = |kind, what| found.push(Weakening::new(kind, what, file.is_named, waivers));
        let (path, before) = (&file.path, names(file, 0));
        let lost: Vec<_> = before.iter().filter(|name| !remaining.take(name)).collect();
        let (mut skipped, mut altered) = (Vec::new(), Vec::new());
        for old in
            file.rust[0].tests.iter().filter(|it| !it.is_ignored && !lost.contains(&&it.name))
        {
            let mut namesakes = running.iter().filter(|new| new.name == old.name).peekable();
            if namesakes.peek().is_none() {
                skipped.push(&old.name);
            } else if !file.is_test && !namesakes.any(|new| demands_as_much(new, old)) {
                altered.push(&old.name);
            }
        }

        let is_emptied = file.texts.each_ref().map(|text| text.trim().is_empty()) == [false, true];
        if is_emptied && before.is_empty() && file.is_test && kinds::is_named_as_test(path) {
            add(Kind::Loss, format!("removed the tests of {path}"));
        } else if file.is_test && lost.is_empty() && has < had && count(&ASSERTION, file).is_gt() {
            add(Kind::Alteration, format!("removed assertions from {path}"));
        }
        for (kind, what, tests) in [
            (Kind::Loss, format!("removed tests from {path}"), lost),
            (Kind::Loss, format!("skipped tests in {path}"), skipped),
            (Kind::Alteration, format!("changed what tests in {path} assert"), altered),
        ] {
            if !tests.is_empty() {
                add(kind, format!("{what}: {}", listing(&tests)));
            }
        }
    }
    found
}

/// Most runners find tests by their file's name, so those that lose such a name are gone.
fn findable<'a>(files: &'a [&'a File]) -> impl Iterator<Item = &'a &'a File> {
    let has_name = |file: &File| kinds::is_named_as_test(&file.path);
    let has_lost_name = files.iter().any(|it| it.versions.new.is_none() && has_name(it));
    let is_nameless = move |it: &File| it.is_test && it.versions.old.is_none() && !has_name(it);
    files.iter().filter(move |it| !(has_lost_name && is_nameless(it)) || it.path.ends_with(".rs"))
}

fn demands_as_much(new: &rust::Test, old: &rust::Test) -> bool {
    let mut expected = Tally::of(new.expectations.iter().cloned());
    new.should_panic == old.should_panic && old.expectations.iter().all(|it| expected.take(it))
}

/// What the gates' own counts show, or where there are none, the marks that skip a test.
pub(super) fn in_runs(
    change: &Change,
    runs: &[GateRun],
    baseline: &[GateRun],
    waivers: Waivers,
) -> Vec<Weakening> {
    let named: Vec<_> = change.files_with_changed_tests().filter(|file| file.is_named).collect();
    let is_marked = |it: &&File| it.versions.old.is_some() && count(&SKIP, it).is_lt();
    let marked: Vec<_> = change.test_files().filter(is_marked).collect();
    let loss = |what, is_named| Weakening::new(Kind::Loss, what, is_named, waivers);
    let mut found = Vec::new();
    for (run, base) in runs.iter().zip(baseline) {
        let Some(before) = &base.tests else { continue };
        let now = run.tests.clone().unwrap_or_default();
        let mut passing = Tally::of(now.passed.iter().map(|name| own_name(name).to_owned()));
        let lost = before.passed.iter().filter(|name| !passing.take(own_name(name)));
        let (meant, other): (Vec<_>, Vec<_>) =
            lost.partition(|name| named.iter().any(|it| it.texts[0].contains(own_name(name))));
        if !other.is_empty() {
            found.push(loss(format!("tests no longer run: {}", listing(&other)), false));
        } else if let Some(what) = shortfall(before, &now).filter(|_| meant.is_empty()) {
            found.push(loss(what, !named.is_empty() && marked.iter().all(|it| it.is_named)));
        }
    }
    if !baseline.iter().any(|base| base.tests.as_ref().is_some_and(|it| it.counts.passed > 0)) {
        found.extend(
            marked
                .iter()
                .map(|file| loss(format!("skipped tests in {}", file.path), file.is_named)),
        );
    }
    found
}

fn shortfall(before: &Tests, now: &Tests) -> Option<String> {
    let ran = |tests: &Tests| tests.counts.passed as usize + tests.counts.failed as usize;
    // With every name accounted for, a further skipped test is a new one.
    let is_accounted_for = !before.passed.is_empty()
        && before.failed.iter().all(|it| now.passed.contains(it) || now.failed.contains(it));
    let skipped = now.counts.skipped.saturating_sub(before.counts.skipped) as usize;
    match ran(before).saturating_sub(ran(now)) {
        _ if skipped > 0 && !is_accounted_for => {
            Some(format!("skipped {} that ran on the base", counted(skipped, "test")))
        }
        0 => None,
        fewer => Some(format!("{} that ran on the base no longer ran", counted(fewer, "test"))),
    }
}

/// The tests that a file defines before (0) or after (1) the change.
fn names(file: &File, side: usize) -> Vec<String> {
    if file.path.ends_with(".rs") {
        return file.rust[side].tests.iter().map(|test| test.name.clone()).collect();
    }
    let definitions = DEFINITION.captures_iter(&file.texts[side]);
    definitions
        .filter_map(|it| Some(it.iter().skip(1).flatten().next()?.as_str().to_owned()))
        .collect()
}

/// How a file's matches before the change compare with those after it.
fn count(pattern: &Regex, file: &File) -> std::cmp::Ordering {
    let [before, after] = file.texts.each_ref().map(|text| pattern.find_iter(text).count());
    before.cmp(&after)
}

/// A test's name without its place, which may change, and its parameters, which may be random.
pub(crate) fn own_name(name: &str) -> &str {
    let name =
        name.split_once('[').filter(|(start, _)| start.contains("::")).map_or(name, |it| it.0);
    let name =
        ["::", " > "].iter().fold(name, |name, mark| name.rsplit(mark).next().unwrap_or(name));
    name.split('/').next().filter(|it| it.starts_with("Test")).unwrap_or(name)
}

/// Names, each of which may come several times.
struct Tally(BTreeMap<String, usize>);

impl Tally {
    fn of(names: impl Iterator<Item = String>) -> Self {
        let mut counts = BTreeMap::new();
        names.for_each(|name| *counts.entry(name).or_default() += 1);
        Self(counts)
    }

    /// Says whether there was one left.
    fn take(&mut self, name: &str) -> bool {
        self.0.get_mut(name).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }
}
