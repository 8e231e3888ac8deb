//! Where the dashboard is served.

use std::net::{Ipv4Addr, SocketAddr};

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use url::Url;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dashboard {
    /// It is served at [`Self::USUAL`], or on any loopback port if that one is in use.
    #[default]
    Usual,
    At(SocketAddr),
    Off,
}

impl Dashboard {
    pub const USUAL: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 3333);
}

impl<'de> Deserialize<'de> for Dashboard {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let place = String::deserialize(deserializer).ok().and_then(|text| match text.trim() {
            "off" => Some(Self::Off),
            address => address.replace("localhost:", "127.0.0.1:").parse().ok().map(Self::At),
        });
        let expected = r#"expected an address with its port, such as "127.0.0.1:3333", or "off""#;
        place.ok_or_else(|| serde::de::Error::custom(expected))
    }
}

/// The address of the dashboard's page, as the owner's browser reaches it.
#[derive(Debug, Clone, PartialEq)]
pub struct DashboardUrl(pub Url);

impl<'de> Deserialize<'de> for DashboardUrl {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let url = String::deserialize(input).ok().and_then(|text| Url::parse(&text).ok());
        let mut url =
            url.filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(|| {
                D::Error::custom(r#"expected an address such as "https://mini.example.ts.net""#)
            })?;
        // It may have been pasted with the token, which must not go out in a notification.
        url.set_query(None);
        url.set_fragment(None);
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        Ok(Self(url))
    }
}
