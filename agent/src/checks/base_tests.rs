//! Checks that the base's version of the tests still passes on the candidate's code.

use std::collections::BTreeSet;

use agb_model::Waivers;
use agb_model::text::listing;

use super::change::File;
use super::outline::Role;
use super::weakening::{Kind, Weakening};
use super::{Change, kinds};
use crate::fault::Result;
use crate::gates::{Bench, Company, GateRun};

/// Runs the base's test files on the candidate's code. `runs` are the results of the candidate's
/// own tests. `may_need_scripts` says that a gate could be calling for a file that the change adds.
pub(super) async fn run(
    bench: &mut Bench<'_>,
    change: &Change,
    runs: &[GateRun],
    waivers: Waivers,
    may_need_scripts: bool,
) -> Result<Option<Weakening>> {
    let (mirror, unnamed) = (bench.mirror(), change.test_files().filter(|file| !file.is_named));
    let (edited, added): (Vec<_>, Vec<_>) = unnamed.partition(|file| file.versions.old.is_some());
    let can_meddle = |file: &&File| {
        kinds::is_script(&file.path)
            || file.path.ends_with(".go") && file.outlines[1].with_role(Role::Hook).next().is_some()
    };
    let scripts: Vec<_> = added.iter().copied().filter(can_meddle).collect();
    if edited.is_empty()
        && (scripts.is_empty()
            || !mirror.files(&bench.base).await?.iter().any(|it| change.kinds.is_test(it)))
    {
        return Ok(None);
    }
    bench.assignment.say("running the base's tests on the new code");
    // A new script could interfere with the other tests, as Go's `init` could, so it is left out.
    // Other new files may be needed by the code, or may need an edited helper, so the tests are
    // tried both with and without them.
    let (mut first_failure, mut tried, none) = (None::<GateRun>, BTreeSet::new(), Vec::new());
    for left_out in [&scripts, &added].into_iter().chain(may_need_scripts.then_some(&none)) {
        let is_named_failure = first_failure.iter().any(|it| it.failed_tests().next().is_some());
        let undone: BTreeSet<_> = edited.iter().chain(left_out).map(|file| &file.path).collect();
        if left_out.is_empty() && is_named_failure || !tried.insert(undone.clone()) {
            continue;
        }
        let kept = change.paths().filter(|path| !undone.contains(path)).cloned().collect();
        let commit = mirror.with_only(&change.commit, kept).await?;
        // A failure gets a second run, alone, in case it was a flake or a clash with other gates.
        if undone.is_empty() || bench.new_failure(&commit, Company::Any, runs).await?.is_none() {
            return Ok(None);
        }
        let Some((_, run)) = bench.new_failure(&commit, Company::Alone, runs).await? else {
            return Ok(None);
        };
        first_failure.get_or_insert(run);
    }
    let (run, files) =
        (first_failure.unwrap_or_default(), if edited.is_empty() { scripts } else { edited });
    let (failed, files): (Vec<_>, Vec<_>) =
        (run.failed_tests().collect(), files.iter().map(|it| &it.path).collect());
    let which = if failed.is_empty() { String::new() } else { format!(" ({})", listing(&failed)) };
    let what = format!("the base's tests{which} pass only with its change to {}", listing(&files));
    let detail = run.failure.map(|failure| failure.evidence).unwrap_or_default();
    Ok(Some(Weakening { detail, ..Weakening::new(Kind::Alteration, what, false, waivers) }))
}
