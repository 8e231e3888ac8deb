//! The addresses of submodules and Git LFS servers, in the forms that git-clone(1) lists.

use url::Url;

/// Resolves a submodule's `url` as git does: relative to `parent` if it starts with `./` or `../`.
pub(super) fn resolve(parent: &str, url: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.to_owned();
    }
    let mut start = parent.trim_end_matches("/.").trim_end_matches('/');
    let mut rest = url;
    let mut separator = "/";
    loop {
        if let Some(after) = rest.strip_prefix("./") {
            rest = after;
        } else if let Some(after) = rest.strip_prefix("../") {
            let end = start.rfind('/').or_else(|| start.rfind(':')).unwrap_or(0);
            separator = if start[end..].starts_with(':') { ":" } else { "/" };
            start = &start[..end];
            rest = after;
        } else {
            return format!("{start}{separator}{}", rest.trim_end_matches('/'));
        }
    }
}

/// Whether git can reach it without a remote helper, which would be a program of the address's
/// choosing.
pub(super) fn is_ordinary(url: &str) -> bool {
    let schemes = ["file", "git", "git+ssh", "http", "https", "ssh"];
    let names_helper = url.split_once("::").is_some_and(|(start, _)| !start.contains(['/', '[']));
    let is_known = parse(url).is_some_and(|url| schemes.contains(&url.scheme()));
    !names_helper && !url.starts_with('-') && !url.contains('\n') && (is_known || is_local(url))
}

pub(super) fn is_local(url: &str) -> bool {
    url.starts_with("file:") || url.split_once(':').is_none_or(|(start, _)| start.contains('/'))
}

/// The address at which the forge of `project` serves `url`, if `url` is on that forge. An ssh
/// address is, if it has the same host.
pub(super) fn on_same_forge(project: &str, url: &str) -> Option<String> {
    let project = Url::parse(project).ok()?;
    let url = parse(url)?;
    let site = project.origin().is_tuple().then(|| project.origin().ascii_serialization())?;
    // A forge may be in a folder of its server, before the owner's and the repository's names.
    let folder = project.path().trim_end_matches('/').rsplitn(3, '/').nth(2).unwrap_or_default();
    match url.scheme() {
        "http" | "https" => {
            let is_inside = url.path().starts_with(&format!("{folder}/"));
            (url.origin() == project.origin() && is_inside).then(|| format!("{site}{}", url.path()))
        }
        _ => {
            let is_same = url.host_str()?.eq_ignore_ascii_case(project.host_str()?);
            is_same.then(|| format!("{site}{folder}/{}", url.path().trim_start_matches('/')))
        }
    }
}

/// Removes the user and password from `url`, so that it can go into a message.
pub(super) fn without_login(url: &str) -> String {
    let Some(mut parsed) = Url::parse(url).ok().filter(|url| url.scheme().starts_with("http"))
    else {
        return url.to_owned();
    };
    _ = parsed.set_username("");
    _ = parsed.set_password(None);
    parsed.into()
}

/// Parses an address. `user@host:path` is read as an ssh address, and a path gives `None`.
fn parse(url: &str) -> Option<Url> {
    match url.contains("://") {
        true => Url::parse(url).ok(),
        false if is_local(url) => None,
        false => Url::parse(&format!("ssh://{}", url.replacen(':', "/", 1))).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_address_starts_from_its_parents() {
        for (parent, url, resolved) in [
            ("https://h/acme/shop.git", "../lib.git", "https://h/acme/lib.git"),
            ("https://h/acme/shop/", "./../../other/lib/", "https://h/other/lib"),
            ("git@h:acme/shop.git", "../../other/lib", "git@h:other/lib"),
            ("/srv/shop", "./lib", "/srv/shop/lib"),
            ("/srv/shop", "https://h/lib", "https://h/lib"),
        ] {
            assert_eq!(resolve(parent, url), resolved);
        }
    }

    #[test]
    fn only_the_same_server_and_folder_count_as_the_same_forge() {
        let lib = Some("https://h.lan/git/acme/lib.git");
        for (url, served) in [
            ("https://me@H.lan:443/git/acme/lib.git", lib),
            ("git@h.lan:acme/lib.git", lib),
            ("ssh://git@h.lan:2222/acme/lib.git", lib),
            ("http://h.lan/git/acme/lib.git", None),
            ("https://h.lan:8443/git/acme/lib.git", None),
            ("https://h.lan/git/../blog/lib.git", None),
            ("https://h.lan@other.lan/git/acme/lib.git", None),
            ("https://h.lan.other.lan/git/acme/lib.git", None),
            ("/git/acme/lib.git", None),
        ] {
            let found = on_same_forge("https://h.lan/git/acme/shop.git", url);
            assert_eq!(found.as_deref(), served, "{url}");
        }
    }

    #[test]
    fn an_address_cannot_name_a_program_or_an_option() {
        for url in ["ext::sh -c id", "fd::3", "-u./x", "s3://bucket/lib"] {
            assert!(!is_ordinary(url), "{url}");
        }
        for url in ["git@h:acme/lib", "http://[::1]:3000/lib", "/srv/a::b", "file:///srv/lib"] {
            assert!(is_ordinary(url), "{url}");
        }
    }
}
