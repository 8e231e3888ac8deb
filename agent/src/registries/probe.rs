//! Finds out where a project's package managers get their packages, by having each fetch one.
//!
//! Their built-in registries are in no file, an index may send its downloads to another host, and
//! many projects have no set-up that would show either. A probe runs as set-up on the base does, so
//! the hosts that it reaches are recorded. It runs nothing that it fetches, and uses an empty
//! cache, since with a warm one it would reach no host.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::{Duration, Instant, SystemTime};

use agb_model::Host;
use agb_model::text::{digest, one_line};
use agb_process::Ending;

use crate::confinement::JobKind;
use crate::fault::Result;
use crate::job::shell::{Script, Shell};
use crate::patterns::matches_wildcards;

/// The file in the mirror that lists the probes that need not run yet, each with the time until then.
const RECORD: &str = "agb-probes";
const TIME_LIMIT: Duration = Duration::from_mins(3);
/// The pause after a probe has failed. The machine may have been offline, or the registry may lack
/// the package.
const AFTER_FAILURE: Duration = Duration::from_mins(10);
/// A failed probe also pauses this many times as long as it took, since it is slow where a firewall
/// drops packets.
const PAUSES_PER_TRY: u32 = 100;
/// The pause after a probe has passed. It is repeated because registries move their downloads now
/// and then.
const AFTER_SUCCESS: Duration = Duration::from_hours(30 * 24);

struct Probe {
    /// Patterns of the files that show the ecosystem.
    manifests: &'static str,
    /// Programs, each with its shell line. The line of the first one that is on the `PATH` is run.
    lines: &'static [(&'static str, &'static str)],
}

/// The line for pip. It runs outside the project, whose own files could stand in for pip's modules.
/// It does nothing in an environment of uv's, which has no pip.
macro_rules! pip {
    ($start:literal) => {
        concat!(
            r#"cd "$TMPDIR" && "#,
            $start,
            " --version || exit 0; ",
            $start,
            " download six --no-deps --only-binary :all: --no-cache-dir --no-input --retries 0 \
             --disable-pip-version-check"
        )
    };
}

const PYTHON: &str = "pyproject.toml requirements*.txt setup.py Pipfile";

const PROBES: &[Probe] = &[
    Probe {
        manifests: "package.json",
        lines: &[
            (
                "npm",
                r#"npm pack ms --dry-run --ignore-scripts --force --cache="$TMPDIR" --fetch-retries=0 --fetch-timeout=20000 --no-update-notifier"#,
            ),
            (
                "pnpm",
                r#"cd "$TMPDIR" && echo {} >package.json && pnpm add ms --ignore-scripts --store-dir=store --config.cache-dir=cache --config.fetch-retries=0"#,
            ),
            (
                "bun",
                r#"cd "$TMPDIR" && echo {} >package.json && bun add ms --ignore-scripts --cache-dir=cache"#,
            ),
        ],
    },
    // Yarn's built-in registry is not npm's.
    Probe {
        manifests: ".yarnrc .yarnrc.yml yarn.lock",
        lines: &[(
            "yarn",
            "YARN_HTTP_RETRY=0 yarn npm info ms --fields name || yarn info ms name --network-timeout 5000",
        )],
    },
    Probe {
        manifests: PYTHON,
        lines: &[
            ("python3", pip!("python3 -m pip")),
            ("python", pip!("python -m pip")),
            ("pip", pip!("pip")),
        ],
    },
    Probe {
        manifests: PYTHON,
        lines: &[(
            "uv",
            r#"UV_HTTP_RETRIES=0 uv pip install six --no-deps --no-build --no-cache --no-python-downloads --target "$TMPDIR/six""#,
        )],
    },
    Probe {
        manifests: "Cargo.toml",
        lines: &[(
            "cargo",
            r#"printf '[package]\nname = "probe"\nversion = "0.0.0"\n[lib]\npath = "none.rs"\n[dependencies]\nitoa = "1"\n[workspace]\n' >"$TMPDIR/Cargo.toml"
for file in ~/.cargo/*.toml; do [ ! -f "$file" ] || ln -s "$file" "$TMPDIR"; done
export CARGO_NET_RETRY=0; cargo fetch; CARGO_HOME=$TMPDIR cargo fetch --manifest-path "$TMPDIR/Cargo.toml""#,
        )],
    },
    Probe {
        manifests: "go.mod",
        lines: &[(
            "go",
            // A proxy hands large modules, and only those, to a storage host.
            r#"go mod download; cd "$TMPDIR" && GOPATH=$TMPDIR/go GOFLAGS=-modcacherw go mod download golang.org/x/text@v0.14.0"#,
        )],
    },
    Probe {
        manifests: "pom.xml",
        lines: &[
            (
                "mvn",
                r#"mvn --batch-mode --quiet --non-recursive -Dmaven.repo.local="$TMPDIR" invalid.agb:probe:1:none; :"#,
            ),
            (
                "java",
                r#"./mvnw --batch-mode --quiet --non-recursive -Dmaven.repo.local="$TMPDIR" invalid.agb:probe:1:none; :"#,
            ),
        ],
    },
    Probe {
        manifests: "settings.gradle* build.gradle*",
        lines: &[(
            "java",
            r#"gradle=gradle; [ ! -x gradlew ] || gradle=./gradlew; $gradle --no-daemon --quiet --refresh-dependencies buildEnvironment dependencies"#,
        )],
    },
    Probe {
        manifests: "Gemfile",
        lines: &[("gem", r#"cd "$TMPDIR" && GEM_SPEC_CACHE=$TMPDIR gem fetch rake"#)],
    },
    Probe {
        manifests: "composer.json",
        lines: &[(
            "composer",
            "composer show --all --no-cache --no-interaction --no-plugins psr/log",
        )],
    },
    Probe {
        manifests: "Package.swift",
        lines: &[("swift", "swift package --disable-sandbox resolve")],
    },
];

pub(super) fn manifests() -> impl Iterator<Item = &'static str> {
    PROBES.iter().map(|probe| probe.manifests)
}

/// Runs the probes that are due, in a worktree that holds the base. `hosts` are the registries that
/// the settings name: when those change, all is due. Returns whether any has run.
pub(super) async fn run_due(
    shell: &Shell<'_>,
    manifests: &[String],
    hosts: &BTreeSet<Host>,
) -> Result<bool> {
    let record = shell.worktree.mirror().path().join(RECORD);
    let turn = shell.agent.probe_locks.of(shell.task.repo.as_str());
    let _turn = shell.assignment.unless_stopped(turn.lock()).await?;
    let json = fs::read(&record).unwrap_or_default();
    let mut next_runs: BTreeMap<String, SystemTime> =
        serde_json::from_slice(&json).unwrap_or_default();
    next_runs.retain(|_, until| *until > SystemTime::now());

    let settings = format!("{hosts:?} {:?}", shell.task.check_policy.secrets);
    let mut has_run = false;
    for (dir, program, line) in PROBES.iter().filter_map(|probe| probe.for_project(manifests)) {
        let key = digest(&[line, &settings]);
        if next_runs.contains_key(&key) {
            continue;
        }
        let kind = JobKind::SetUp { is_on_base: true, is_first_step: false };
        let script = Script { dir, kind, ..Script::new(line, TIME_LIMIT) };
        let began = Instant::now();
        let (rest, outcome) = match shell.run_quietly(script).await? {
            (Ending::Exited(0), _) => (AFTER_SUCCESS, String::new()),
            (_, output) => (
                AFTER_FAILURE.max(began.elapsed() * PAUSES_PER_TRY),
                format!(", and it failed: {}", one_line(&output, 300)),
            ),
        };
        shell.assignment.log_note(format_args!(
            "asked {program} for a package, to learn its registries{outcome}"
        ));
        next_runs.insert(key, SystemTime::now() + rest);
        fs::write(&record, serde_json::to_vec(&next_runs)?)?;
        has_run = true;
    }
    Ok(has_run)
}

impl Probe {
    /// Returns the folder of the topmost manifest, the program to ask there, and its line.
    fn for_project<'a>(
        &self,
        manifests: &'a [String],
    ) -> Option<(&'a str, &'static str, &'static str)> {
        let mut split = manifests.iter().map(|path| path.rsplit_once('/').unwrap_or(("", path)));
        let (dir, _) = split.find(|(_, name)| matches_wildcards(name, self.manifests))?;
        let (program, line) =
            self.lines.iter().find(|(program, _)| which::which(program).is_ok())?;
        Some((dir, program, line))
    }
}
