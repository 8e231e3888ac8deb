//! Files on a forge that are in no commit: the images that people put in their texts, and the pictures
//! that go with a pull request.

use agb_model::CommentId;
use url::Url;

use crate::{Error, Forge, Repository};

/// The text that shows an image.
#[derive(Debug, Clone, Copy)]
pub enum ShownIn {
    Issue(u64),
    Comment(CommentId),
}

/// A file to attach.
pub struct Upload<'a> {
    /// It has only letters, digits, dots and hyphens, and differs for each content.
    pub name: &'a str,
    pub media_type: &'a str,
    pub content: Vec<u8>,
}

impl Forge {
    /// Downloads the file that a text shows by `address`. It is `None` unless the file was uploaded to
    /// this forge, since no other host is ever asked.
    pub async fn download_image(
        &self,
        repository: &Repository,
        shown_in: ShownIn,
        address: &str,
        max_bytes: usize,
    ) -> Result<Option<Vec<u8>>, Error> {
        let address = Url::parse(&repository.html_url).and_then(|page| page.join(address));
        let Ok(address) = address else { return Ok(None) };
        self.dialect().download_image(self, repository, shown_in, &address, max_bytes).await
    }

    /// The addresses of the files that are attached to an issue, whether or not its text shows them.
    pub async fn files_of(&self, number: u64) -> Result<Vec<String>, Error> {
        self.dialect().files_of(self, number).await
    }

    /// Attaches a file to a pull request, and returns its address. It is `None` if the forge takes no
    /// such file from this login.
    pub async fn attach(
        &self,
        repository: &Repository,
        number: u64,
        upload: Upload<'_>,
    ) -> Result<Option<String>, Error> {
        match self.dialect().attach(self, repository, number, upload).await {
            Err(error) if !error.is_transient() => Ok(None),
            attached => attached.map(Some),
        }
    }

    /// The address at which a browser gets a file of a commit.
    pub fn address_of_file(&self, repository: &Repository, commit: &str, path: &str) -> String {
        format!("{}{}", repository.html_url, self.dialect().raw_file_path(commit, path))
    }
}
