//! A join token: `agb://SECRET@HOST:PORT,HOST:PORT/FINGERPRINT`.

use std::fmt;
use std::str::FromStr;

use agb_model::{Address, KeyId};
use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::KeyPair;

use super::keys::{Fingerprint, crypto, id_of};

/// What comes before an Ed25519 key's 32 bytes in PKCS #8 (RFC 8410, section 7).
const PKCS8_HEAD: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// What lets a machine join a fleet. It is not `Debug`, because it is a secret.
#[derive(Clone, PartialEq)]
pub struct JoinToken {
    secret: [u8; 32],
    pub addresses: Vec<Address>,
    pub authority: Fingerprint,
}

impl JoinToken {
    pub fn generate(addresses: Vec<Address>, authority: Fingerprint) -> Result<Self> {
        let mut secret = [0; 32];
        let random = crypto().secure_random.fill(&mut secret);
        random.map_err(|_| anyhow!("the system gave no random numbers"))?;
        Ok(Self { secret, addresses, authority })
    }

    /// Returns the id under which the coordinator has recorded the token.
    pub fn id(&self) -> KeyId {
        id_of(&self.key())
    }

    pub(super) fn key(&self) -> KeyPair {
        KeyPair::try_from([PKCS8_HEAD, &self.secret].concat()).expect("any 32 bytes are a key")
    }
}

impl fmt::Display for JoinToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let secret = BASE64_URL_SAFE_NO_PAD.encode(self.secret);
        let addresses: Vec<_> = self.addresses.iter().map(Address::as_str).collect();
        write!(f, "agb://{secret}@{}/{}", addresses.join(","), self.authority.0)
    }
}

impl FromStr for JoinToken {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        // A terminal or a chat may have wrapped it.
        let text: String = text.split_whitespace().collect();
        let decode = |part| <[u8; 32]>::try_from(BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok();
        let parse = || {
            let (secret, rest) = text.strip_prefix("agb://")?.split_once('@')?;
            let (addresses, authority) = rest.split_once('/')?;
            Some(Self {
                secret: decode(secret)?,
                addresses: addresses
                    .split(',')
                    .map(|address| address.parse().ok())
                    .collect::<Option<_>>()?,
                authority: decode(authority).map(|_| Fingerprint(authority.to_owned()))?,
            })
        };
        parse().context("that is not a whole join token; copy all that `agbctl join-token` prints")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_survives_being_wrapped_and_not_being_cut() {
        let addresses =
            ["mini.local:7433", "[::1]:1"].map(|address| address.parse().unwrap()).into();
        let token = JoinToken::generate(addresses, Fingerprint::of(&vec![1].into())).unwrap();
        let text = token.to_string();
        let wrapped = format!(" {}\r\n  {}\n", &text[..60], &text[60..]);
        assert!(wrapped.parse::<JoinToken>().unwrap() == token);
        assert!((0..text.len()).all(|end| text[..end].parse::<JoinToken>().is_err()));
    }
}
