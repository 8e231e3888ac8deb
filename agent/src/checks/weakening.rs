//! The ways in which a change can lower the bar for itself, and for all that come after it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use agb_git::Mirror;
use agb_model::text::{counted, digest, listing, one_line};
use agb_model::{CheckPolicy, ConsentItem, ConsentTopic, Waivers};

use super::alteration::{self, Alterations, Edit, Effect, Succession};
use super::change::{Change, File};
use super::kinds;
use super::outline::{Role, count_assertions, count_skips};
use crate::gates::{GateRun, Tests};

pub(super) struct Weakening {
    pub(super) kind: Kind,
    pub(super) what: String,
    pub(super) is_declared: bool,
    /// What else a consent to it is bound to, such as the hash of a protected file.
    pub(super) version: String,
    /// The output that is shown to the builder.
    pub(super) detail: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A protected file changed.
    Gate,
    /// A test is gone, or skipped.
    Loss,
    /// A test asserts something other than it did, or is reorganised.
    Alteration,
}

impl Weakening {
    pub(super) fn new(kind: Kind, what: String, is_named: bool, waivers: Waivers) -> Self {
        let is_waived =
            if kind == Kind::Gate { waivers.changes_gates } else { waivers.changes_tests };
        let is_declared = is_named || is_waived;
        Self { kind, what, is_declared, version: String::new(), detail: String::new() }
    }

    /// Returns what a person must allow, unless this is allowed already. Where a person approves the
    /// work, an altered test is left to them and to the reviewer.
    pub(super) fn consent_item(&self, policy: &CheckPolicy) -> Option<ConsentItem> {
        let topic = match self.kind {
            _ if self.is_declared => return None,
            Kind::Alteration if policy.allows_altered_tests() => return None,
            Kind::Gate => ConsentTopic::Gates,
            Kind::Loss | Kind::Alteration => ConsentTopic::Tests,
        };
        let key = digest(&[&self.what, &self.version]);
        Some(ConsentItem { topic, what: one_line(&self.what, 400), key })
    }
}

/// What the changed files show by themselves.
#[derive(Default)]
pub(super) struct Sources {
    pub(super) weakenings: Vec<Weakening>,
    /// The tests that are gone or skipped, by name. A run need not report them again.
    lost: BTreeSet<String>,
    successions: Vec<Succession>,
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
    let Alterations { effects, successions } = alteration::compare(&edits.collect::<Vec<_>>());

    let mut found = Sources { successions, ..Sources::default() };
    for (&(index, effect), names) in &effects {
        let File { path, is_named, versions, .. } = files[index];
        let (kind, what) = match effect {
            Effect::Removed => (Kind::Loss, format!("removed tests from {path}")),
            Effect::Skipped => (Kind::Loss, format!("skipped tests in {path}")),
            Effect::Reorganised => (Kind::Alteration, format!("renamed or merged tests of {path}")),
            Effect::Gutted => (Kind::Alteration, format!("removed assertions from {path}")),
            Effect::Altered => (Kind::Alteration, format!("changed what tests in {path} assert")),
            Effect::Undermined => {
                (Kind::Alteration, format!("changed what tests in {path} rest on"))
            }
        };
        let with_heir = |name: &String| {
            let succession = found.successions.iter().find(|test| test.old == *name);
            match succession.filter(|_| effect == Effect::Reorganised) {
                Some(test) => format!("{} (now {})", one_line(name, 100), one_line(&test.new, 100)),
                None => one_line(name, 100),
            }
        };
        let shown: Vec<_> = names.iter().map(with_heir).collect();
        let what = format!("{what}: {}", listing(&shown));
        let version = match versions.new.filter(|_| kind == Kind::Alteration) {
            Some(altered) => altered.hash(),
            None => names.iter().map(String::as_str).collect(),
        };
        let weakening = Weakening { version, ..Weakening::new(kind, what, *is_named, waivers) };
        if kind == Kind::Loss && !weakening.is_declared {
            found.lost.extend(names.iter().cloned());
        }
        found.weakenings.push(weakening);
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
            match heir_of(file, change) {
                Some(heir) => {
                    (Kind::Alteration, format!("moved the tests of {} to {heir}", file.path))
                }
                None => (Kind::Loss, format!("removed the tests of {}", file.path)),
            }
        } else if has < had
            && file.outlines[0].language.is_none()
            && !effects.contains_key(&(index, Effect::Removed))
            && has_fewer()
        {
            (Kind::Alteration, format!("removed assertions from {}", file.path))
        } else {
            continue;
        };
        found.weakenings.push(Weakening::new(kind, what, file.is_named, waivers));
    }
    found
}

/// Finds the changes to pytest's table in a `pyproject.toml`. The file has too many other uses to be
/// protected.
pub(super) async fn in_settings(
    mirror: &Mirror,
    change: &Change,
    waivers: Waivers,
) -> anyhow::Result<Vec<Weakening>> {
    let mut found = Vec::new();
    for file in
        change.files.iter().filter(|file| file.path.rsplit('/').next() == Some("pyproject.toml"))
    {
        let [old, new] = mirror
            .texts(&file.versions)
            .await?
            .map(|text| text.parse::<toml::Table>().ok()?.get("tool")?.get("pytest").cloned());
        if old != new {
            let what = format!("changed pytest's settings in {}", file.path);
            found.push(Weakening::new(Kind::Alteration, what, file.is_named, waivers));
        }
    }
    Ok(found)
}

/// Returns the test file that has gained every line of `file`, for a file whose tests cannot be told
/// apart.
fn heir_of<'a>(file: &File, change: &'a Change) -> Option<&'a str> {
    fn lines(text: &str) -> HashSet<&str> {
        let lines = text.lines().map(str::trim);
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect()
    }
    let moved = lines(&file.texts[0]);
    let mut heirs = change.test_files().filter(|heir| kinds::is_named_as_test(&heir.path));
    heirs.find(|heir| moved.is_subset(&lines(&heir.texts[1]))).map(|heir| heir.path.as_str())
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
    sources: &Sources,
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
        let mut lost: Vec<_> = lost.collect();
        let folded = sources.remove_reorganised(&mut lost, !passing.is_empty());
        let (meant, other): (Vec<_>, Vec<_>) = lost.into_iter().partition(|name| {
            named.iter().any(|file| file.texts[0].contains(own_name(name)))
                || sources.lost.iter().any(|known| is_run_of(name, known))
        });
        if !other.is_empty() {
            found.push(loss(format!("tests no longer run: {}", listing(&other)), false));
        } else if let Some(what) = shortfall(before, &now, folded).filter(|_| meant.is_empty()) {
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

impl Sources {
    /// Takes the reorganised tests out of the `lost` names of a run, and returns how many fewer tests
    /// may run for their sake. A test that is renamed must show in the run as a new name.
    fn remove_reorganised(&self, lost: &mut Vec<&String>, has_new_names: bool) -> usize {
        let before = lost.len();
        lost.retain(|name| {
            let mut successions = self.successions.iter();
            !successions.any(|test| is_run_of(name, &test.old) && (test.is_merged || has_new_names))
        });
        let new = self.successions.iter().filter(|test| !test.is_merged).map(|test| &test.new);
        let new: BTreeSet<_> = new.collect();
        (before - lost.len()).max(self.successions.len()).saturating_sub(new.len())
    }
}

/// Returns whether a runner's `name` is that of the test which the source calls `title`.
fn is_run_of(name: &str, title: &str) -> bool {
    let start = name.strip_suffix(title);
    own_name(name) == title || start.is_some_and(|start| start.ends_with([' ', '.', '#']))
}

/// Describes the tests that the counts show to be lost. `folded` may go by being merged.
fn shortfall(before: &Tests, now: &Tests, folded: usize) -> Option<String> {
    // Without `-v`, Go counts only the tests that fail, so one that is mended seems to vanish.
    let counts_passes = before.counts.passed > 0 || now.counts.passed > 0;
    let ran = |tests: &Tests| {
        tests.counts.passed as usize + if counts_passes { tests.counts.failed as usize } else { 0 }
    };
    // With every name accounted for, a further skipped test is a new one.
    let is_accounted_for = !before.passed.is_empty()
        && before.failed.iter().all(|name| now.passed.contains(name) || now.failed.contains(name));
    let skipped = now.counts.skipped.saturating_sub(before.counts.skipped) as usize;
    match ran(before).saturating_sub(ran(now) + folded) {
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

    fn is_empty(&self) -> bool {
        self.0.values().all(|count| *count == 0)
    }

    /// Removes one of that name, and returns whether there was one.
    fn remove_one(&mut self, name: &str) -> bool {
        self.0.get_mut(name).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }
}
