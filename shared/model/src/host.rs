//! A host that a job may connect to.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use url::Url;

const LOOPBACK: &str = "localhost";

/// A host name or address, with one port or for every port. A name that starts with `*.` stands for
/// all its subdomains. `localhost`, `127.0.0.1` and `::1` stand for each other.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host {
    name: String,
    port: Option<u16>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a host; write it like \"example.com\", \"*.example.com\" or \"localhost:5432\""
)]
pub struct InvalidHost(String);

impl Host {
    /// The name or address. An IPv6 address has no brackets here.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }

    pub fn is_localhost(&self) -> bool {
        [LOOPBACK, "127.0.0.1", "::1"].contains(&self.name())
    }

    pub fn is_loopback(&self) -> bool {
        self.name == LOOPBACK || self.name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    /// Whether allowing this host also allows `wanted`.
    pub fn covers(&self, wanted: &Self) -> bool {
        let has_name = match self.name.strip_prefix('*') {
            Some(ending) => wanted.name.ends_with(ending),
            None => self.name == wanted.name || self.is_localhost() && wanted.is_localhost(),
        };
        has_name && self.port.is_none_or(|port| wanted.port == Some(port))
    }
}

impl From<SocketAddr> for Host {
    fn from(address: SocketAddr) -> Self {
        Self { name: address.ip().to_canonical().to_string(), port: Some(address.port()) }
    }
}

impl FromStr for Host {
    type Err = InvalidHost;

    /// Accepts `NAME`, `NAME:PORT`, or a URL, whose scheme may imply the port.
    fn from_str(text: &str) -> Result<Self, InvalidHost> {
        let invalid = || InvalidHost(text.to_owned());
        let text = text.trim();
        let is_url = text.contains("://");
        let url = if is_url { text.to_owned() } else { format!("tcp://{text}") };
        let url = Url::parse(&url).map_err(|_| invalid())?;
        let name = url.host_str().ok_or_else(invalid)?.trim_matches(['[', ']']);
        let name = name.trim_end_matches('.').to_ascii_lowercase();
        let is_label = |label: &str| {
            let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
            !label.is_empty() && label.chars().all(is_allowed)
        };
        let is_name = name.strip_prefix("*.").unwrap_or(&name).split('.').all(is_label);
        let has_more = !is_url && (url.path().len() > 1 || !url.username().is_empty());
        let is_bare_port = name.bytes().all(|byte| byte.is_ascii_digit());
        if has_more
            || is_bare_port
            || name.len() > 253
            || !is_name && name.parse::<IpAddr>().is_err()
        {
            return Err(invalid());
        }
        Ok(Self { name, port: url.port_or_known_default() })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.contains(':') {
            true => write!(f, "[{}]", self.name)?,
            false => f.write_str(&self.name)?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_read_as_people_write_it() {
        for (written, read) in [
            (" DB.Example.com. ", Some("db.example.com")),
            ("localhost:5432", Some("localhost:5432")),
            ("[::1]:80", Some("[::1]:80")),
            ("https://me:pw@mirror.example/simple/", Some("mirror.example:443")),
            ("postgres://db:5433/shop", Some("db:5433")),
            ("*.example.com", Some("*.example.com")),
            ("*", None),
            ("", None),
            ("a b", None),
            ("5432", None),
            ("a.*.com", None),
            ("10.0.0.0/8", None),
            ("db:99999", None),
        ] {
            let host = written.parse::<Host>().ok().map(|host| host.to_string());
            assert_eq!(host.as_deref(), read, "{written}");
        }
    }

    #[test]
    fn a_host_covers_only_what_it_names() {
        for (allowed, wanted, is_covered) in [
            ("example.com", "example.com:8443", true),
            ("example.com:443", "example.com:80", false),
            ("example.com", "a.example.com:443", false),
            ("*.example.com", "a.b.example.com:443", true),
            ("*.example.com", "badexample.com:443", false),
            ("localhost:5432", "[::1]:5432", true),
            ("localhost:5432", "127.0.0.2:5432", false),
        ] {
            let [allowed, wanted] = [allowed, wanted].map(|text| text.parse::<Host>().unwrap());
            assert_eq!(allowed.covers(&wanted), is_covered, "{allowed} {wanted}");
        }
    }
}
