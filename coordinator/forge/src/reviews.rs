//! Reviews of a pull request.

use std::collections::BTreeMap;

use agb_model::Review;
use serde::Deserialize;

use crate::people::{User, name_of};
use crate::{Error, Forge};

impl Forge {
    /// Each reviewer's current review, whatever their rights. A review that only comments does not
    /// replace an earlier one.
    pub async fn reviews_of(&self, number: u64) -> Result<Vec<Review>, Error> {
        let mut all = self.dialect().reviews(self, number).await?;
        all.sort_by_key(|review| review.id);
        let mut standing = BTreeMap::new();
        for WireReview { id, user, state, body, commit_id, dismissed } in all {
            let approves = match state.as_str() {
                "APPROVED" => Some(true),
                "CHANGES_REQUESTED" | "REQUEST_CHANGES" => Some(false),
                "DISMISSED" => None,
                _ => continue,
            };
            let by = name_of(user);
            let text = body.unwrap_or_default();
            let commit = commit_id.and_then(|commit| commit.parse().ok());
            let review = |approves| Review { id, by: by.clone(), commit, approves, text };
            let review = approves.filter(|_| !dismissed).map(review);
            standing.insert(by, review);
        }
        Ok(standing.into_values().flatten().collect())
    }

    /// A review's comments on single lines, each as its file and its text.
    pub async fn remarks_of(
        &self,
        number: u64,
        review: u64,
    ) -> Result<Vec<(String, String)>, Error> {
        let path = format!("/pulls/{number}/reviews/{review}/comments");
        let remarks: Vec<Remark> = self.list(&path, &[]).await?;
        Ok(remarks.into_iter().map(|remark| (remark.path, remark.body)).collect())
    }
}

#[derive(Deserialize)]
pub(crate) struct WireReview {
    id: u64,
    user: Option<User>,
    state: String,
    body: Option<String>,
    commit_id: Option<String>,
    /// Gitea sets this, where GitHub has the state `DISMISSED`.
    #[serde(default)]
    dismissed: bool,
}

#[derive(Deserialize)]
struct Remark {
    path: String,
    body: String,
}
