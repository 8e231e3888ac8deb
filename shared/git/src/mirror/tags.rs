//! The repository's tags, as a mirror last saw them.

use std::collections::BTreeMap;

use agb_model::Commit;
use agb_model::text::digest;
use anyhow::Result;

use super::Mirror;

const PREFIX: &str = "refs/tags/";

/// Each tag's name, with the hash of its object. For an annotated tag, that object is not a commit.
pub type Tags = BTreeMap<String, Commit>;

impl Mirror {
    pub async fn tags(&self) -> Result<Tags> {
        self.with_repo(|repo| {
            let named = |tag: git2::Reference| {
                let name = str::from_utf8(tag.name_bytes()).ok()?.strip_prefix(PREFIX)?;
                Some((name.to_owned(), tag.target()?.to_string().parse().ok()?))
            };
            Ok(repo.references_glob(&format!("{PREFIX}*"))?.flatten().filter_map(named).collect())
        })
        .await
    }

    /// Makes `tags` the only ones. The mirror must have their objects.
    pub async fn set_tags(&self, tags: &Tags) -> Result<()> {
        let old = self.tags().await?;
        let gone = old.keys().filter(|name| !tags.contains_key(*name));
        let deletions: String = gone.map(|name| format!("delete {PREFIX}{name}\0\0")).collect();
        let new = tags.iter().filter(|(name, object)| old.get(*name) != Some(object));
        let updates = new.map(|(name, object)| format!("update {PREFIX}{name}\0{object}\0\0"));
        let _lock = self.0.naming.write().await;
        // Deletions go first, so that `a/b` can take the place of `a`.
        for commands in [deletions, updates.collect()] {
            if !commands.is_empty() {
                self.git("update-ref").args(["-z", "--stdin"]).input(commands).run().await?;
            }
        }
        // Every checkout reads them all, which is quick from one file.
        self.git("pack-refs").run().await
    }
}

/// A digest that is equal for equal sets of tags.
pub fn digest_of_tags(tags: &Tags) -> String {
    let words = tags.iter().flat_map(|(name, object)| [name.as_str(), object.as_str()]);
    digest(&words.collect::<Vec<_>>())
}

/// Reads the tags from lines that each have a hash, a space and a ref's name.
pub(crate) fn parse_tags(list: &str) -> Tags {
    let tag = |line: &str| {
        let (object, name) = line.split_once(' ')?;
        let name = name.strip_prefix(PREFIX).filter(|name| !name.contains('\u{fffd}'))?;
        Some((name.to_owned(), object.parse().ok()?))
    };
    list.lines().filter_map(tag).collect()
}
