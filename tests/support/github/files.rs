//! Files that are attached to texts on the fake GitHub.
//!
//! A text names one by an address that only a browser's session opens. The text as HTML has a signed
//! address in its place.

use hyper::body::Bytes;
use hyper::http::request::Parts;
use serde_json::{Value, json};

use super::hub::Hub;

#[derive(Default)]
pub(crate) struct Uploads {
    pub(crate) files: Vec<Vec<u8>>,
    /// GitHub takes no upload from some kinds of token.
    pub(crate) is_refused: bool,
}

impl Hub {
    /// Keeps a file, and returns the address by which a text shows it.
    pub(crate) fn attach(&mut self, content: &[u8]) -> String {
        self.uploads.files.push(content.to_owned());
        format!("{}/user-attachments/assets/file-{}", self.url, self.uploads.files.len())
    }

    /// Adds the HTML of its images to an issue or a comment.
    pub(super) fn add_html(&self, text: &mut Value) {
        let body = text["body"].as_str().unwrap_or_default();
        let images = body.split("/user-attachments/assets/").skip(1).map(|rest| {
            let name = rest.split([')', '"']).next().unwrap();
            format!(r#"<img alt="" src="{}/storage/7-{name}.png?a=1&amp;jwt=1">"#, self.url)
        });
        text["body_html"] = json!(images.collect::<String>());
    }

    /// Returns `None` unless the request is an upload or a download.
    pub(super) fn serve_file(&mut self, head: &Parts, body: &[u8]) -> Option<(u16, Bytes)> {
        if head.uri.path() == "/api/uploads/user-attachments/assets" {
            return Some(match self.uploads.is_refused {
                true => (404, json!({ "message": "Not Found" }).to_string().into()),
                false => (201, json!({ "url": self.attach(body) }).to_string().into()),
            });
        }
        let number = head.uri.path().strip_prefix("/storage/7-file-")?.strip_suffix(".png")?;
        Some(match head.uri.query() {
            Some("a=1&jwt=1") => {
                (200, self.uploads.files[number.parse::<usize>().unwrap() - 1].clone().into())
            }
            _ => (404, Bytes::new()),
        })
    }
}
