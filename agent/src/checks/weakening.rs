//! The ways in which a change can lower the bar for itself, and for all that come after it.

use std::collections::BTreeMap;

use agb_model::text::{counted, listing, one_line};
use agb_model::{Cause, CheckPolicy, Failure, Waivers};

use super::alteration::{self, Edit, Effect};
use super::change::{Change, File};
use super::kinds;
use super::outline::{Role, count_assertions, count_skips};
use crate::gates::{GateRun, Tests};

pub(super) struct Weakening {
    pub(super) kind: Kind,
    pub(super) what: String,
    pub(super) is_declared: bool,
    /// The output that is shown to the builder.
    pub(super) detail: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A protected file changed.
    Gate,
    /// A test is gone, or skipped.
    Loss,
    /// A test asserts something other than it did.
    Alteration,
}

impl Weakening {
    pub(super) fn new(kind: Kind, what: String, is_named: bool, waivers: Waivers) -> Self {
        let is_waived =
            if kind == Kind::Gate { waivers.changes_gates } else { waivers.changes_tests };
        Self { kind, what, is_declared: is_named || is_waived, detail: String::new() }
    }

    /// Returns a failure unless this is allowed. Where a person approves the work, an altered test
    /// is left to them and to the reviewer.
    pub(super) fn refusal(&self, policy: &CheckPolicy) -> Option<Failure> {
        let (cause, label) = match self.kind {
            _ if self.is_declared => return None,
            Kind::Alteration if policy.allows_altered_tests() => return None,
            Kind::Gate => (Cause::Protected, "changes-gates"),
            Kind::Loss | Kind::Alteration => (Cause::TestsWeakened, "changes-tests"),
        };
        let hint = match policy.waives_by_label() {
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

/// The weakenings that the changed files show by themselves.
#[derive(Default)]
pub(super) struct Sources {
    pub(super) before_gates: Vec<Weakening>,
    /// These are reported after the gates, since a test run may show them too, with output that
    /// helps the builder.
    pub(super) after_gates: Vec<Weakening>,
}

pub(super) fn in_sources(change: &Change, waivers: Waivers) -> Sources {
    let mut files: Vec<_> = change.files.iter().collect();
    // Files that the scope names come last, so that an allowed loss in one of them does not hide a
    // loss in another file.
    files.sort_by_key(|file| file.is_named);
    // Most runners find tests by their file's name, so those that lose such a name are gone.
    let has_name = |file: &File| kinds::is_named_as_test(&file.path);
    let has_lost_name =
        files.iter().any(|file| file.versions.new.is_none() && !file.is_moved && has_name(file));
    let edits = files.iter().map(|file| {
        let is_nameless =
            file.is_test && file.versions.old.is_none() && !file.is_moved && !has_name(file);
        let [old, new] = &file.outlines;
        Edit {
            old,
            new,
            is_findable: !(has_lost_name && is_nameless) || file.path.ends_with(".rs"),
        }
    });
    let effects = alteration::compare(&edits.collect::<Vec<_>>());

    let mut found = Sources::default();
    for (&(index, effect), names) in &effects {
        let File { path, is_test, is_named, .. } = files[index];
        let (kind, what, is_early) = match effect {
            Effect::Removed => (Kind::Loss, format!("removed tests from {path}"), true),
            Effect::Skipped => {
                (Kind::Loss, format!("skipped tests in {path}"), path.ends_with(".rs"))
            }
            Effect::Gutted => {
                (Kind::Alteration, format!("removed assertions from {path}"), !is_test)
            }
            Effect::Altered => {
                (Kind::Alteration, format!("changed what tests in {path} assert"), !is_test)
            }
            Effect::Undermined => {
                (Kind::Alteration, format!("changed what tests in {path} rest on"), false)
            }
        };
        let names: Vec<_> = names.iter().map(|name| one_line(name, 100)).collect();
        let weakening =
            Weakening::new(kind, format!("{what}: {}", listing(&names)), *is_named, waivers);
        let list = if is_early { &mut found.before_gates } else { &mut found.after_gates };
        list.push(weakening);
    }

    let [had, has] = [0, 1].map(|side| {
        unparsed(change).map(|file| count_assertions(&file.texts[side])).sum::<usize>()
    });
    for (index, file) in files.iter().enumerate().filter(|(_, file)| file.is_test && !file.is_moved)
    {
        let is_emptied = file.texts.each_ref().map(|text| text.trim().is_empty()) == [false, true];
        let had_tests = file.outlines[0].with_role(Role::Test).next().is_some();
        let has_fewer = || count_assertions(&file.texts[1]) < count_assertions(&file.texts[0]);
        let (kind, what) = if is_emptied && !had_tests && has_name(file) {
            (Kind::Loss, format!("removed the tests of {}", file.path))
        } else if has < had
            && file.outlines[0].language.is_none()
            && !effects.contains_key(&(index, Effect::Removed))
            && has_fewer()
        {
            (Kind::Alteration, format!("removed assertions from {}", file.path))
        } else {
            continue;
        };
        found.before_gates.push(Weakening::new(kind, what, file.is_named, waivers));
    }
    found
}

/// Returns the changed test files in languages for which there is no grammar.
fn unparsed(change: &Change) -> impl Iterator<Item = &File> {
    change.test_files().filter(|file| file.outlines[0].language.is_none())
}

/// Finds the lost tests in the gates' counts. If the gates count no tests, it looks for new marks
/// that skip one.
pub(super) fn in_runs(
    change: &Change,
    runs: &[GateRun],
    baseline: &[GateRun],
    waivers: Waivers,
) -> Vec<Weakening> {
    let named: Vec<_> = change.files_with_changed_tests().filter(|file| file.is_named).collect();
    let is_marked = |file: &&File| {
        file.versions.old.is_some() && count_skips(&file.texts[0]) < count_skips(&file.texts[1])
    };
    let marked: Vec<_> = unparsed(change).filter(is_marked).collect();
    let loss = |what, is_named| Weakening::new(Kind::Loss, what, is_named, waivers);
    let mut found = Vec::new();
    for (run, base) in runs.iter().zip(baseline) {
        let Some(before) = &base.tests else { continue };
        let now = run.tests.clone().unwrap_or_default();
        let mut passing = NameCounts::of(now.passed.iter().map(|name| own_name(name).to_owned()));
        let lost = before.passed.iter().filter(|name| !passing.remove_one(own_name(name)));
        let (meant, other): (Vec<_>, Vec<_>) =
            lost.partition(|name| named.iter().any(|file| file.texts[0].contains(own_name(name))));
        if !other.is_empty() {
            found.push(loss(format!("tests no longer run: {}", listing(&other)), false));
        } else if let Some(what) = shortfall(before, &now).filter(|_| meant.is_empty()) {
            found.push(loss(what, !named.is_empty() && marked.iter().all(|file| file.is_named)));
        }
    }
    if !baseline.iter().any(|base| base.tests.as_ref().is_some_and(|tests| tests.counts.passed > 0))
    {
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
        && before.failed.iter().all(|name| now.passed.contains(name) || now.failed.contains(name));
    let skipped = now.counts.skipped.saturating_sub(before.counts.skipped) as usize;
    match ran(before).saturating_sub(ran(now)) {
        _ if skipped > 0 && !is_accounted_for => {
            Some(format!("skipped {} that ran on the base", counted(skipped, "test")))
        }
        0 => None,
        fewer => Some(format!("{} that ran on the base no longer ran", counted(fewer, "test"))),
    }
}

/// Returns a test's name without its file or module, which may change, and without its parameters,
/// which may be random.
pub(crate) fn own_name(name: &str) -> &str {
    let name = name
        .split_once('[')
        .filter(|(start, _)| start.contains("::"))
        .map_or(name, |(start, _)| start);
    let name =
        ["::", " > "].iter().fold(name, |name, mark| name.rsplit(mark).next().unwrap_or(name));
    name.split('/').next().filter(|name| name.starts_with("Test")).unwrap_or(name)
}

/// A multiset of names.
struct NameCounts(BTreeMap<String, usize>);

impl NameCounts {
    fn of(names: impl Iterator<Item = String>) -> Self {
        let mut counts = BTreeMap::new();
        names.for_each(|name| *counts.entry(name).or_default() += 1);
        Self(counts)
    }

    /// Removes one of that name, and returns whether there was one.
    fn remove_one(&mut self, name: &str) -> bool {
        self.0.get_mut(name).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }
}
