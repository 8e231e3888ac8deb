//! Attachments, on GitHub. A text names one by an address that only a browser's session opens. The
//! text as HTML has a signed address for it, which lasts a few minutes and needs no token.

use agb_model::CommentKind;
use agb_tracker::images_in;
use async_trait::async_trait;
use serde::Deserialize;
use url::Url;

use super::GitHub;
use crate::dialect::Files;
use crate::{Error, Forge, Repository, ShownIn, Upload};

const WITH_HTML: &str = "application/vnd.github.full+json";
/// github.com keeps uploads on these hosts.
const UPLOAD_HOSTS: [&str; 2] =
    ["private-user-images.githubusercontent.com", "user-images.githubusercontent.com"];

#[async_trait]
impl Files for GitHub {
    async fn download_image(
        &self,
        forge: &Forge,
        repository: &Repository,
        shown_in: ShownIn,
        address: &Url,
        max_bytes: usize,
    ) -> Result<Option<Vec<u8>>, Error> {
        let is_forges = |url: &Url| {
            let is_upload_host = url.scheme() == "https"
                && url.host_str().is_some_and(|host| UPLOAD_HOSTS.contains(&host));
            repository.is_on_its_site(url)
                || (is_upload_host && forge.connection.api.host_str() == Some("api.github.com"))
        };
        let is_upload = |url: &Url| {
            let path = url.path();
            !repository.is_on_its_site(url)
                || path.contains("/assets/")
                || path.starts_with("/storage/")
        };
        let name = address.path().rsplit('/').next().filter(|name| !name.is_empty());
        let Some(name) = name.filter(|_| is_forges(address) && is_upload(address)) else {
            return Ok(None);
        };
        let path = match shown_in {
            ShownIn::Issue(number) => format!("/issues/{number}"),
            ShownIn::Comment(comment) => match comment.kind {
                CommentKind::Conversation => format!("/issues/comments/{}", comment.id),
                CommentKind::Review => format!("/pulls/{}/reviews/{}", comment.subject, comment.id),
                CommentKind::Line => format!("/pulls/comments/{}", comment.id),
            },
        };
        let page: Page = forge.connection.read_as(&forge.url(&path), WITH_HTML).await?;
        let shown = images_in(&page.body_html.unwrap_or_default());
        let mut signed =
            shown.iter().filter_map(|source| Url::parse(&source.replace("&amp;", "&")).ok());
        match signed.find(|url| is_forges(url) && url.path().contains(name)) {
            Some(url) => forge.connection.download(&url, max_bytes).await.map(Some),
            None => Ok(None),
        }
    }

    async fn files_of(&self, _forge: &Forge, _number: u64) -> Result<Vec<String>, Error> {
        Ok(Vec::new())
    }

    async fn attach(
        &self,
        forge: &Forge,
        repository: &Repository,
        _number: u64,
        upload: Upload<'_>,
    ) -> Result<String, Error> {
        let mut url = uploads_root(&forge.connection.api)?;
        url.path_segments_mut()
            .map_err(|()| Error::BadApiUrl)?
            .pop_if_empty()
            .extend(["user-attachments", "assets"]);
        url.query_pairs_mut()
            .append_pair("name", upload.name)
            .append_pair("content_type", upload.media_type)
            .append_pair("repository_id", &repository.id.to_string());
        let content_type = "application/octet-stream";
        Ok(forge.connection.upload::<Asset>(&url, content_type, upload.content).await?.url)
    }

    fn raw_file_path(&self, commit: &str, path: &str) -> String {
        format!("/blob/{commit}/{path}?raw=true")
    }
}

/// Uploads go to `uploads.HOST` beside `api.HOST`, and to `/api/uploads` beside `/api/v3`.
fn uploads_root(api: &Url) -> Result<Url, Error> {
    let mut url = api.clone();
    match api.host_str().and_then(|host| host.strip_prefix("api.")) {
        Some(site) if api.path() == "/" => {
            url.set_host(Some(&format!("uploads.{site}"))).map_err(|_| Error::BadApiUrl)?
        }
        _ => url.set_path(&api.path().replace("/api/v3", "/api/uploads")),
    }
    Ok(url)
}

#[derive(Deserialize)]
struct Page {
    body_html: Option<String>,
}

#[derive(Deserialize)]
struct Asset {
    url: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uploads_stay_with_the_forge() {
        for (api, root) in [
            ("https://api.github.com", "https://uploads.github.com/"),
            ("https://api.acme.ghe.com", "https://uploads.acme.ghe.com/"),
            ("https://api.acme.example/api/v3", "https://api.acme.example/api/uploads"),
        ] {
            assert_eq!(uploads_root(&api.parse().unwrap()).unwrap().as_str(), root);
        }
    }
}
