//! What the forge says of the repository itself.

use serde::Deserialize;

use crate::{Error, Forge};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Repository {
    pub default_branch: String,
    /// Over HTTP or HTTPS, without credentials. Its host need not be the API's.
    pub clone_url: String,
}

impl Forge {
    pub async fn repository(&self) -> Result<Repository, Error> {
        self.get("").await
    }
}
