//! Checks that the base's version of the tests still passes on the candidate's code.

use std::collections::BTreeSet;

use agb_model::Waivers;
use agb_model::text::listing;

use super::change::File;
use super::narrowing::Narrowing;
use super::outline::Role;
use super::weakening::{Kind, Weakening};
use super::{Change, kinds};
use crate::fault::Result;
use crate::gates::{GateRun, GateRunner};

/// Runs the base's test files on the candidate's code. `runs` are the results of the candidate's
/// own tests. `may_need_scripts` says that a gate could be calling for a file that the change adds.
pub(super) async fn run(
    runner: &mut GateRunner<'_>,
    change: &Change,
    narrowing: &mut Narrowing<'_>,
    runs: &[GateRun],
    waivers: Waivers,
    may_need_scripts: bool,
) -> Result<Option<Weakening>> {
    let mirror = runner.mirror();
    let unnamed = change.test_files().filter(|file| !file.is_named);
    let (edited, added): (Vec<_>, Vec<_>) = unnamed.partition(|file| file.versions.old.is_some());
    let can_interfere = |file: &&File| {
        kinds::is_script(&file.path)
            || file.path.ends_with(".go") && file.outlines[1].with_role(Role::Hook).next().is_some()
    };
    let scripts: Vec<_> = added.iter().copied().filter(can_interfere).collect();
    if edited.is_empty()
        && (scripts.is_empty()
            || !mirror.files(&runner.base).await?.iter().any(|path| change.kinds.is_test(path)))
    {
        return Ok(None);
    }
    let selection = narrowing.concerned(runner).await?.map(|concerned| &concerned.old);
    // The new files cannot affect any of the base's tests then.
    if selection.is_some() && edited.is_empty() {
        return Ok(None);
    }
    runner.assignment.log_note("running the base's tests on the new code");
    // A new script could interfere with the other tests, as Go's `init` could, so it is left out.
    // Other new files may be needed by the code, or may need an edited helper, so the tests are
    // tried both with and without them.
    let mut first_failure = None::<GateRun>;
    let mut tried = BTreeSet::new();
    let none = Vec::new();
    for left_out in [&scripts, &added].into_iter().chain(may_need_scripts.then_some(&none)) {
        let is_named_failure = first_failure.iter().any(|run| run.failed_tests().next().is_some());
        let undone: BTreeSet<_> = edited.iter().chain(left_out).map(|file| &file.path).collect();
        if left_out.is_empty() && is_named_failure || !tried.insert(undone.clone()) {
            continue;
        }
        if undone.is_empty() {
            return Ok(None);
        }
        let kept = change.paths().filter(|path| !undone.contains(path)).cloned().collect();
        let commit = mirror.with_only(&change.commit, kept).await?;
        let Some(run) = runner.confirmed_new_failure(&commit, selection, runs).await? else {
            return Ok(None);
        };
        first_failure.get_or_insert(run);
    }
    let run = first_failure.unwrap_or_default();
    let files = if edited.is_empty() { scripts } else { edited };
    let failed: Vec<_> = run.failed_tests().collect();
    let files: Vec<_> = files.iter().map(|file| &file.path).collect();
    let which = if failed.is_empty() { String::new() } else { format!(" ({})", listing(&failed)) };
    let what = format!("the base's tests{which} pass only with its change to {}", listing(&files));
    let detail = run.failure.map(|failure| failure.evidence).unwrap_or_default();
    Ok(Some(Weakening { detail, ..Weakening::new(Kind::Alteration, what, false, waivers) }))
}
