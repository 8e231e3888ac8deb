//! Who may triage a repository.

use serde::Deserialize;

use crate::{Error, Forge};

/// Both forges give this name, or null, for an account that has been deleted.
const NOBODY: &str = "ghost";

#[derive(Deserialize)]
pub(crate) struct User {
    #[serde(default)]
    pub(crate) login: String,
}

pub(crate) fn name_of(user: Option<User>) -> String {
    user.map_or_else(|| NOBODY.to_owned(), |user| user.login)
}

#[derive(Deserialize)]
struct Rights {
    /// On GitHub, this is `read` for somebody who may triage.
    permission: String,
    role_name: Option<String>,
    user: Option<Holder>,
}

#[derive(Deserialize)]
struct Holder {
    permissions: Option<Permissions>,
}

#[derive(Deserialize)]
struct Permissions {
    /// This is also set for a custom role that builds on triage.
    #[serde(default)]
    triage: bool,
}

impl Forge {
    /// Whether `login` has triage rights or more. An App has none, since anybody may trigger it.
    pub async fn is_maintainer(&self, login: &str) -> Result<bool, Error> {
        if login.is_empty() || login.ends_with("[bot]") || login.eq_ignore_ascii_case(NOBODY) {
            return Ok(false);
        }
        let url = self.url_with("/collaborators", &[login, "permission"]);
        match self.connection.read(&url).await.map(|reply| reply.body) {
            Ok(Rights { permission, role_name, user }) => Ok(["write", "admin", "owner"]
                .contains(&permission.as_str())
                || role_name.is_some_and(|role| role == "triage")
                || user
                    .and_then(|user| user.permissions)
                    .is_some_and(|permissions| permissions.triage)),
            Err(Error::NotFound { .. }) => Ok(false),
            Err(refusal @ Error::Forbidden { .. }) => {
                self.dialect().is_maintainer_fallback(self, login, refusal).await
            }
            Err(error) => Err(error),
        }
    }
}
