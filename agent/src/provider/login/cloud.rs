//! The clouds that resell a model, for a CLI that the owner has pointed at one.

use super::{Credential, Destination, Extract, Login, Source, Variables, owners};
use crate::coding_cli;

/// The file that `AWS_CONFIG` names, from the CLI's home.
const AWS_KEYS_FILE: &str = "aws-keys.json";
/// The SDK runs this again when the keys expire, and by then agb has put new ones there.
const AWS_CONFIG: &str = "credential_process = sh -c 'cat \"$AGB_AWS_KEYS\"'";

/// If the switches of several clouds are on, the first of these counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cloud {
    Bedrock,
    Vertex,
    Foundry,
}

impl Cloud {
    pub(crate) fn in_use(variables: &Variables) -> Option<Self> {
        let switches = coding_cli::gather(|cli| cli.login.cloud_switches).into_iter();
        switches.filter(|(name, _)| variables.is_on(name)).map(|(_, cloud)| cloud).min()
    }

    /// Returns how the names of its variables start.
    pub(crate) fn prefixes(self) -> &'static [&'static str] {
        match self {
            Self::Bedrock => &["AWS_"],
            Self::Vertex => &["CLOUD_ML_REGION", "GCLOUD_PROJECT", "GOOGLE_", "VERTEX_REGION_"],
            Self::Foundry => &["AZURE_CLIENT_", "AZURE_TENANT_ID"],
        }
    }

    /// Adds its variables and the one account that they name. `given` are the call's variables so
    /// far.
    pub(crate) fn add_to(self, login: &mut Login, given: &Variables) {
        login.variables = Variables::of_agent(self.prefixes()).over(&login.variables);
        let variables = given.over(&login.variables);
        match self {
            Self::Bedrock => add_aws_profile(login, &variables),
            Self::Vertex => {
                let usual =
                    "${CLOUDSDK_CONFIG:-~/.config/gcloud}/application_default_credentials.json";
                let variable = "GOOGLE_APPLICATION_CREDENTIALS";
                login.credentials.push(Credential {
                    sources: vec![Source::File(owners(variables.get(variable).unwrap_or(usual)))],
                    extract: Extract::whole,
                    destination: Destination::NamedFile { file: "google.json", variable },
                });
            }
            Self::Foundry => {}
        }
    }

    /// Returns the cloud's hosts. No wildcard is used, since a cloud's other hosts would accept
    /// anybody's uploads.
    pub(crate) fn hosts(self, variables: &Variables) -> Vec<String> {
        let (usual, regions, templates): (_, &[&str], _) = match self {
            Self::Bedrock => (
                "us-east-1",
                &["AWS_REGION", "AWS_DEFAULT_REGION", "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION"],
                "bedrock-runtime.{}.amazonaws.com bedrock.{}.amazonaws.com bedrock-mantle.{}.api.aws",
            ),
            Self::Vertex => (
                "us-east5",
                &["CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION", "VERTEX_REGION_"],
                "{}-aiplatform.googleapis.com aiplatform.{}.rep.googleapis.com aiplatform.googleapis.com \
                 iamcredentials.googleapis.com oauth2.googleapis.com sts.googleapis.com www.googleapis.com",
            ),
            Self::Foundry => (
                "",
                &["ANTHROPIC_FOUNDRY_RESOURCE"],
                "{}.services.ai.azure.com login.microsoftonline.com",
            ),
        };
        let named = variables
            .iter()
            .filter(|(name, _)| regions.iter().any(|start| name.starts_with(start)));
        let regions = named.map(|(_, region)| region).chain([usual]);
        regions
            .flat_map(|region| {
                templates.split_whitespace().map(move |host| host.replace("{}", region))
            })
            .collect()
    }
}

/// The call gets the keys of the profile in use, and not the owner's files, which have all profiles.
fn add_aws_profile(login: &mut Login, variables: &Variables) {
    if variables.has("AWS_BEARER_TOKEN_BEDROCK") || variables.has("AWS_ACCESS_KEY_ID") {
        return;
    }
    let profile = variables.get("AWS_PROFILE").unwrap_or("default");
    let title =
        if profile == "default" { profile.to_owned() } else { format!("profile {profile}") };
    let section = |variable, usual, title: &str| {
        let file = Source::File(owners(variables.get(variable).unwrap_or(usual)));
        ini_section(&file.read_if_file().unwrap_or_default(), title)
    };
    let stored = section("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", profile)
        .over(&section("AWS_CONFIG_FILE", "~/.aws/config", &title));
    if let Some(region) = stored.get("region").filter(|_| !variables.has("AWS_DEFAULT_REGION")) {
        login.variables = login.variables.over(&[("AWS_REGION", region)].into_iter().collect());
    }

    let source = match stored.get("aws_access_key_id").filter(|_| !stored.has("role_arn")) {
        Some(id) => {
            let mut keys = serde_json::json!({ "Version": 1, "AccessKeyId": id });
            keys["SecretAccessKey"] = stored.get("aws_secret_access_key").into();
            if let Some(token) = stored.get("aws_session_token") {
                keys["SessionToken"] = token.into();
            }
            Source::Text(keys.to_string())
        }
        // The profile uses single sign-on, a role or the machine's own identity, so the AWS CLI is
        // asked for keys.
        None => {
            let mut words = vec!["aws", "configure", "export-credentials", "--format", "process"];
            words.extend(
                variables.get("AWS_PROFILE").into_iter().flat_map(|name| ["--profile", name]),
            );
            Source::program(&words)
        }
    };
    login.credentials.extend([
        Credential {
            sources: vec![source],
            extract: Extract::whole,
            destination: Destination::NamedFile { file: AWS_KEYS_FILE, variable: "AGB_AWS_KEYS" },
        },
        Credential {
            sources: vec![Source::Text(format!("[{title}]\n{AWS_CONFIG}\n"))],
            extract: |config| Some(Extract { content: config.to_owned(), ..Extract::default() }),
            destination: Destination::NamedFile { file: "aws-config", variable: "AWS_CONFIG_FILE" },
        },
    ]);
}

fn ini_section(text: &str, title: &str) -> Variables {
    let lines =
        text.lines().map(str::trim).skip_while(|line| *line != format!("[{title}]")).skip(1);
    let pairs =
        lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
    pairs.map(|(key, value)| (key.trim().to_lowercase(), value.trim())).collect()
}
