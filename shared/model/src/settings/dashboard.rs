//! Where the dashboard is served.

use std::net::{Ipv4Addr, SocketAddr};

use serde::{Deserialize, Deserializer};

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
