//! Reaching a host for a job: directly, or through the proxy that the owner's variables name.

use std::ffi::OsStr;
use std::time::Duration;

use agb_model::Host;
use agb_process::Job;
use anyhow::{Context, Result, bail};
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HOST, PROXY_AUTHORIZATION};
use hyper::{Request, Response, Uri};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tower::ServiceExt;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(super) struct Upstream {
    proxies: Matcher,
    has_proxy: bool,
}

impl Upstream {
    /// Reads the owner's proxies from the variables that `job` has inherited.
    pub(super) fn of(job: &Job) -> Self {
        let value = |name: &str| {
            let names = [name.to_lowercase(), name.to_owned()];
            let values = names.iter().filter_map(|name| job.env.get(OsStr::new(name))?.to_str());
            values.map(str::trim).find(|value| !value.is_empty()).unwrap_or_default().to_owned()
        };
        let [all, http, https] = super::PROXY_VARS.map(value);
        let has_proxy = [&all, &http, &https].iter().any(|proxy| !proxy.is_empty());
        let proxies = Matcher::builder().all(all).http(http).https(https).no(value("NO_PROXY"));
        Self { proxies: proxies.build(), has_proxy }
    }

    pub(super) fn has_proxy(&self) -> bool {
        self.has_proxy
    }

    /// Opens a tunnel. Some clients ask for one for plain HTTP too.
    pub(super) async fn connect(&self, host: &Host) -> Result<Box<dyn Stream>> {
        let [secure, plain] =
            ["https", "http"].map(|scheme| format!("{scheme}://{host}").parse::<Uri>());
        let secure = secure?;
        let plain = plain?;
        let proxy = self
            .proxy_for(&secure)
            .or_else(|| self.proxy_for(&plain).filter(|_| host.port() != Some(443)));
        dial(secure, proxy).await
    }

    /// Passes on a request in plain HTTP.
    pub(super) async fn send(&self, mut request: Request<Incoming>) -> Result<Response<Incoming>> {
        let target = request.uri().clone();
        let authority = target.authority().context("it names no host")?.as_str();
        let headers = request.headers_mut();
        for name in [CONNECTION.as_str(), PROXY_AUTHORIZATION.as_str(), "proxy-connection"] {
            headers.remove(name);
        }
        // The `Host` header is replaced, since a server with several names would go by it, and not
        // by the name that was allowed.
        headers.insert(HOST, authority.rsplit('@').next().unwrap_or(authority).parse()?);
        let stream = match self.proxy_for(&target) {
            Some(proxy) if is_http(&proxy) => {
                headers.extend(proxy.basic_auth().map(|auth| (PROXY_AUTHORIZATION, auth.clone())));
                boxed(
                    connector_for(&proxy)?
                        .oneshot(proxy.uri().clone())
                        .await
                        .map_err(anyhow::Error::from_boxed)
                        .context("your own proxy failed")?,
                )
            }
            proxy => {
                *request.uri_mut() =
                    target.path_and_query().map_or("/", |path| path.as_str()).parse()?;
                dial(target, proxy).await?
            }
        };
        let mut client = hyper::client::conn::http1::Builder::new();
        let (mut sender, connection) =
            client.preserve_header_case(true).handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(sender.send_request(request).await?)
    }

    fn proxy_for(&self, target: &Uri) -> Option<Intercept> {
        let host = target.host()?.parse::<Host>().ok()?;
        self.proxies.intercept(target).filter(|_| !host.is_loopback())
    }
}

async fn dial(target: Uri, proxy: Option<Intercept>) -> Result<Box<dyn Stream>> {
    let Some(proxy) = proxy else { return Ok(boxed(tcp().oneshot(target).await?)) };
    let address = proxy.uri().clone();
    if is_http(&proxy) {
        let mut tunnel = Tunnel::new(address, connector_for(&proxy)?);
        if let Some(auth) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(auth.clone());
        }
        return Ok(boxed(tunnel.oneshot(target).await.context("your own proxy failed")?));
    }
    if !matches!(address.scheme_str(), Some("socks5" | "socks5h")) {
        bail!("your own proxy must be http, https or socks5");
    }
    let mut socks = SocksV5::new(address, tcp());
    if let Some((user, password)) = proxy.raw_auth() {
        socks = socks.with_auth(user.to_owned(), password.to_owned());
    }
    Ok(boxed(socks.oneshot(target).await.context("your own proxy failed")?))
}

fn is_http(proxy: &Intercept) -> bool {
    matches!(proxy.uri().scheme_str(), Some("http" | "https"))
}

fn tcp() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector
}

/// Reading the system's certificates is slow, so that is done only for a proxy that speaks TLS.
fn connector_for(proxy: &Intercept) -> Result<HttpsConnector<HttpConnector>> {
    let builder = HttpsConnectorBuilder::new();
    let crypto = agb_proto::remote::crypto();
    let builder = match proxy.uri().scheme_str() {
        Some("https") => builder.with_provider_and_native_roots(crypto)?,
        _ => {
            let config = rustls::ClientConfig::builder_with_provider(crypto);
            let config = config.with_safe_default_protocol_versions()?;
            builder.with_tls_config(
                config.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth(),
            )
        }
    };
    Ok(builder.https_or_http().enable_http1().wrap_connector(tcp()))
}

fn boxed(
    stream: impl hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
) -> Box<dyn Stream> {
    Box::new(TokioIo::new(stream))
}
