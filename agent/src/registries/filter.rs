//! Filters one file of settings down to what a job may have, and notes the registries and
//! credentials in it.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use agb_model::Host;
use serde_json::Value;

use super::addresses::{
    self, expand, may_hold_credential, variables_in, without_credentials, without_userinfo,
};
use super::format::Format;
use super::secrets::NamedSecrets;
use super::tools::{Kind, Settings};
use crate::confinement::locate;

/// In an address, this replaces a variable that holds a token. Without the address, a tool would go
/// to its public registry for the owner's private packages.
const WITHHELD: &str = "withheld";

/// What was learnt from the files and variables that have been filtered.
#[derive(Default, Clone)]
pub(super) struct RegistryInfo {
    pub(super) hosts: BTreeSet<Host>,
    pub(super) readable: BTreeSet<PathBuf>,
    pub(super) proxy: Option<String>,
    pub(super) no_proxy: Option<String>,
    /// The variables that override the proxies that were found.
    pub(super) proxy_variables: BTreeSet<&'static str>,
    /// The variables that addresses refer to.
    pub(super) address_variables: BTreeSet<String>,
    /// The variables that must be set, or Yarn and pnpm reject the file that refers to them.
    pub(super) needed_variables: BTreeSet<String>,
    pub(super) credentials: Vec<Credential>,
    /// The hosts of Python's indexes, each with its index's name as variables spell that.
    pub(super) indexes: Vec<(String, Host)>,
    /// The values of the credentials that were let through.
    pub(super) granted: Vec<String>,
}

/// One of the owner's credentials.
#[derive(Clone)]
pub(super) struct Credential {
    /// The entry of `secrets` that would let set-up have it.
    pub(super) entry: String,
    pub(super) programs: &'static str,
    /// The hosts that it is for. The list is empty if they are not known.
    pub(super) hosts: Vec<Host>,
}

pub(super) struct SettingsFilter<'a> {
    pub(super) settings: &'a Settings,
    /// This is `None` for a file that a job reads for itself. Such a file is only learnt from.
    pub(super) file: Option<&'a Path>,
    /// The secrets that the job may have.
    pub(super) named: &'a NamedSecrets,
    pub(super) found: &'a mut RegistryInfo,
}

impl SettingsFilter<'_> {
    /// Returns what a job may have of `tree`, which is at the key `path` in the file.
    pub(super) fn filter(&mut self, path: &str, tree: &Value) -> Option<Value> {
        match tree {
            Value::Object(table) => {
                if let Some((name, url)) = tree["name"].as_str().zip(tree["url"].as_str()) {
                    let name = name.to_uppercase().replace(['-', '.'], "_");
                    let hosts = addresses::hosts_in(url).into_iter();
                    self.found.indexes.extend(hosts.map(|host| (name.clone(), host)));
                }
                let kept = table.iter().filter_map(|(key, value)| {
                    let key = without_userinfo(&self.expand_without_secrets(key)?);
                    let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                    Some((key, self.filter(&path, value)?))
                });
                Some(kept.collect())
                    .filter(|kept: &serde_json::Map<_, _>| !kept.is_empty())
                    .map(Value::Object)
            }
            Value::Array(items) => {
                let kept: Vec<_> =
                    items.iter().filter_map(|item| self.filter(path, item)).collect();
                (!kept.is_empty()).then(|| kept.into())
            }
            Value::String(text) => self.filter_text(path, text).map(Value::String),
            Value::Null => None,
            other => self.filter_text(path, &other.to_string()).map(|_| other.clone()),
        }
    }

    fn filter_text(&mut self, path: &str, text: &str) -> Option<String> {
        let kind = self.settings.kind_of(path);
        let used = if self.settings.expands { variables_in(text) } else { Vec::new() };
        if kind == Some(Kind::Address) {
            self.found.address_variables.extend(used.clone());
        }
        if self.settings.format != Format::Maven && self.expand(text, |_| None).is_none() {
            self.found.needed_variables.extend(used.clone());
        }
        let whole = self.expand(text, |name| env::var(name).ok());
        let is_granted = self.file.is_some_and(|file| self.named.has_file(file))
            || used.iter().any(|name| self.named.has_variable(name));
        match kind? {
            Kind::Credential => {
                self.note_credential(self.host_in_key(path).as_slice(), used.iter());
                let granted = self.open_file(&whole.filter(|_| is_granted)?);
                if !Path::new(&granted).is_file() {
                    let password = granted.split_once(':').map(|(_, password)| password.to_owned());
                    self.found.granted.extend(password.into_iter().chain([granted.clone()]));
                }
                Some(granted)
            }
            Kind::Login => whole.filter(|_| !self.named.is_empty()),
            Kind::Address => {
                let open = without_credentials(&self.expand_without_secrets(text)?);
                self.found.hosts.extend(addresses::hosts_in(&open));
                self.found.readable.extend(
                    addresses::folders_in(&open).into_iter().filter(|_| self.file.is_some()),
                );
                if whole.as_ref() != Some(&open) {
                    self.note_credential(
                        &addresses::hosts_in(&open),
                        used.iter().filter(|name| may_hold_credential(name)),
                    );
                }
                let granted = whole.filter(|_| is_granted);
                self.found
                    .granted
                    .extend(granted.iter().flat_map(|text| addresses::passwords_in(text)));
                Some(granted.unwrap_or(open))
            }
            Kind::File => Some(self.open_file(&self.expand_without_secrets(text)?)),
            Kind::Harmless => Some(without_userinfo(&self.expand_without_secrets(text)?)),
            Kind::Proxy => {
                let proxy = whole.filter(|proxy| !["", "false", "null"].contains(&proxy.trim()))?;
                self.found.proxy = Some(proxy);
                self.found.proxy_variables.extend(self.settings.proxy_variables.split_whitespace());
                None
            }
            Kind::NoProxy => {
                self.found.no_proxy = whole;
                None
            }
            Kind::Withheld => None,
        }
    }

    /// Returns the host that a credential's key names, as npm's, Yarn's and Bundler's do.
    fn host_in_key(&self, path: &str) -> Option<Host> {
        let host = match self.settings.format {
            Format::Bundler => path.strip_prefix("BUNDLE_")?.replace("___", "-").replace("__", "."),
            _ => {
                let host = path.split_once("//")?.1.split('/').next()?;
                host.split(":_").next()?.split(".npmAuth").next()?.to_owned()
            }
        };
        host.parse().ok()
    }

    /// Notes a credential. If it is kept in a variable, that variable is the entry to suggest,
    /// since it gives set-up nothing else.
    fn note_credential<'a>(&mut self, hosts: &[Host], variables: impl Iterator<Item = &'a String>) {
        let mut entries: Vec<_> = variables.cloned().collect();
        entries.extend(self.file.filter(|_| entries.is_empty()).map(super::secrets::entry_for));
        let programs = self.settings.programs;
        let credentials =
            entries.into_iter().map(|entry| Credential { entry, programs, hosts: hosts.to_vec() });
        self.found.credentials.extend(credentials);
    }

    /// Lets the job read a file, and returns its full path. A bare name is a program's, and stays.
    fn open_file(&mut self, written: &str) -> String {
        let Some(file) = self.file else { return written.to_owned() };
        let in_home = written.replace("${user.home}", "~");
        // Cargo resolves a path from the folder that holds `.cargo`, and the other tools from the
        // file's own folder.
        let beside = file.ancestors().skip(1).take(2).map(|folder| folder.join(written));
        let mut places =
            locate(&in_home).filter(|path| path.is_absolute()).into_iter().chain(beside);
        let Some(path) = places.find(|path| path.exists() && !written.is_empty()) else {
            return written.to_owned();
        };
        self.found.readable.insert(path.clone());
        path.to_string_lossy().into_owned()
    }

    /// Expands the variables in `text`, except those that may hold a secret.
    fn expand_without_secrets(&self, text: &str) -> Option<String> {
        self.expand(text, |name| {
            if may_hold_credential(name) { Some(WITHHELD.to_owned()) } else { env::var(name).ok() }
        })
    }

    fn expand(&self, text: &str, value_of: impl Fn(&str) -> Option<String>) -> Option<String> {
        if self.settings.expands { expand(text, value_of) } else { Some(text.to_owned()) }
    }
}
