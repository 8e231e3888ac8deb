//! Notices a CLI that has hung. One that waits for a tool prints nothing, and has not hung.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

pub(super) struct Silence {
    pub(super) limit: Duration,
    /// This value is sent again whenever the CLI prints anything.
    is_tool_running: watch::Sender<bool>,
}

impl Silence {
    pub(super) fn new(limit: Duration) -> Self {
        Self { limit, is_tool_running: watch::Sender::new(false) }
    }

    pub(super) fn reset(&self, is_tool_running: bool) {
        self.is_tool_running.send_replace(is_tool_running);
    }

    /// Returns once the CLI has been silent for the limit with no tool running.
    pub(super) async fn expired(&self) {
        let mut news = self.is_tool_running.subscribe();
        loop {
            let is_tool_running = *news.borrow_and_update();
            if is_tool_running {
                _ = news.changed().await;
            } else if timeout(self.limit, news.changed()).await.is_err() {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_does_not_count_while_a_tool_runs() {
        let waiting = Silence::new(Duration::ZERO);
        let idle = Silence::new(Duration::ZERO);
        waiting.reset(true);
        let mut with_tool = std::pin::pin!(waiting.expired());
        tokio::select! {
            biased;
            () = &mut with_tool => panic!("a running tool was taken for silence"),
            () = idle.expired() => {}
        }
        waiting.reset(false);
        with_tool.await;
    }
}
