//! Keeping an HTTP listener in step with its setting, and showing in `status` why it is off.

use std::convert::Infallible;
use std::time::Duration;

use agb_model::settings::Coordinator;
use anyhow::Result;

use crate::ServerContext;
use crate::driver::Background;

const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// Runs `listen` anew whenever `setting` changes, or a while after it has failed.
pub(crate) async fn follow_setting<S: PartialEq + Clone, F: Future<Output = Result<Infallible>>>(
    server: &ServerContext,
    work: Background,
    setting: fn(&Coordinator) -> S,
    listen: impl Fn(S) -> F,
) -> Result<Infallible> {
    let mut settings = server.own_settings.subscribe();
    loop {
        let current = setting(&settings.borrow_and_update());

        let try_once = async {
            let Err(error) = listen(current.clone()).await;
            server.set_problem(work, Some(format!("the {work} is off: {error:#}"))).await;
            tokio::time::sleep(RETRY_PAUSE).await;
        };
        let changed =
            async { settings.wait_for(|settings| setting(settings) != current).await.map(drop) };
        tokio::select! {
            outcome = changed => outcome?,
            () = try_once => {}
        }
    }
}
