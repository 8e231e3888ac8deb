//! Attachments, on Gitea.

use agb_model::text::digest;
use agb_model::{Artifacts, ForgeKind};
use async_trait::async_trait;
use serde::Deserialize;
use url::Url;

use super::Gitea;
use crate::dialect::Files;
use crate::{Error, Forge, Repository, ShownIn, Upload};

#[async_trait]
impl Files for Gitea {
    async fn download_image(
        &self,
        forge: &Forge,
        repository: &Repository,
        _shown_in: ShownIn,
        address: &Url,
        max_bytes: usize,
    ) -> Result<Option<Vec<u8>>, Error> {
        let is_uuid =
            |name: &&str| name.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        let uuid =
            address.path().rsplit_once("/attachments/").map(|(_, uuid)| uuid).filter(is_uuid);
        let Some(uuid) = uuid.filter(|_| repository.is_on_its_site(address)) else {
            return Ok(None);
        };
        // Gitea's pages name its `ROOT_URL`, which need not be the address that it is reached at.
        let mut url = forge.connection.api.clone();
        let root = url
            .path()
            .trim_end_matches('/')
            .trim_end_matches(ForgeKind::Gitea.conventions().api_path);
        url.set_path(&format!("{root}/attachments/{uuid}"));
        forge.connection.download(&url, max_bytes).await.map(Some)
    }

    async fn files_of(&self, forge: &Forge, number: u64) -> Result<Vec<String>, Error> {
        let is_image = |asset: &Asset| {
            Artifacts::media_type(&asset.name).is_some_and(|kind| kind.starts_with("image/"))
        };
        let images = assets_of(forge, number).await?.into_iter().filter(is_image);
        Ok(images.map(|asset| asset.browser_download_url).collect())
    }

    async fn attach(
        &self,
        forge: &Forge,
        _repository: &Repository,
        number: u64,
        upload: Upload<'_>,
    ) -> Result<String, Error> {
        let Upload { name, media_type, content } = upload;
        let known = assets_of(forge, number).await?.into_iter().find(|asset| asset.name == name);
        if let Some(asset) = known {
            return Ok(asset.browser_download_url);
        }
        // The name differs for each content, so no content can have this in it.
        let boundary = digest(&[name]);
        let head = format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"attachment\"; filename=\"{name}\"\r\n\
             Content-Type: {media_type}\r\n\r\n"
        );
        let form =
            [head.as_bytes(), &content, format!("\r\n--{boundary}--\r\n").as_bytes()].concat();
        let url = forge.url(&format!("/issues/{number}/assets"));
        let form_type = format!("multipart/form-data; boundary={boundary}");
        Ok(forge.connection.upload::<Asset>(&url, &form_type, form).await?.browser_download_url)
    }

    fn raw_file_path(&self, commit: &str, path: &str) -> String {
        format!("/raw/commit/{commit}/{path}")
    }
}

async fn assets_of(forge: &Forge, number: u64) -> Result<Vec<Asset>, Error> {
    forge.list(&format!("/issues/{number}/assets"), &[]).await
}

#[derive(Deserialize)]
struct Asset {
    name: String,
    browser_download_url: String,
}
