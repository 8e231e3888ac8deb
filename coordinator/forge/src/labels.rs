//! Putting labels on an issue and taking them off, whatever their letter case.

use agb_tracker::is_same_label;
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::{Error, Forge};

const GREY: &str = "#ededed";

#[derive(Deserialize)]
struct Label {
    id: u64,
    name: String,
}

impl Forge {
    /// Makes the label first, if the repository has none of that name.
    pub async fn add_label(&self, number: u64, name: &str) -> Result<(), Error> {
        // GitHub makes it by itself. Gitea would answer that all is well, and add nothing.
        let label = if self.is_gitea() { json!(self.label_id(name).await?) } else { json!(name) };
        let (path, body) = (format!("/issues/{number}/labels"), json!({ "labels": [label] }));
        self.write::<IgnoredAny>(Method::POST, &path, &body).await.map(drop)
    }

    /// `name` is as the issue has it.
    pub async fn remove_label(&self, number: u64, name: &str) -> Result<(), Error> {
        let path = format!("/issues/{number}/labels");
        let mut keys = vec![name.to_owned()];
        if self.is_gitea() {
            let worn = self.list::<Label>(&path, &[]).await?.into_iter();
            keys = worn.filter(|it| it.name == name).map(|it| it.id.to_string()).collect();
        }
        for key in keys {
            match self.connection.write(Method::DELETE, &self.url_with(&path, &[&key]), None).await
            {
                Ok(IgnoredAny) | Err(Error::NotFound { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Those of `names` that the repository has no label for.
    pub async fn missing_labels<'a>(&self, names: &[&'a str]) -> Result<Vec<&'a str>, Error> {
        let labels: Vec<Label> = self.list("/labels", &[]).await?;
        let is_missing = |name: &&str| !labels.iter().any(|label| is_same_label(&label.name, name));
        Ok(names.iter().copied().filter(is_missing).collect())
    }

    /// The colour is six hexadecimal digits.
    pub async fn create_label(&self, [name, color, description]: [&str; 3]) -> Result<(), Error> {
        let new = json!({ "name": name, "color": color, "description": description });
        self.write::<IgnoredAny>(Method::POST, "/labels", &new).await.map(drop)
    }

    async fn label_id(&self, name: &str) -> Result<u64, Error> {
        let labels: Vec<Label> = self.list("/labels", &[]).await?;
        if let Some(label) = labels.into_iter().find(|label| is_same_label(&label.name, name)) {
            return Ok(label.id);
        }
        let new = json!({ "name": name, "color": GREY });
        Ok(self.write::<Label>(Method::POST, "/labels", &new).await?.id)
    }
}
