//! Looking through a base's new commits for the reverts of agb's merges.

use std::collections::{BTreeMap, BTreeSet};

use agb_git::Mirror;
use agb_model::Commit;
use anyhow::Result;

/// What has been searched so far, kept from one scan to the next.
#[derive(Default)]
pub(crate) struct RevertSearch {
    tip: Option<Commit>,
    /// The merges for which the history of `tip` has been searched.
    searched: BTreeSet<Commit>,
    found: BTreeMap<Commit, Commit>,
}

impl RevertSearch {
    /// Returns those of `merges` that have been reverted by `tip`, each with its revert. They come
    /// oldest first, with the numbers of their pull requests.
    pub(crate) async fn update(
        &mut self,
        merges: Vec<(Commit, u64)>,
        tip: &Commit,
        mirror: &Mirror,
    ) -> Result<BTreeMap<Commit, Commit>> {
        let mut known = Vec::new();
        let mut new = Vec::new();
        for merge in merges {
            if self.searched.contains(&merge.0) {
                known.push(merge);
            } else if mirror.has(&merge.0).await? {
                new.push(merge);
            }
        }
        let watched: BTreeSet<_> =
            known.iter().chain(&new).map(|(commit, _)| commit.clone()).collect();
        if let Some(earlier) = self.tip.as_ref().filter(|earlier| *earlier != tip)
            && mirror.has(earlier).await?
        {
            self.found.extend(mirror.reverts_of(known, tip, earlier).await?);
        }
        // A scan learns of several merges at once, and not in the order in which they were made.
        if let Some((mut oldest, _)) = new.first().cloned() {
            for (commit, _) in &new[1..] {
                oldest = mirror.fork_point(&oldest, commit).await.unwrap_or(oldest);
            }
            self.found.extend(mirror.reverts_of(new, tip, &oldest).await?);
        }
        self.found.retain(|merged, _| watched.contains(merged));
        self.searched = watched;
        self.tip = Some(tip.clone());
        Ok(self.found.clone())
    }
}
