//! Machines on which one real coding CLI is installed and signed in to a scripted model server.

use serde_json::json;

use crate::model_server::{API_KEY, ModelServer, Tokens};
use crate::provided;
use crate::support::{Machine, find_tool, from_now};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Cli {
    Claude,
    Codex,
    Gemini,
}

impl Cli {
    /// The pool that builds a plan's tickets unless they say otherwise.
    pub(crate) fn pool(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini-flash",
        }
    }

    pub(crate) fn key_variable(self) -> &'static str {
        match self {
            Self::Claude => "ANTHROPIC_API_KEY",
            Self::Codex => "CODEX_API_KEY",
            Self::Gemini => "GEMINI_API_KEY",
        }
    }

    pub(crate) fn with_key(self, model: &ModelServer, settings: &str) -> Machine {
        let mut machine = self.signed_out(model, settings);
        machine.env.insert(self.key_variable(), API_KEY.into());
        machine
    }

    pub(crate) fn with_subscription(self, model: &ModelServer, settings: &str) -> Machine {
        let mut machine = self.signed_out(model, settings);
        match self {
            Self::Claude => {
                _ = machine.env.insert("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-dummy".into())
            }
            Self::Codex => {
                let (file, login) = self.login(&Tokens::new(0, 86_400));
                machine.write(file, login);
            }
            Self::Gemini => panic!("gemini has been run with a key only"),
        }
        machine
    }

    /// The file in which the owner has a subscription's login, and its content.
    pub(crate) fn login(self, tokens: &Tokens) -> (&'static str, String) {
        let Tokens { access, refresh, expires_at } = tokens;
        let (file, login) = match self {
            Self::Claude => {
                let login = json!({
                    "accessToken": access,
                    "refreshToken": refresh,
                    "expiresAt": expires_at * 1000,
                    "scopes": ["user:inference", "user:profile"],
                    "subscriptionType": "max",
                });
                ("user/.claude/.credentials.json", json!({ "claudeAiOauth": login }))
            }
            Self::Codex => {
                let tokens = json!({ "id_token": access, "access_token": access, "refresh_token": refresh, "account_id": "a" });
                let login = json!({ "auth_mode": "chatgpt", "tokens": tokens, "last_refresh": from_now(0).to_string() });
                ("user/.codex/auth.json", login)
            }
            Self::Gemini => panic!("gemini has been run with a key only"),
        };
        (file, login.to_string())
    }

    /// Makes a machine whose CLI has no login. Each CLI is told not to spend minutes on retries.
    pub(crate) fn signed_out(self, model: &ModelServer, settings: &str) -> Machine {
        let mut machine = Machine::new();
        let url = model.url();
        let mut settings = settings.to_owned();
        machine.install("bash", &find_tool("bash"));
        match self {
            Self::Claude => {
                machine.install("claude", &provided("AGB_TEST_CLAUDE"));
                machine.env.extend([
                    ("ANTHROPIC_BASE_URL", url.into()),
                    ("CLAUDE_CODE_MAX_RETRIES", "1".into()),
                    ("CLAUDE_CODE_TMPDIR", machine.dir.join("tmp").into()),
                ]);
            }
            Self::Codex => {
                machine.install("node", &find_tool("node"));
                machine.install("codex", &provided("AGB_TEST_CODEX"));
                machine.env.insert(
                    "CODEX_REFRESH_TOKEN_URL_OVERRIDE",
                    format!("{url}/oauth/token").into(),
                );
                let server = format!(
                    "model_providers.scripted={{name='scripted',base_url='{url}/v1',wire_api='responses',\
                     requires_openai_auth=true,request_max_retries=0,stream_max_retries=0}}"
                );
                let usage = format!("chatgpt_base_url='{url}/backend-api/'");
                let command =
                    json!(["codex", "-c", "model_provider='scripted'", "-c", server, "-c", usage]);
                settings += &format!("\nproviders.codex.command = {command}");
            }
            Self::Gemini => {
                machine.install("node", &find_tool("node"));
                machine.install("gemini", &provided("AGB_TEST_GEMINI"));
                machine.env.insert("GOOGLE_GEMINI_BASE_URL", url.into());
                let auth = json!({ "auth": { "selectedType": "gemini-api-key" } });
                let own = json!({ "security": auth, "general": { "maxAttempts": 1 }, "privacy": { "usageStatisticsEnabled": false } });
                machine.write("user/.gemini/settings.json", own.to_string());
            }
        }
        machine.configure_built_in(&settings);
        machine
    }
}
