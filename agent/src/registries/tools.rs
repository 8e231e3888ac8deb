//! The package managers' files of settings, and the keys in them that a job may have.

use super::format::Format;
use crate::patterns::matches_wildcards;

/// What a key holds. A key that is of no kind never reaches a job.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A token or a password.
    Credential,
    /// What is of use only beside a credential, such as a user's name.
    Login,
    Proxy,
    NoProxy,
    /// A registry's URL or folder, or several.
    Address,
    /// A certificate or a program, which the job must be able to read.
    File,
    Harmless,
    /// A key that is withheld, although a later pattern would match it.
    Withheld,
}

pub(super) struct Settings {
    /// The programs that read these settings, as commands and their errors name them.
    pub(super) programs: &'static str,
    pub(super) format: Format,
    /// The owner's files. A later one overrides an earlier one. Of paths that are separated by `|`,
    /// the first that exists is read.
    pub(super) owners: &'static [&'static str],
    /// The system's files, which a job reads for itself.
    pub(super) systems: &'static [&'static str],
    /// Globs of a project's own files.
    pub(super) projects: &'static str,
    /// The path of the filtered file in a job's home.
    pub(super) place: &'static str,
    /// Whether a value may refer to a variable.
    pub(super) expands: bool,
    /// The variables that override a proxy that they name.
    pub(super) proxy_variables: &'static str,
    /// Paths of keys, in lower case, with `-` for `_` and `.` between keys. `*` stands for any text,
    /// and the first kind that fits counts.
    pub(super) keys: &'static [(Kind, &'static str)],
    /// What agb sets for every job.
    pub(super) defaults: &'static [(&'static str, &'static str)],
}

/// Expands to the platform's folder of settings, followed by `$rest`.
macro_rules! in_settings {
    ($on_mac:literal, $rest:literal) => {
        if cfg!(target_os = "macos") {
            concat!($on_mac, "/", $rest)
        } else {
            concat!(".config/", $rest)
        }
    };
}

/// Stands for the `npmrc` of the installation of Node.js, which a job cannot read.
pub(super) const GLOBAL_NPMRC: &str = "node:etc/npmrc";

const NONE: Settings = Settings {
    programs: "",
    format: Format::Ini,
    owners: &[],
    systems: &[],
    projects: "",
    place: "",
    expands: false,
    proxy_variables: "",
    keys: &[],
    defaults: &[],
};

const NPM_KEYS: &[(Kind, &str)] = &[
    (Kind::Credential, "-auth *:-auth *-authtoken *-password *:keyfile *:tokenhelper key"),
    (Kind::Login, "*username *email *always-auth *:certfile cert"),
    (Kind::Proxy, "proxy https-proxy httpsproxy httpproxy"),
    (Kind::NoProxy, "noproxy no-proxy"),
    (
        Kind::Address,
        "registry *:registry registries.* disturl *-mirror *-binary-host *-binary-site",
    ),
    (Kind::File, "cafile *:cafile nodedir python"),
    (
        Kind::Harmless,
        "audit auto-install-peers before ca ca[] engine-strict fetch-* fund ignore-scripts \
         ignorescripts legacy-peer-deps maxsockets min-release-age minimum-release-age* \
         minimumreleaseage* network-concurrency network-timeout node-linker nodelinker \
         omit-lockfile-registry-resolved replace-registry-host save-exact save-prefix \
         shamefully-hoist strict-peer-dependencies strict-ssl strictssl update-notifier",
    ),
];

const NPM: Settings = Settings {
    programs: "npm npx pnpm yarn bun",
    expands: true,
    proxy_variables: "npm_config_proxy npm_config_https_proxy pnpm_config_https_proxy",
    keys: NPM_KEYS,
    ..NONE
};

/// Left to itself, pnpm puts its store into the worktree, since that is a mount of its own. A hard
/// link would let a job that edits a dependency change it for every other worktree.
const PNPM_STORE: &str = "~/.local/share/pnpm/store";

const UV_KEYS: &[(Kind, &str)] = &[
    (Kind::Login, "*keyring-provider *index.authenticate"),
    (Kind::Proxy, "*http-proxy *https-proxy"),
    (Kind::NoProxy, "*no-proxy"),
    (Kind::Address, "*index.url *index-url *find-links *-install-mirror *source.url"),
    (
        Kind::Harmless,
        "index.name index.default index.explicit index.format index.ignore-error-codes \
         *index-strategy *allow-insecure-host *native-tls *system-certs *no-index *exclude-newer* \
         *no-build *only-binary *prerelease *resolution concurrent-* python-preference",
    ),
];

pub(super) const ALL: &[Settings] = &[
    Settings {
        owners: &[
            "$npm_config_globalconfig|$NPM_CONFIG_GLOBALCONFIG|node:etc/npmrc",
            "$npm_config_userconfig|$NPM_CONFIG_USERCONFIG|~/.npmrc",
        ],
        systems: &["/etc/npmrc"],
        projects: ".npmrc",
        place: ".npmrc",
        ..NPM
    },
    Settings {
        owners: &["${XDG_CONFIG_HOME:-~/.config}/pnpm/rc|~/Library/Preferences/pnpm/rc"],
        place: in_settings!("Library/Preferences", "pnpm/rc"),
        defaults: &[
            ("store-dir", PNPM_STORE),
            ("package-import-method", "clone-or-copy"),
            ("confirm-modules-purge", "false"),
        ],
        ..NPM
    },
    Settings {
        owners: &[
            "${XDG_CONFIG_HOME:-~/.config}/pnpm/auth.ini|~/Library/Preferences/pnpm/auth.ini",
        ],
        place: in_settings!("Library/Preferences", "pnpm/auth.ini"),
        ..NPM
    },
    Settings {
        format: Format::Yaml,
        owners: &[
            "${XDG_CONFIG_HOME:-~/.config}/pnpm/config.yaml|~/Library/Preferences/pnpm/config.yaml",
        ],
        projects: "pnpm-workspace.yaml",
        place: in_settings!("Library/Preferences", "pnpm/config.yaml"),
        defaults: &[("storeDir", PNPM_STORE), ("packageImportMethod", "clone-or-copy")],
        ..NPM
    },
    Settings {
        format: Format::Yarn,
        owners: &["~/.yarnrc"],
        projects: ".yarnrc",
        place: ".yarnrc",
        ..NPM
    },
    Settings {
        programs: "yarn",
        format: Format::Yaml,
        owners: &["~/.yarnrc.yml"],
        projects: ".yarnrc.yml",
        place: ".yarnrc.yml",
        expands: true,
        keys: &[
            (Kind::Credential, "*npmauthtoken *npmauthident *httpskeyfilepath"),
            (Kind::Login, "*npmalwaysauth *httpscertfilepath"),
            (Kind::Proxy, "httpproxy httpsproxy"),
            (Kind::Address, "*npmregistryserver"),
            (Kind::File, "*cafilepath"),
            (
                Kind::Harmless,
                "enablescripts enablestrictssl enabletelemetry httpretry httptimeout nodelinker \
                 npmminimalagegate unsafehttpwhitelist",
            ),
        ],
        ..NONE
    },
    Settings {
        programs: "bun",
        format: Format::Toml,
        owners: &["${XDG_CONFIG_HOME:-~/.config}/.bunfig.toml|~/.bunfig.toml"],
        projects: "bunfig.toml",
        place: ".bunfig.toml",
        expands: true,
        keys: &[
            (Kind::Credential, "install.*.token install.*.password"),
            (Kind::Login, "install.*.username"),
            (Kind::Address, "install.registry install.registry.url install.scopes.*"),
            (Kind::File, "install.cafile"),
            (Kind::Harmless, "install.ca install.exact install.minimumreleaseage*"),
        ],
        ..NONE
    },
    Settings {
        programs: "pip",
        format: Format::Sections,
        owners: &[
            "~/.pip/pip.conf",
            "~/Library/Application Support/pip/pip.conf|${XDG_CONFIG_HOME:-~/.config}/pip/pip.conf",
            "${VIRTUAL_ENV:-/nonexistent}/pip.conf",
            "$PIP_CONFIG_FILE",
        ],
        systems: &[
            "/etc/pip.conf",
            "/etc/xdg/pip/pip.conf",
            "/Library/Application Support/pip/pip.conf",
        ],
        place: ".config/pip/pip.conf",
        proxy_variables: "PIP_PROXY",
        keys: &[
            (Kind::Credential, "*.client-cert"),
            (Kind::Login, "*.keyring-provider"),
            (Kind::Proxy, "*.proxy"),
            (Kind::Address, "*.index-url *.extra-index-url *.find-links"),
            (Kind::File, "*.cert"),
            (
                Kind::Harmless,
                "*.disable-pip-version-check *.no-index *.only-binary *.prefer-binary *.retries \
                 *timeout *.trusted-host",
            ),
        ],
        ..NONE
    },
    Settings {
        programs: "uv",
        format: Format::Toml,
        owners: &["$UV_CONFIG_FILE|${XDG_CONFIG_HOME:-~/.config}/uv/uv.toml"],
        systems: &["/etc/uv/uv.toml", "/etc/xdg/uv/uv.toml"],
        projects: "uv.toml pyproject.toml Pipfile",
        place: ".config/uv/uv.toml",
        keys: UV_KEYS,
        // On Linux it would make hard links, as pnpm would.
        defaults: &[("link-mode", if cfg!(target_os = "macos") { "clone" } else { "copy" })],
        ..NONE
    },
    Settings {
        programs: "cargo",
        format: Format::Toml,
        owners: &["${CARGO_HOME:-~/.cargo}/config|${CARGO_HOME:-~/.cargo}/config.toml"],
        projects: ".cargo/config .cargo/config.toml",
        place: ".cargo/config.toml",
        proxy_variables: "CARGO_HTTP_PROXY",
        keys: &[
            (Kind::Credential, "registry.token registries.*.token"),
            (Kind::Login, "*credential-provider *credential-providers credential-alias.*"),
            (Kind::Proxy, "http.proxy"),
            (Kind::Address, "registries.*.index source.*.registry source.*.git"),
            (Kind::File, "http.cainfo target.*.linker source.*.directory source.*.local-registry"),
            (
                Kind::Harmless,
                "source.*.replace-with source.*.branch source.*.rev source.*.tag registry.default \
                 registries.*.protocol build.jobs build.incremental build.rustflags build.rustdocflags \
                 target.*.rustflags target.*.rustdocflags http.check-revoke http.low-speed-limit \
                 http.multiplexing http.ssl-version* http.timeout net.git-fetch-with-cli net.retry \
                 profile.*.debug profile.*.split-debuginfo resolver.*",
            ),
        ],
        ..NONE
    },
    Settings {
        programs: "go",
        format: Format::Variables,
        owners: &[
            "$GOENV|~/Library/Application Support/go/env|${XDG_CONFIG_HOME:-~/.config}/go/env",
        ],
        place: in_settings!("Library/Application Support", "go/env"),
        keys: &[
            (Kind::Login, "goauth"),
            (Kind::Address, "goproxy gosumdb"),
            (
                Kind::Harmless,
                "cc cgo-* cxx goflags goinsecure gonoproxy gonosumdb goprivate gotoolchain",
            ),
        ],
        ..NONE
    },
    Settings {
        programs: "mvn",
        format: Format::Maven,
        owners: &["~/.m2/settings.xml"],
        projects: "pom.xml",
        place: ".m2/settings.xml",
        expands: true,
        keys: &[
            (
                Kind::Credential,
                "servers.*.password servers.*.passphrase servers.*.privatekey servers.*.value",
            ),
            (Kind::Login, "servers.*"),
            (Kind::Proxy, "proxies.proxy"),
            (Kind::NoProxy, "proxies.nonproxyhosts"),
            (Kind::Address, "mirrors.mirror.url *repositories.*repository.url"),
            (
                Kind::Harmless,
                "mirrors.mirror.* profiles.profile.id profiles.profile.activation.* \
                 profiles.profile.*repositories.* activeprofiles.* plugingroups.*",
            ),
        ],
        ..NONE
    },
    Settings {
        programs: "gem bundle",
        format: Format::Yaml,
        owners: &["~/.gemrc|${XDG_CONFIG_HOME:-~/.config}/gem/gemrc", "$GEMRC"],
        systems: &["/etc/gemrc"],
        place: ".gemrc",
        keys: &[
            (Kind::Proxy, "http-proxy :http-proxy"),
            (Kind::Address, "sources :sources"),
            (Kind::File, ":ssl-ca-cert"),
            (Kind::Harmless, ":ssl-verify-mode"),
        ],
        ..NONE
    },
    Settings {
        programs: "bundle",
        format: Format::Bundler,
        owners: &["$BUNDLE_USER_CONFIG|${BUNDLE_USER_HOME:-~/.bundle}/config"],
        projects: ".bundle/config",
        place: ".bundle/config",
        keys: &[
            (
                Kind::Harmless,
                "bundle-build--* bundle-mirror--*-fallback-timeout bundle-jobs bundle-retry bundle-timeout",
            ),
            (Kind::Address, "bundle-mirror--*"),
            (Kind::File, "bundle-ssl-ca-cert"),
            (Kind::Withheld, "bundle-local--* bundle-gem--*"),
            // The key of a credential is the name of its host, with `__` for each dot.
            (Kind::Credential, "bundle-*--* bundle-localhost"),
        ],
        ..NONE
    },
];

/// The files that hold nothing but credentials, each with the programs that read it and its place
/// in a job's home.
pub(super) const CREDENTIAL_FILES: [(&str, &str, &str); 7] = [
    (
        "cargo",
        "${CARGO_HOME:-~/.cargo}/credentials|${CARGO_HOME:-~/.cargo}/credentials.toml",
        ".cargo/credentials.toml",
    ),
    ("pip uv poetry go git", "$NETRC|~/.netrc", ".netrc"),
    ("git", GIT_CREDENTIALS, ".git-credentials"),
    (
        "uv",
        "${XDG_DATA_HOME:-~/.local/share}/uv/credentials/credentials.toml",
        ".local/share/uv/credentials/credentials.toml",
    ),
    (
        "poetry",
        "~/Library/Application Support/pypoetry/auth.toml|${XDG_CONFIG_HOME:-~/.config}/pypoetry/auth.toml",
        in_settings!("Library/Application Support", "pypoetry/auth.toml"),
    ),
    (
        "composer",
        "${COMPOSER_HOME:-~/.composer}/auth.json|${XDG_CONFIG_HOME:-~/.config}/composer/auth.json",
        ".composer/auth.json",
    ),
    (
        "gradle gradlew",
        "${GRADLE_USER_HOME:-~/.gradle}/gradle.properties",
        ".gradle/gradle.properties",
    ),
];

pub(super) const GIT_CREDENTIALS: &str =
    "~/.git-credentials|${XDG_CONFIG_HOME:-~/.config}/git/credentials";

impl Settings {
    pub(super) fn kind_of(&self, path: &str) -> Option<Kind> {
        let path = path.to_lowercase().replace('_', "-");
        let found = self.keys.iter().find(|(_, patterns)| matches_wildcards(&path, patterns));
        // A pattern that ends in `*` also fits keys that a later version of a tool may bring.
        let is_secret = matches_wildcards(&path, "*token *password *secret *apikey");
        found.map(|(kind, _)| if is_secret { Kind::Credential } else { *kind })
    }
}
