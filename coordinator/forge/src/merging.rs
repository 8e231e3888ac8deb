//! Merging a pull request within the repository's own rules.

use agb_model::{Branch, Commit};
use serde::de::IgnoredAny;

use crate::{Error, Forge, Repository};

/// What a branch requires of a pull request, as far as agb acts on it. The forge enforces the rest.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rules {
    /// The names of the checks that must pass. On Gitea, a `*` in a name stands for any text.
    pub required_checks: Vec<String>,
    pub has_queue: bool,
}

pub struct NewMerge {
    pub number: u64,
    /// The merge is refused if the pull request has any other head.
    pub head: Commit,
    pub title: String,
    pub message: String,
}

#[derive(Debug, PartialEq)]
pub enum Merged {
    Done,
    Queued,
    /// Its head must be on top of the base first.
    Behind,
    /// The forge is still working out whether it can be merged.
    NotYet,
    Refused(String),
}

impl Forge {
    pub async fn rules_of(&self, branch: &Branch) -> Result<Rules, Error> {
        self.dialect().rules(self, branch).await
    }

    /// Merges a pull request. After an error it may have merged all the same, so look before trying
    /// again.
    pub async fn merge(
        &self,
        repository: &Repository,
        rules: &Rules,
        merge: &NewMerge,
    ) -> Result<Merged, Error> {
        self.dialect().merge(self, repository.merge_method(), rules, merge).await
    }
}

/// Interprets the answer to a merge request.
pub(crate) fn merge_outcome(answer: Result<IgnoredAny, Error>) -> Result<Merged, Error> {
    match answer {
        Ok(IgnoredAny) => Ok(Merged::Done),
        Err(Error::Rejected { answer, .. } | Error::Forbidden { answer, .. }) => {
            Ok(refusal_in(&answer))
        }
        Err(error) => Err(error),
    }
}

/// Both forges tell their reasons for not merging apart only in prose.
pub(crate) fn refusal_in(answer: &str) -> Merged {
    match answer.to_lowercase() {
        words if words.contains("behind") => Merged::Behind,
        words if words.contains("try again later") || words.contains("was modified") => {
            Merged::NotYet
        }
        _ => Merged::Refused(format!("the forge answered {answer}")),
    }
}
