//! What a job must be able to read, so that the programs on its `PATH` work.
//!
//! That is each folder on the `PATH`, and the installation that each program in it belongs to. A
//! folder that merely has a `bin` in it, as a home or `~/.cargo` does, is no installation.

use std::collections::{BTreeMap, BTreeSet};
use std::env::{split_paths, var_os};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use agb_git::Mirror;
use agb_process::{PathAccess, is_system_path};

use super::places::{locate, owners_home};

/// Where a program keeps toolchains that are not beside it.
const KEPT_APART: [(&str, &str); 16] = [
    ("asdf", "~/.tool-versions"),
    ("cargo", "${RUSTUP_HOME:-~/.rustup}"),
    ("dotnet", "$DOTNET_ROOT"),
    ("go", "$GOROOT"),
    ("java", "$ANDROID_HOME"),
    ("java", "$JAVA_HOME"),
    ("java", "${SDKMAN_DIR:-~/.sdkman}/candidates"),
    ("mise", "${MISE_DATA_DIR:-~/.local/share/mise}"),
    ("node", "${NVM_DIR:-~/.nvm}"),
    ("python3", "${PYTHONUSERBASE:-~/.local}/lib"),
    ("ruby", "~/.gem/ruby"),
    ("ruby", "~/.local/share/gem/ruby"),
    ("uv", "${UV_PYTHON_INSTALL_DIR:-~/.local/share/uv/python}"),
    ("volta", "${VOLTA_HOME:-~/.volta}"),
    ("xcrun", "$DEVELOPER_DIR"),
    ("xcrun", "$SDKROOT"),
];

/// The variables that list libraries, headers or certificates.
const SEARCH_PATHS: &str = "CPATH GEM_HOME GEM_PATH LD_LIBRARY_PATH LIBRARY_PATH NODE_PATH \
    PKG_CONFIG_PATH PYTHONPATH CARGO_HTTP_CAINFO CURL_CA_BUNDLE GIT_SSL_CAINFO NIX_SSL_CERT_FILE \
    NODE_EXTRA_CA_CERTS NPM_CONFIG_CAFILE PIP_CERT REQUESTS_CA_BUNDLE SSL_CERT_DIR SSL_CERT_FILE";

/// The folders beside a `bin` from which its programs load libraries.
const LIBRARIES: [&str; 3] = ["lib", "lib64", "libexec"];
/// The further folders that Homebrew's programs need. Its `var` is left out, since it has the
/// owner's databases.
const HOMEBREW: [&str; 7] = ["Cellar", "Frameworks", "Library", "etc", "include", "opt", "share"];
/// Where npm, pip, rbenv and .NET keep credentials inside an installation.
const SETTINGS: [&str; 4] = ["etc/npmrc", "pip.conf", "vars", "corefx"];

type Rules = Vec<(PathBuf, PathAccess)>;

/// Remembers what it has found, since a `PATH` has thousands of programs.
#[derive(Default)]
pub(super) struct Toolchains {
    /// The latest scan of the `PATH`, with the time at which each of its folders had last changed.
    on_path: Mutex<(Vec<Option<SystemTime>>, PathScan)>,
    /// Whether a mirror and a checkout are of the same project, by their paths.
    same_project: Mutex<BTreeMap<(PathBuf, PathBuf), bool>>,
}

impl Toolchains {
    /// Returns the sandbox rules for a job that also runs `programs`. `agb_home` must have no link
    /// in it.
    pub(super) fn rules(
        &self,
        programs: &[PathBuf],
        agb_home: &Path,
        mirror: Option<&Mirror>,
    ) -> Rules {
        let folders: Vec<_> = split_paths(&var_os("PATH").unwrap_or_default()).collect();
        let times: Vec<_> =
            folders.iter().map(|folder| folder.metadata().ok()?.modified().ok()).collect();
        let mut known = self.on_path.lock().unwrap_or_else(PoisonError::into_inner);
        if known.0 != times {
            *known = (times, PathScan::of(&folders, agb_home));
        }
        let mut scan = known.1.clone();
        drop(known);
        programs.iter().for_each(|program| scan.add_named_program(program));
        let mut rules = scan.rules;
        rules.retain(|(place, _)| {
            !mirror.is_some_and(|mirror| self.is_owners_source(place, mirror))
        });
        rules
    }

    /// Returns whether `place` is a folder of the project in one of the owner's checkouts. An
    /// environment that is installed there is a toolchain like any other.
    fn is_owners_source(&self, place: &Path, mirror: &Mirror) -> bool {
        let Some(root) = place.ancestors().find(|folder| folder.join(".git").exists()) else {
            return false;
        };
        let mut inner = place.ancestors().take_while(|folder| *folder != root);
        let is_environment = |folder: &Path| {
            folder.ends_with("node_modules") || has_any(folder, &["pyvenv.cfg", "conda-meta"])
        };
        if !place.is_dir() || inner.any(is_environment) {
            return false;
        }
        let mut same_project = self.same_project.lock().unwrap_or_else(PoisonError::into_inner);
        let pair = (mirror.path().to_owned(), root.to_owned());
        *same_project.entry(pair).or_insert_with(|| mirror.checkout_around(root).is_some())
    }
}

#[derive(Clone, Default)]
struct PathScan {
    /// The owner's home and agb's. Neither they nor a folder above them is ever a toolchain.
    homes: Vec<PathBuf>,
    rules: Rules,
    /// The real paths of what `rules` let a job read.
    readable: BTreeSet<PathBuf>,
    visited: BTreeSet<PathBuf>,
}

impl PathScan {
    fn of(folders: &[PathBuf], agb_home: &Path) -> Self {
        let homes = owners_home().into_iter().chain([agb_home.to_owned()]).collect();
        let mut scan = Self { homes, ..Self::default() };
        let kept_apart = KEPT_APART.iter().filter(|(program, _)| which::which(program).is_ok());
        for place in kept_apart.filter_map(|(_, place)| locate(place)) {
            scan.add_installation(&place);
        }
        folders.iter().for_each(|folder| scan.add_bin(folder));
        for list in SEARCH_PATHS.split_whitespace().filter_map(var_os) {
            split_paths(&list).for_each(|place| _ = scan.read(&place));
        }
        scan
    }

    /// Lets jobs read `place`, unless it is missing or holds a home. Returns whether it did.
    fn read(&mut self, place: &Path) -> bool {
        let real = place.is_absolute().then(|| place.canonicalize().ok()).flatten();
        let Some(real) = real.filter(|real| !self.holds_a_home(real)) else { return false };
        self.rules.push((place.to_owned(), PathAccess::Read));
        self.readable.insert(real);
        true
    }

    fn holds_a_home(&self, folder: &Path) -> bool {
        self.homes.iter().any(|home| home.starts_with(folder))
    }

    /// Adds a folder of programs, with the installations that they belong to.
    fn add_bin(&mut self, folder: &Path) {
        let Some(real) = folder.canonicalize().ok().filter(|_| folder.is_absolute()) else {
            return;
        };
        if !self.visited.insert(folder.to_owned()) {
            return;
        }
        let is_system = is_system_path(&real);
        if self.read(folder) && !is_system {
            // pnpm keeps its own program in a folder with a dot.
            self.hide_private(folder, |entry| entry.is_file() && !is_executable(entry));
            // A link such as SDKMAN's `current` may be the way by which its programs find the rest.
            let is_plain = folder.file_name() == real.file_name() && !folder.is_symlink();
            self.add_surroundings(if is_plain { folder } else { &real });
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if !is_system || entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                self.add_program(&entry.path());
            }
        }
    }

    fn add_surroundings(&mut self, bin: &Path) {
        let (Some(prefix), Some(name)) = (bin.parent(), bin.file_name()) else { return };
        if name == "shims" || prefix.ends_with("node_modules") {
            return self.add_installation(prefix);
        }
        let is_home = prefix.canonicalize().is_ok_and(|real| self.holds_a_home(&real));
        if is_home || name != "bin" && name != "sbin" {
            return;
        }
        let is_homebrew = has_any(prefix, &["Cellar"]);
        // A checkout is somebody's source, unless it is laid out as a version manager is.
        let is_checkout = has_any(prefix, &[".git"]);
        if is_homebrew || prefix.ends_with(".local") || is_checkout && has_any(prefix, &["libexec"])
        {
            let parts = LIBRARIES.iter().chain(HOMEBREW.iter().filter(|_| is_homebrew));
            parts.for_each(|part| _ = self.read(&prefix.join(part)));
        } else if !is_checkout && has_any(prefix, &LIBRARIES) {
            self.add_installation(prefix);
        }
    }

    fn add_installation(&mut self, root: &Path) {
        // In `node_modules` the folders with a dot are programs and packages too.
        if self.read(root) && !root.ends_with("node_modules") {
            self.hide_private(root, |_| true);
        }
    }

    /// Hides a folder's settings, and those of its entries with a dot that `is_private`.
    fn hide_private(&mut self, root: &Path, is_private: fn(&Path) -> bool) {
        let entries = fs::read_dir(root).into_iter().flatten().flatten();
        let dotted = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."));
        let private = dotted
            .map(|entry| entry.path())
            .filter(|entry| is_private(entry))
            .chain(SETTINGS.map(|name| root.join(name)));
        self.rules.extend(
            private
                .filter(|path| path.exists() && !path.is_symlink())
                .map(|path| (path, PathAccess::Hidden)),
        );
    }

    /// Adds a program that is not looked up on the `PATH`. The folder that it is named in counts
    /// too, since a virtual environment's Python is a link to another.
    fn add_named_program(&mut self, program: &Path) {
        self.add_program(program);
        if let Some(folder) =
            program.parent().filter(|folder| folder.with_file_name("pyvenv.cfg").exists())
        {
            self.add_bin(folder);
        }
    }

    fn add_program(&mut self, program: &Path) {
        let Ok(real) = program.canonicalize() else { return };
        if !is_executable(&real) || !self.visited.insert(program.to_owned()) {
            return;
        }
        let is_hidden = self
            .rules
            .iter()
            .any(|(place, access)| *access == PathAccess::Hidden && real.starts_with(place));
        let is_readable = is_system_path(&real)
            || !is_hidden && real.ancestors().any(|place| self.readable.contains(place));
        // The links on the way to it must be there too.
        if !is_readable || program != real && !is_system_path(program) && is_system_path(&real) {
            self.read(program);
        }
        if let Some(folder) = real.parent().filter(|_| !is_readable) {
            match real.ancestors().filter(|place| place.ends_with("node_modules")).last() {
                Some(packages) => self.add_installation(packages),
                None if folder.ends_with("bin")
                    && has_any(&folder.with_file_name(""), &LIBRARIES) =>
                {
                    self.add_bin(folder)
                }
                None if folder.starts_with("/opt") && folder != "/opt" => {
                    self.add_installation(folder)
                }
                None => {}
            }
        }
        if let Some(interpreter) =
            Some(&real).filter(|real| !is_system_path(real)).and_then(|real| interpreter_of(real))
        {
            self.add_named_program(&interpreter);
        }
    }
}

fn has_any(folder: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| folder.join(name).exists())
}

pub(super) fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|status| status.is_file() && status.permissions().mode() & 0o111 != 0)
}

/// Returns the program on a script's `#!` line.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?).into_owned();
    line.split_whitespace().next().map(PathBuf::from).filter(|path| path.is_absolute())
}
