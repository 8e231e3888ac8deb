//! Reads a list to its end, or fails, so that a caller never mistakes part of a list for the whole.
//!
//! Only the query of a `next` link is used, which holds the page number or the cursor. The rest may
//! not be our address: Gitea writes its `ROOT_URL` there, whichever address it was reached at.

use http::HeaderMap;
use http::header::LINK;
use serde::de::DeserializeOwned;

use crate::{Error, Forge};

pub(crate) const MAX_PAGES: usize = 200;

impl Forge {
    /// Reads every page of a list by following its links. Where Gitea sends no links, as for
    /// comments, it gives the whole list unless a page is named.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        let (size_key, largest_size) = self.dialect().page_size();
        let mut url = self.url(path);
        url.query_pairs_mut().extend_pairs(query).append_pair(size_key, largest_size);

        let mut items = Vec::new();
        for number in 1..=MAX_PAGES {
            // Gitea writes null for some empty lists.
            let page = self.connection.read::<Option<Vec<T>>>(&url).await?;
            let found = page.body.unwrap_or_default();
            let may_be_stale = page.is_cached && found.len() == 100;
            items.extend(found);
            let next = next_query(&page.headers).map_err(|error| Error::Unreadable {
                request: format!("GET {url}"),
                cause: format!("its Link header is invalid ({error})"),
            })?;
            match next {
                Some(query) => url.set_query(Some(&query)),
                // A full last page stays "not modified" even when a new page has come after it.
                None if may_be_stale => {
                    let next = (number + 1).to_string();
                    let pairs = [(size_key, largest_size), ("page", &next)];
                    url.query_pairs_mut().clear().extend_pairs(query).extend_pairs(pairs);
                }
                None => return Ok(items),
            }
        }
        Err(Error::TooManyPages { list: self.url(path).into(), limit: MAX_PAGES })
    }
}

/// The query of the next page, from a header like `<url>; rel="next", <url>; rel="last"`.
fn next_query(headers: &HeaderMap) -> parse_link_header::Result<Option<String>> {
    let values = headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok());
    for value in values.filter(|value| value.contains("next")) {
        if let Some(next) = parse_link_header::parse_with_rel(value)?.get("next") {
            return Ok(next.uri.query().map(str::to_owned));
        }
    }
    Ok(None)
}
