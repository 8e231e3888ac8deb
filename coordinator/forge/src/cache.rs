//! Answers that are kept for conditional requests. GitHub charges nothing for "not modified".

use std::collections::HashMap;
use std::sync::Arc;

use http::Response;
use http::header::{ETAG, HeaderValue};
use url::Url;

const MAX_BYTES: usize = 32 << 20;
/// What an answer costs besides its body.
const OVERHEAD_BYTES: usize = 2 << 10;

/// When `recent` is full it replaces `older`, so what is asked for again and again stays.
#[derive(Default)]
pub(crate) struct Cache {
    recent: HashMap<Url, Known>,
    recent_bytes: usize,
    older: HashMap<Url, Known>,
}

#[derive(Clone)]
pub(crate) struct Known {
    pub(crate) etag: HeaderValue,
    pub(crate) response: Arc<Response<String>>,
}

impl Cache {
    pub(crate) fn get(&self, url: &Url) -> Option<Known> {
        self.recent.get(url).or_else(|| self.older.get(url)).cloned()
    }

    pub(crate) fn keep(&mut self, url: &Url, response: &Arc<Response<String>>) {
        let Some(etag) = response.headers().get(ETAG).cloned() else { return };
        let size = |response: &Response<String>| response.body().len() + OVERHEAD_BYTES;
        let replaced = self.recent.insert(url.clone(), Known { etag, response: response.clone() });
        self.recent_bytes += size(response);
        self.recent_bytes -= replaced.map_or(0, |known| size(&known.response));
        if self.recent_bytes > MAX_BYTES {
            self.older = std::mem::take(&mut self.recent);
            self.recent_bytes = 0;
        }
    }
}
