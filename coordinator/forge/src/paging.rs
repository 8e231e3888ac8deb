//! Reads a list to its end, or fails: a caller never mistakes part of a list for the whole.
//!
//! Of a `next` link only the query is used, which holds the page number or the cursor. Its address
//! may not be ours: Gitea writes its `ROOT_URL` there, whichever address it was reached at.

use http::HeaderMap;
use http::header::LINK;
use serde::de::DeserializeOwned;

use crate::{Error, Forge};

pub(crate) const MAX_PAGES: usize = 200;

impl Forge {
    /// Where Gitea sends no links, as for comments, it gives the whole list unless a page is named.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        let (size_key, largest_size) =
            if self.is_gitea() { ("limit", "50") } else { ("per_page", "100") };
        let mut url = self.url(path);
        url.query_pairs_mut().extend_pairs(query).append_pair(size_key, largest_size);

        let mut items = Vec::new();
        for number in 1..=MAX_PAGES {
            // Gitea writes null for some empty lists.
            let page = self.connection.read::<Option<Vec<T>>>(&url).await?;
            let found = page.body.unwrap_or_default();
            let may_be_stale = page.is_kept && found.len() == 100;
            items.extend(found);
            match next_query(&page.headers) {
                Some(query) => url.set_query(Some(query)),
                // A full last page is "not modified" when a new one has come after it.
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

    /// For a list that Gitea always pages, and gives no links for.
    pub(crate) async fn count_pages<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<Vec<T>, Error> {
        let mut items = Vec::new();
        for number in 1..=MAX_PAGES {
            let page: Vec<T> = self.list(path, &[("page", &number.to_string())]).await?;
            if page.is_empty() {
                return Ok(items);
            }
            items.extend(page);
        }
        Err(Error::TooManyPages { list: self.url(path).into(), limit: MAX_PAGES })
    }
}

/// The query of the next page, from a header like `<url>; rel="next", <url>; rel="last"`.
fn next_query(headers: &HeaderMap) -> Option<&str> {
    let (url, _) = headers
        .get_all(LINK)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|links| links.split('<'))
        .filter_map(|link| link.split_once('>'))
        .find(|(_, parameters)| parameters.contains(r#"rel="next""#))?;
    url.split_once('?').map(|(_, query)| query)
}
