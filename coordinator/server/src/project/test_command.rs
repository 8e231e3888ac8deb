//! A project's test command, for one that names no gate, from the files at the top of its base.

use agb_git::Snapshot;
use anyhow::Result;

use super::packages::{Manifests, Suggestion, cargo, node, uv};

/// Xcode has sandboxes for manifests, plug-ins, scripts and macros, and none can start inside agb's.
const NO_XCODE_SANDBOXES: &str = "-IDEPackageSupportDisableManifestSandbox=1 \
    -IDEPackageSupportDisablePluginExecutionSandbox=1 ENABLE_USER_SCRIPT_SANDBOXING=NO \
    'OTHER_SWIFT_FLAGS=$(inherited) -disable-sandbox'";

/// Returns the command, and the file that suggested it.
pub async fn find(snapshot: &Snapshot) -> Result<Option<(String, String)>> {
    let base = Manifests::read(snapshot).await?;
    if let Some((command, file)) = suggest(&base) {
        return Ok(Some((command, file.to_owned())));
    }
    let Some(project) = top_folder(base.files(), ".xcodeproj") else { return Ok(None) };
    let file = format!("{project}/project.pbxproj");
    let settings = if base.has(&file) { snapshot.read(&file).await? } else { String::new() };
    Ok(Some((xcodebuild(base.files(), project, &settings)?, project.to_owned())))
}

fn suggest(base: &Manifests) -> Option<Suggestion> {
    let by = |file: &'static str, sign: &str, command: &str| {
        let has_sign = base.has(file) && format!("\n{}", base.text(file)).contains(sign);
        has_sign.then(|| (command.to_owned(), file))
    };
    cargo::test(base)
        .or_else(|| by("go.mod", "", "go test -v ./..."))
        // SwiftPM's own sandbox cannot start inside agb's.
        .or_else(|| by("Package.swift", "", "swift test --disable-sandbox"))
        .or_else(|| node::test(base))
        .or_else(|| uv::test(base))
        .or_else(|| by("pytest.ini", "", "pytest"))
        .or_else(|| by("pyproject.toml", "pytest", "pytest"))
        .or_else(|| by("setup.cfg", "pytest", "pytest"))
        .or_else(|| by("conftest.py", "", "pytest"))
        .or_else(|| by("Makefile", "\ntest:", "make test"))
        .or_else(|| by("tox.ini", "pytest", "pytest"))
}

fn top_folder<'a>(files: &'a [String], ending: &str) -> Option<&'a str> {
    files
        .iter()
        .filter_map(|file| Some(file.split_once('/')?.0))
        .find(|folder| folder.ends_with(ending))
}

/// Returns the command for an Xcode project. Xcode names a project's first scheme after the
/// project, and an app for iOS needs a simulator by name.
fn xcodebuild(files: &[String], project: &str, settings: &str) -> Result<String> {
    let folder = format!("{project}/xcshareddata/xcschemes/");
    let schemes =
        files.iter().filter_map(|file| file.strip_prefix(&folder)?.strip_suffix(".xcscheme"));
    let own = project.trim_end_matches(".xcodeproj");
    let scheme = schemes.min_by_key(|scheme| *scheme != own).unwrap_or(own);
    let container = top_folder(files, ".xcworkspace")
        .map_or(["-project", project], |workspace| ["-workspace", workspace]);
    let destination = if settings.contains("SDKROOT = iphoneos") {
        r#""platform=iOS Simulator,name=$(xcrun simctl list devices available | sed -n 's/^ *\(iPhone.*\) ([0-9A-F-]*) .*/\1/p' | tail -n 1)""#
    } else {
        "platform=macOS"
    };
    let words = shlex::try_join(container.into_iter().chain(["-scheme", scheme]))?;
    Ok(format!("xcodebuild test {words} -destination {destination} {NO_XCODE_SANDBOXES}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tox_file_suggests_pytest_if_it_names_it_and_nothing_else_suggests_a_command() {
        let runs_pytest = ("tox.ini", "[testenv]\ncommands = pytest {posargs}");
        for (files, expected) in [
            (&[runs_pytest][..], Some("pytest")),
            (&[("tox.ini", "[flake8]\nmax-line-length = 100")], None),
            (&[runs_pytest, ("Makefile", "test:\n\ttox")], Some("make test")),
        ] {
            let command = suggest(&Manifests::of(files)).map(|(command, _)| command);
            assert_eq!(command.as_deref(), expected, "{files:?}");
        }
    }

    #[test]
    fn an_xcode_project_is_tested_by_its_own_scheme_in_its_workspace() {
        let schemes = ["Alpha", "My $hop"]
            .map(|name| format!("My $hop.xcodeproj/xcshareddata/xcschemes/{name}.xcscheme"));
        let command = xcodebuild(&schemes, "My $hop.xcodeproj", "").unwrap();
        assert!(command.starts_with("xcodebuild test -project 'My $hop.xcodeproj' -scheme 'My $hop' -destination platform=macOS "));
        let last = shlex::split(&command).unwrap().pop().unwrap();
        assert_eq!(last, "OTHER_SWIFT_FLAGS=$(inherited) -disable-sandbox");

        let files = ["Shop.xcworkspace/contents.xcworkspacedata".to_owned()];
        let command = xcodebuild(&files, "Shop.xcodeproj", "SDKROOT = iphoneos;").unwrap();
        assert!(
            command
                .contains(r#"-workspace Shop.xcworkspace -scheme Shop -destination "platform=iOS"#)
        );
    }
}
