//! Finds out what a token may write. Neither forge says, so each write is requested in a form that
//! cannot be carried out. A forge checks the permission first, and only then the request.

use http::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::{Error, Forge};

impl Forge {
    pub async fn try_writing_issues(&self) -> Result<(), Error> {
        self.try_write("/labels", json!({ "name": "", "color": "no colour" })).await
    }

    pub async fn try_opening_pulls(&self, base: &str) -> Result<(), Error> {
        self.try_write("/pulls", json!({ "title": "", "head": base, "base": base })).await
    }

    async fn try_write(&self, path: &str, body: Value) -> Result<(), Error> {
        match self.write(Method::POST, path, &body).await {
            Ok(IgnoredAny) | Err(Error::Rejected { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
