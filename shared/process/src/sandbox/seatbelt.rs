//! The options for `sandbox-exec`. This has never run on a Mac.
//!
//! In a profile, the last rule that matches wins. Paths are passed as parameters, so none is quoted.

use std::ffi::OsString;

use super::{Reach, Walls};

pub(super) const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// Apple's tools take their temporary and cache folders from the system, whatever `TMPDIR` says.
/// The folder that is denied last holds the socket of ssh-agent.
const START: &str = r#"(version 1)
(allow default)
(deny file-write*)
(allow file-write* (subpath "/dev") (subpath "/private/tmp") (subpath "/private/var/folders"))
(deny appleevent-send lsopen job-creation)
(deny network-outbound (remote unix-socket (path-regex #"/com\.apple\.launchd\.")))
"#;

const OFFLINE: &str = r#"(deny network-outbound (remote ip "*:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;

/// `walls` has real paths, the shortest first.
pub(super) fn options(walls: &Walls) -> Vec<OsString> {
    let (mut options, mut profile) = (Vec::new(), START.to_owned());
    for (index, (path, reach)) in walls.rules.iter().enumerate() {
        let mut parameter = OsString::from(format!("PATH_{index}="));
        parameter.push(path);
        options.extend(["-D".into(), parameter]);
        let place = format!(r#"(subpath (param "PATH_{index}"))"#);
        // Metadata stays readable, or no path through a hidden folder could be resolved.
        profile += &match reach {
            Reach::Hidden => format!(
                "(deny file-read-data file-write* {place})\n(deny network-outbound (remote unix-socket {place}))\n"
            ),
            Reach::Read => format!("(allow file-read-data {place})\n(deny file-write* {place})\n"),
            Reach::Write => format!(
                "(allow file-read-data file-write* {place})\n(allow network-outbound (remote unix-socket {place}))\n"
            ),
        };
    }
    if !walls.has_network {
        profile += OFFLINE;
    }
    options.extend(["-p".into(), profile.into()]);
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_never_part_of_the_profile_and_a_longer_one_comes_later() {
        let (home, worktree) = (r#"/a") (allow default"#, r#"/a") (allow default/work"#);
        let rules = vec![(home.into(), Reach::Hidden), (worktree.into(), Reach::Write)];
        let options = options(&Walls { rules, has_network: true });
        assert_eq!(
            options[..5],
            ["-D", &format!("PATH_0={home}"), "-D", &format!("PATH_1={worktree}"), "-p"]
        );
        let profile = options[5].to_str().unwrap();
        let place = |rule: &str| profile.find(rule).unwrap();
        assert!(
            place(r#"(deny file-read-data file-write* (subpath (param "PATH_0")"#)
                < place(r#"(allow file-read-data file-write* (subpath (param "PATH_1")"#)
        );
        assert!(!profile.contains(home) && !profile.contains("remote ip"));
    }
}
