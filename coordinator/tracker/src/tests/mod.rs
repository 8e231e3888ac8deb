mod bodies;
mod comments;
mod frontier;
mod fuzzing;
mod hidden;
mod trust;

use crate::{Issue, Site};

fn site() -> Site {
    Site::new(None, "https://github.com/acme/shop/issues/15")
}

fn issue(number: u64, body: &str, labels: &[&str]) -> Issue {
    let labels = labels.iter().map(|&label| label.to_owned()).collect();
    Issue { number, body: body.to_owned(), labels, ..Issue::default() }
}
