//! The connection to a forge, and the one place that sends it a request.
//!
//! A request is sent once, within a time limit, to a URL under the configured repository. No
//! redirect is followed, so the token goes to no other host, a write cannot turn into a read, and
//! an issue that was transferred is not taken for one of ours.

use std::error::Error as StdError;
use std::iter;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, Method, Request, Response};
use octocrab::Octocrab;
use octocrab::service::middleware::retry::RetryConfig;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::{Error, refusal};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Covers a whole exchange. octocrab's read timeout would not stop a reply that trickles in.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const GITEA_API_PATH: &str = "/api/v1";

/// Which kind of server answers at the API's URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    GitHub,
    Gitea,
}

/// A client for one repository. Clones share their connections.
#[derive(Clone)]
pub struct Forge {
    pub(crate) dialect: Dialect,
    pub(crate) owner: String,
    repo_url: Url,
    octocrab: Octocrab,
    /// Kept to strike it from error messages, since a server may quote it.
    token: Arc<str>,
}

/// A successful answer.
pub(crate) struct Reply<T> {
    pub(crate) headers: HeaderMap,
    pub(crate) body: T,
}

impl Forge {
    /// Checks the settings and sends nothing. `repo` is `owner/name`. `api_url` is like
    /// `https://api.github.com` or `https://ghe.example/api/v3`; Gitea's root will do too.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime, where octocrab cannot start its worker.
    pub fn new(dialect: Dialect, api_url: &str, repo: &str, token: &str) -> Result<Forge, Error> {
        // A token read from a file ends with a newline. octocrab panics on any that is no header.
        let token = token.trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::BadToken);
        }
        let api = parse_api_url(dialect, api_url).ok_or(Error::BadApiUrl)?;
        let (owner, name) =
            split_repo(repo).ok_or_else(|| Error::BadRepo { repo: redact(repo, token) })?;

        let octocrab = Octocrab::builder()
            .base_uri(api.origin().ascii_serialization())
            .map_err(|_| Error::BadApiUrl)?
            .personal_token(token)
            .set_connect_timeout(Some(CONNECT_TIMEOUT))
            // By default a failed POST is sent four times, with no pause.
            .add_retry_config(RetryConfig::None)
            .build()
            .map_err(|error| Error::NoCertificates { cause: root_cause(&error) })?;

        let repo_url = under(&api, &format!("/repos/{owner}/{name}"));
        Ok(Forge { dialect, owner: owner.to_owned(), repo_url, octocrab, token: token.into() })
    }

    /// The URL of `path`, such as `/issues/7`, in the repository.
    pub(crate) fn url(&self, path: &str) -> Url {
        under(&self.repo_url, path)
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        Ok(self.send(Method::GET, &self.url(path), None).await?.body)
    }

    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        url: &Url,
        body: Option<&Value>,
    ) -> Result<Reply<T>, Error> {
        let request = format!("{method} {url}");
        let exchange = tokio::time::timeout(REQUEST_TIMEOUT, self.exchange(method, url, body));
        let answer = match exchange.await {
            Ok(answer) => answer.map_err(|error| root_cause(&error)),
            Err(_) => Err(format!("timed out after {} s", REQUEST_TIMEOUT.as_secs())),
        };
        let response = match answer {
            Ok(response) => response,
            Err(cause) => return Err(Error::Unreachable { request, cause }),
        };

        if !response.status().is_success() {
            let response = response.map(|text| redact(&text, &self.token));
            return Err(refusal::explain(request, &response, SystemTime::now()));
        }
        let (head, text) = response.into_parts();
        let body = serde_json::from_str(&text).map_err(|error| Error::Unreadable {
            request,
            cause: redact(&error.to_string(), &self.token),
        })?;
        Ok(Reply { headers: head.headers, body })
    }

    async fn exchange(
        &self,
        method: Method,
        url: &Url,
        body: Option<&Value>,
    ) -> octocrab::Result<Response<String>> {
        let request = Request::builder().method(method).uri(url.as_str());
        let request = self.octocrab.build_request(request, body)?;
        let (head, body) = self.octocrab.execute(request).await?.into_parts();
        let text = self.octocrab.body_to_string(Response::new(body)).await?;
        Ok(Response::from_parts(head, text))
    }
}

fn parse_api_url(dialect: Dialect, text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    // URLs appear in messages, so they may hold nothing that could be a secret.
    let is_plain = url.username().is_empty()
        && url.password().is_none()
        && url.query().is_none()
        && url.fragment().is_none();
    if !is_plain || !matches!(url.scheme(), "http" | "https") {
        return None;
    }
    let is_site_root =
        dialect == Dialect::Gitea && !url.path().trim_end_matches('/').ends_with(GITEA_API_PATH);
    Some(if is_site_root { under(&url, GITEA_API_PATH) } else { url })
}

fn split_repo(repo: &str) -> Option<(&str, &str)> {
    let is_name = |part: &str| {
        !matches!(part, "" | "." | "..")
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    repo.split_once('/').filter(|(owner, name)| is_name(owner) && is_name(name))
}

fn under(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}{path}", base.path().trim_end_matches('/')));
    url
}

fn redact(text: &str, token: &str) -> String {
    text.replace(token, "[token]")
}

/// The innermost cause, such as "Connection refused". The outer ones only name octocrab's layers.
fn root_cause(error: &(dyn StdError + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
