//! Requests that carry a file, in place of JSON. Like any other, they follow no redirect.

use std::time::SystemTime;

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{Request, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use url::Url;

use crate::connection::{REQUEST_TIMEOUT, bearer, root_cause};
use crate::{Connection, Error, refusal};

const MAX_JSON_BYTES: usize = 4 << 20;

impl Connection {
    /// Downloads a file. The token goes along only if the file is on the API's own server.
    pub(crate) async fn download(&self, url: &Url, max_bytes: usize) -> Result<Vec<u8>, Error> {
        let has_token = url.origin() == self.api.origin();
        self.transfer(Request::get(url.as_str()), has_token, Vec::new(), max_bytes).await
    }

    /// Reads from the API in another media type than the usual one, and so past the cache.
    pub(crate) async fn read_as<T: DeserializeOwned>(
        &self,
        url: &Url,
        media_type: &str,
    ) -> Result<T, Error> {
        let head = Request::get(url.as_str()).header(ACCEPT, media_type);
        parse(url, &self.transfer(head, true, Vec::new(), MAX_JSON_BYTES).await?)
    }

    /// Posts a file, as one of the writes that the forge may limit.
    pub(crate) async fn upload<T: DeserializeOwned>(
        &self,
        url: &Url,
        media_type: &str,
        content: Vec<u8>,
    ) -> Result<T, Error> {
        let head = Request::post(url.as_str()).header(CONTENT_TYPE, media_type);
        let send = self.transfer(head, true, content, MAX_JSON_BYTES);
        parse(url, &self.in_turn(&format!("POST {url}"), send).await?)
    }

    async fn transfer(
        &self,
        mut head: http::request::Builder,
        has_token: bool,
        content: Vec<u8>,
        max_bytes: usize,
    ) -> Result<Vec<u8>, Error> {
        // A signed address has its signature in the query, which no message may show.
        let path = head.uri_ref().map(|uri| uri.path()).unwrap_or_default();
        let request = format!("the transfer of {path}");
        let unreachable = |cause| Error::Unreachable { request: request.clone(), cause };
        let token = self.token().await?;
        if has_token {
            head = head.header(AUTHORIZATION, bearer(&token)?);
        }
        let exchange = async {
            let sent = head.body(content).map_err(|error| unreachable(error.to_string()))?;
            let answer = self.octocrab.execute(sent).await;
            let (head, body) =
                answer.map_err(|error| unreachable(root_cause(&error)))?.into_parts();
            match Limited::new(body, max_bytes).collect().await {
                Ok(body) => Ok((head, Vec::from(body.to_bytes()))),
                Err(error) if error.is::<LengthLimitError>() => Err(Error::TooLarge { max_bytes }),
                Err(error) => Err(unreachable(root_cause(&*error))),
            }
        };
        let answer = tokio::time::timeout(REQUEST_TIMEOUT, exchange).await;
        let (head, body) = answer.map_err(|_| unreachable("timed out".to_owned()))??;
        if head.status.is_success() {
            return Ok(body);
        }
        let text = String::from_utf8_lossy(&body).replace(&token, "[token]");
        Err(refusal::explain(request, &Response::from_parts(head, text), SystemTime::now()))
    }
}

fn parse<T: DeserializeOwned>(url: &Url, json: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(json)
        .map_err(|error| Error::Unreadable { request: url.to_string(), cause: error.to_string() })
}
