//! Setting a repository up for a model that only answers a question about it, in the same way as
//! for a run.

use agb_git::{Checkout, Mirror, Snapshot};
use agb_model::settings::{ProjectEntry, Settings};
use agb_model::{CheckoutSetup, Commit, Source};
use anyhow::Result;

use super::{lookup, set_up, test_command};

/// Returns the set-up for a checkout. If that is a clone of a project, its settings are used.
pub(crate) async fn of_checkout(
    settings: &Settings,
    checkout: &Checkout,
    mirror: &Mirror,
    tip: &Commit,
) -> Result<CheckoutSetup> {
    let origin = checkout.origin_url().await?.filter(|url| lookup::Origin::of(url).is_some());
    let found = origin.and_then(|url| lookup::find(settings, None, Some(&url)).ok());
    let entry = found.map(|(_, entry)| entry).unwrap_or_default();
    Ok(of_project(settings, &entry, mirror, tip).await)
}

/// Returns the set-up for a project. What cannot be inferred is left out, since the model can still
/// read the code.
pub(crate) async fn of_project(
    settings: &Settings,
    entry: &ProjectEntry,
    mirror: &Mirror,
    tip: &Commit,
) -> CheckoutSetup {
    let pipeline = entry.pipeline(&settings.pipeline);
    let mut gates = pipeline.gates(&entry.gate);
    if gates.0.is_empty() {
        let found = test_command::find(&Snapshot::of(mirror, tip)).await.ok().flatten();
        // Set-up takes its time limit from the gates, so there has to be one.
        gates = pipeline.test_gate(found.as_ref().map_or("true", |(command, _)| command));
    }
    let check_policy = entry.check_policy(&settings.pipeline, &Source::Scan);
    let inferred =
        set_up::steps(&gates, &check_policy, entry.set_up().as_deref(), mirror, tip).await;
    let (set_up, _notices) = inferred.unwrap_or_default();
    CheckoutSetup { set_up, gates, check_policy }
}
