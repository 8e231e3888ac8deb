//! The package managers' variables: the registries that they name, and the credentials in them.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;

use super::addresses::{self, may_hold_credential, without_credentials, without_userinfo};
use super::filter::{Credential, RegistryInfo};
use crate::patterns::matches_wildcards;

/// The patterns of each tool's variables, with the programs that read them.
const FAMILIES: [(&str, &str); 10] = [
    ("NPM_* NODE_* PNPM_* COREPACK_* NVM_*", "npm npx pnpm yarn bun"),
    ("YARN_*", "yarn"),
    ("BUN_*", "bun"),
    ("PIP_*", "pip"),
    ("UV_*", "uv"),
    ("POETRY_* CONDA_*", "poetry conda"),
    ("CARGO_* RUSTUP_*", "cargo"),
    ("GOPROXY GOSUMDB GOFLAGS GOINSECURE GONOPROXY GONOSUMDB", "go"),
    ("MAVEN_* GRADLE_*", "mvn gradle gradlew"),
    ("GEM_* BUNDLE_*", "gem bundle"),
];

const ADDRESSES: &str = "*REGISTRY *REGISTRY_SERVER *INDEX *INDEX_URL *FIND_LINKS *MIRROR *MIRROR__* \
    *DISTURL *DIST_SERVER GOPROXY GOSUMDB";
/// A job gets these and the addresses, even where the general list of variables does not have them.
const SETTINGS: &str = "GOINSECURE GONOPROXY GONOSUMDB";
/// These variables are only for publishing, so no install needs them.
const FOR_PUBLISHING: &str = "UV_PUBLISH_* POETRY_PYPI_TOKEN_*";
const PROXIES: &str = "*_PROXY";
const NO_PROXIES: &str = "*NO_PROXY *NOPROXY";

/// Notes what the agent's variables tell, and rids `job` of the credentials and proxies among them.
/// Those for which `is_asked_for` is true stay as they are.
pub(super) fn filter(
    job: &mut BTreeMap<OsString, OsString>,
    is_asked_for: impl Fn(&str) -> bool,
    found: &mut RegistryInfo,
) {
    let all = env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    for (name, value) in all {
        let upper = name.to_uppercase();
        let Some((_, programs)) =
            FAMILIES.iter().find(|(family, _)| matches_wildcards(&upper, family))
        else {
            continue;
        };
        let mut note = |address: &str| {
            let hosts = addresses::hosts_in(address);
            if !matches_wildcards(&upper, FOR_PUBLISHING) {
                found.credentials.push(Credential { entry: name.clone(), programs, hosts });
            }
        };
        // The job may have been pointed elsewhere already.
        let own = job.get(&OsString::from(&name)).map(|own| own.to_string_lossy().into_owned());
        let kept = if matches_wildcards(&upper, ADDRESSES) {
            let open = without_credentials(&value);
            if open != value {
                note(&open);
            }
            found.hosts.extend(addresses::hosts_in(&open));
            found.readable.extend(addresses::folders_in(&open));
            Some(open)
        } else if matches_wildcards(&upper, SETTINGS) {
            Some(value)
        } else if may_hold_credential(&upper) {
            note("");
            None
        } else if matches_wildcards(&upper, NO_PROXIES) {
            found.no_proxy = Some(value);
            None
        } else if matches_wildcards(&upper, PROXIES) && upper != "NODE_USE_ENV_PROXY" {
            found.proxy = Some(value).filter(|proxy| !proxy.is_empty()).or(found.proxy.take());
            job.remove(&OsString::from(name));
            continue;
        } else {
            own.map(|own| without_secret_properties(&without_userinfo(&own)))
        };
        match kept {
            _ if is_asked_for(&upper) => {}
            Some(kept) => _ = job.insert(name.into(), kept.into()),
            None => _ = job.remove(&OsString::from(name)),
        }
    }
}

/// Removes the passwords that Java's tools take as options, such as `-Dhttp.proxyPassword=…`.
fn without_secret_properties(options: &str) -> String {
    let is_secret = |word: &&str| {
        word.starts_with("-D") && may_hold_credential(word.split('=').next().unwrap_or_default())
    };
    options.split(' ').filter(|word| !is_secret(word)).collect::<Vec<_>>().join(" ")
}
