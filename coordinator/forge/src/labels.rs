//! Putting labels on an issue and taking them off, whatever their letter case.

use agb_tracker::is_same_label;
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::{Error, Forge};

#[derive(Deserialize)]
pub(crate) struct Label {
    pub(crate) id: u64,
    pub(crate) name: String,
}

impl Forge {
    /// Adds a label to an issue. If the repository has no label of that name, it is created.
    pub async fn add_label(&self, number: u64, name: &str) -> Result<(), Error> {
        let label = self.dialect().label_to_add(self, name).await?;
        let path = format!("/issues/{number}/labels");
        let body = json!({ "labels": [label] });
        self.write::<IgnoredAny>(Method::POST, &path, &body).await.map(drop)
    }

    /// Removes a label from an issue. `name` must be spelled as the issue has it.
    pub async fn remove_label(&self, number: u64, name: &str) -> Result<(), Error> {
        let path = format!("/issues/{number}/labels");
        for key in self.dialect().labels_to_remove(self, number, name).await? {
            match self.connection.write(Method::DELETE, &self.url_with(&path, &[&key]), None).await
            {
                Ok(IgnoredAny) | Err(Error::NotFound { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Which of `names` the repository has no label for.
    pub async fn missing_labels<'a>(&self, names: &[&'a str]) -> Result<Vec<&'a str>, Error> {
        let labels: Vec<Label> = self.list("/labels", &[]).await?;
        let is_missing = |name: &&str| !labels.iter().any(|label| is_same_label(&label.name, name));
        Ok(names.iter().copied().filter(is_missing).collect())
    }

    /// Creates a label. The colour is six hexadecimal digits.
    pub async fn create_label(&self, [name, color, description]: [&str; 3]) -> Result<(), Error> {
        let new = json!({ "name": name, "color": color, "description": description });
        self.write::<IgnoredAny>(Method::POST, "/labels", &new).await.map(drop)
    }
}
