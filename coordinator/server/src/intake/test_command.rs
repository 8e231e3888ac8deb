//! A project's test command, for one that names no gate, from the files at the top of its base.

use agb_git::Snapshot;
use anyhow::Result;

/// A file, a text that it must hold, and the command that this suggests. The first match wins.
const SIGNS: [(&str, &str, &str); 12] = [
    ("Cargo.toml", "", "cargo test --no-fail-fast"),
    ("go.mod", "", "go test -v ./..."),
    // SwiftPM's own sandbox cannot start inside agb's.
    ("Package.swift", "", "swift test --disable-sandbox"),
    ("pnpm-lock.yaml", "", "pnpm test"),
    ("yarn.lock", "", "yarn test"),
    ("package.json", "\"test\"", "npm test"),
    ("uv.lock", "pytest", "uv run pytest"),
    ("pytest.ini", "", "pytest"),
    ("pyproject.toml", "pytest", "pytest"),
    ("setup.cfg", "pytest", "pytest"),
    ("conftest.py", "", "pytest"),
    ("Makefile", "\ntest:", "make test"),
];

/// The command, and the file that suggested it.
pub async fn find(base: &Snapshot) -> Result<Option<(String, String)>> {
    let files = base.files().await?;
    let read = async |file: &str| match files.iter().any(|it| it == file) {
        true => base.read(file).await.map(Some),
        false => Ok(None),
    };
    for (file, sign, command) in SIGNS {
        if read(file).await?.is_some_and(|text| format!("\n{text}").contains(sign)) {
            return Ok(Some((command.to_owned(), file.to_owned())));
        }
    }
    let Some(project) = top_folder(&files, ".xcodeproj") else { return Ok(None) };
    let settings = read(&format!("{project}/project.pbxproj")).await?;
    Ok(Some((xcodebuild(&files, project, &settings.unwrap_or_default())?, project.to_owned())))
}

fn top_folder<'a>(files: &'a [String], ending: &str) -> Option<&'a str> {
    files.iter().filter_map(|file| Some(file.split_once('/')?.0)).find(|it| it.ends_with(ending))
}

/// Xcode names a project's first scheme after it, and an app for iOS needs a simulator by name.
fn xcodebuild(files: &[String], project: &str, settings: &str) -> Result<String> {
    let folder = format!("{project}/xcshareddata/xcschemes/");
    let schemes = files.iter().filter_map(|it| it.strip_prefix(&folder)?.strip_suffix(".xcscheme"));
    let own = project.trim_end_matches(".xcodeproj");
    let scheme = schemes.min_by_key(|scheme| *scheme != own).unwrap_or(own);
    let container =
        top_folder(files, ".xcworkspace").map_or(["-project", project], |it| ["-workspace", it]);
    let destination = match settings.contains("SDKROOT = iphoneos") {
        true => {
            r#""platform=iOS Simulator,name=$(xcrun simctl list devices available | sed -n 's/^ *\(iPhone.*\) ([0-9A-F-]*) .*/\1/p' | tail -n 1)""#
        }
        false => "platform=macOS",
    };
    let words = shlex::try_join(container.into_iter().chain(["-scheme", scheme]))?;
    Ok(format!(
        "xcodebuild test {words} -destination {destination} -IDEPackageSupportDisableManifestSandbox=YES"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_xcode_project_is_tested_by_its_own_scheme_in_its_workspace() {
        let schemes = ["Alpha", "My $hop"]
            .map(|it| format!("My $hop.xcodeproj/xcshareddata/xcschemes/{it}.xcscheme"));
        let command = xcodebuild(&schemes, "My $hop.xcodeproj", "").unwrap();
        assert!(command.starts_with("xcodebuild test -project 'My $hop.xcodeproj' -scheme 'My $hop' -destination platform=macOS "));

        let files = ["Shop.xcworkspace/contents.xcworkspacedata".to_owned()];
        let command = xcodebuild(&files, "Shop.xcodeproj", "SDKROOT = iphoneos;").unwrap();
        assert!(
            command
                .contains(r#"-workspace Shop.xcworkspace -scheme Shop -destination "platform=iOS"#)
        );
    }
}
