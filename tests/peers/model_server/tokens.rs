//! A subscription's token endpoint. Each refresh token works once, as the real ones do, and a
//! renewal ends the access token that came before.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use tiny_http::ResponseBox;

use super::json_response;
use crate::support::from_now;

const LIFE_S: i64 = 8 * 3600;

#[derive(Clone)]
pub(crate) struct Tokens {
    /// The access token. It is unsigned, and only the scripted server accepts it.
    pub(crate) access: String,
    pub(crate) refresh: String,
    pub(crate) expires_at: i64,
}

#[derive(Default)]
pub(crate) struct Issuer {
    /// Until tokens have been issued, the server accepts every access token and renews none.
    current: Option<Tokens>,
    issued: usize,
    /// Whether each request for a renewal was granted.
    pub(crate) renewals: Vec<bool>,
}

impl Tokens {
    pub(crate) fn new(serial: usize, life_s: i64) -> Self {
        let expires_at = from_now(0).as_second() + life_s;
        let account = json!({ "chatgpt_plan_type": "plus", "chatgpt_account_id": "a", "chatgpt_user_id": "u" });
        let claims = json!({ "email": "owner@example.invalid", "exp": expires_at, "jti": serial, "https://api.openai.com/auth": account });
        let parts = [json!({ "alg": "none" }), claims, json!("unsigned")];
        let access = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        Self { access, refresh: format!("dummy-refresh-{serial}"), expires_at }
    }
}

impl Issuer {
    pub(crate) fn issue(&mut self, life_s: i64) -> Tokens {
        self.issued += 1;
        self.current.insert(Tokens::new(self.issued, life_s)).clone()
    }

    pub(crate) fn current(&self) -> Tokens {
        self.current.clone().unwrap()
    }

    /// The refresh token stays good.
    pub(crate) fn revoke_access(&mut self) {
        self.current.as_mut().unwrap().access = "revoked".to_owned();
    }

    pub(super) fn accepts(&self, authorization: &str) -> bool {
        self.current.as_ref().is_none_or(|tokens| {
            authorization == format!("Bearer {}", tokens.access)
                && tokens.expires_at > from_now(0).as_second()
        })
    }

    /// Answers a request for a renewal, whose body is JSON or a form.
    pub(super) fn renew(&mut self, request: &str) -> ResponseBox {
        let is_good = self.current.as_ref().is_some_and(|tokens| request.contains(&tokens.refresh));
        if request.contains("dummy-refresh") {
            self.renewals.push(is_good);
        }
        if !is_good {
            return json_response(401, json!({ "error": { "code": "refresh_token_expired" } }));
        }
        let Tokens { access, refresh, .. } = self.issue(LIFE_S);
        let reply: Value = json!({
            "access_token": access,
            "id_token": access,
            "refresh_token": refresh,
            "expires_in": LIFE_S,
            "scope": "user:inference user:profile",
        });
        json_response(200, reply)
    }
}
