//! Reads a list to its end, or fails: a caller never mistakes part of a list for the whole.
//!
//! Of a `next` link only the query is used, which holds the page number or the cursor. Its address
//! may not be ours: Gitea writes its `ROOT_URL` there, whichever address it was reached at.

use http::header::LINK;
use http::{HeaderMap, Method};
use serde::de::DeserializeOwned;

use crate::{Dialect, Error, Forge};

const MAX_PAGES: usize = 200;

impl Forge {
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        let (size_key, largest_size) = match self.dialect {
            Dialect::GitHub => ("per_page", "100"),
            Dialect::Gitea => ("limit", "50"),
        };
        let mut url = self.url(path);
        url.query_pairs_mut().extend_pairs(query).append_pair(size_key, largest_size);

        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let page = self.send::<Vec<T>>(Method::GET, &url, None).await?;
            items.extend(page.body);
            match next_query(&page.headers) {
                Some(query) => url.set_query(Some(query)),
                None => return Ok(items),
            }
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
