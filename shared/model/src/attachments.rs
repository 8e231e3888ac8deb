//! What goes with a ticket besides its text, and the pictures that come back with its change.

use serde::{Deserialize, Serialize};

use crate::{Commit, GivenLesson, Remark};

/// What the coordinator has gathered for one attempt.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Attachments {
    pub issues: Vec<QuotedIssue>,
    pub images: Vec<Image>,
    /// One line for each issue or image that was not fetched, with the reason.
    pub left_out: Vec<String>,
    /// All of the project's lessons, the weightiest first.
    pub lessons: Vec<GivenLesson>,
}

/// An issue that a ticket refers to.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct QuotedIssue {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub comments: Vec<Remark>,
}

/// An image in an issue or in a comment.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Image {
    /// The address by which the text shows it.
    pub address: String,
    /// The name for its file.
    pub name: String,
    #[serde(skip)]
    pub content: Vec<u8>,
}

/// The pictures and recordings that a change's jobs have left in `$AGB_ARTIFACTS`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Artifacts {
    /// A commit that has the files and nothing else. It is `None` if none was kept.
    pub commit: Option<Commit>,
    /// The path of each file, which is in the folder `before`, `after`, `gates` or `builder`.
    pub files: Vec<String>,
    /// One line for each file that was not kept, with the reason.
    pub left_out: Vec<String>,
}

/// The kinds of file that are kept, by their endings. None of them can hold a script.
const MEDIA_TYPES: [(&str, &str); 7] = [
    ("gif", "image/gif"),
    ("jpeg", "image/jpeg"),
    ("jpg", "image/jpeg"),
    ("mp4", "video/mp4"),
    ("png", "image/png"),
    ("webm", "video/webm"),
    ("webp", "image/webp"),
];

impl Artifacts {
    pub const MAX_FILES: usize = 12;
    /// The most that all the files together may have.
    pub const MAX_BYTES: usize = 10 << 20;
    /// The folders with what the `screenshot` command makes of the base and of the change.
    pub const BEFORE: &str = "before";
    pub const AFTER: &str = "after";

    /// The media type of the file at `path`, if it is of a kind that is kept.
    pub fn media_type(path: &str) -> Option<&'static str> {
        let (_, ending) = path.rsplit_once('.')?;
        let known = MEDIA_TYPES.iter().find(|(known, _)| known.eq_ignore_ascii_case(ending));
        known.map(|(_, media_type)| *media_type)
    }
}

/// Turns `text` into the name of a file, which is safe in a path, an address and Markdown.
pub fn plain_file_name(text: &str) -> String {
    const MAX_BYTES: usize = 100;
    let name = text.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    name[name.len().saturating_sub(MAX_BYTES)..].trim_start_matches(['.', '-']).to_owned()
}
