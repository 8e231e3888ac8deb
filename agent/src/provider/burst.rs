//! Many tiny calls at once, each in an empty folder and in the read-only form.

use agb_model::{Burst, Miss, Trial, Usage};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::converse::{Reply, converse};
use super::{Access, Order};
use crate::Site;
use crate::fault::Fault;
use crate::scratch::Scratch;

pub(crate) async fn burst(site: &Site, burst: &Burst, stop: &CancellationToken) -> Vec<Trial> {
    futures_util::future::join_all((0..burst.width).map(|_| trial(site, burst, stop))).await
}

async fn trial(site: &Site, burst: &Burst, stop: &CancellationToken) -> Trial {
    let start = Instant::now();
    let (failure, usage, resets_at) = match Scratch::new() {
        Err(error) => (Some(Fault::from(error).0), Usage::default(), None),
        Ok(folder) => {
            let order = Order {
                callee: &burst.callee,
                prompt: "Reply with the one word: ok\n",
                player: "the provider",
                dir: folder.path(),
                worktree: None,
                is_sandboxed: matches!(site.sandbox(), Ok(Some(_))),
                access: Access::ReadOnly,
                resume: None,
                time_limit: burst.time_limit,
                env: &[("AGB_ROLE".to_owned(), "probe".to_owned())],
            };
            let Reply { answer, heard } = converse(site, &order, stop, &mut |_| {}).await;
            (answer.err(), heard.usage, heard.resets_at)
        }
    };
    Trial { time: start.elapsed(), usage, miss: failure.map(|it| Miss::new(&it, resets_at)) }
}
