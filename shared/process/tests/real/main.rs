//! Tests with real processes. This executable is also the keeper, and plays the parts in `roles`.

#![allow(clippy::unwrap_used, reason = "clippy does not know that these functions are tests")]

mod crashes;
mod endings;
mod fixture;
mod leftovers;
mod machine;
mod roles;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

/// Lists a module's tests, each an `async fn(Fixture)`.
macro_rules! trials {
    ($($(#[$only:meta])? $test:ident),* $(,)?) => {
        pub(crate) fn trials() -> Vec<libtest_mimic::Trial> {
            vec![$($(#[$only])? $crate::trial(module_path!(), stringify!($test), $test)),*]
        }
    };
}
pub(crate) use trials;

fn trial(
    module: &str,
    name: &str,
    test: impl AsyncFnOnce(fixture::Fixture) + Send + 'static,
) -> Trial {
    Trial::test(format!("{}::{name}", module.trim_start_matches("real::")), || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let test = test(fixture::Fixture::new().await);
            Ok(tokio::time::timeout(fixture::NEVER, test).await?)
        })
    })
}

fn main() -> ExitCode {
    agb_process::serve_as_keeper_if_asked();
    roles::play_if_asked();
    let trials = [endings::trials(), leftovers::trials(), crashes::trials(), machine::trials()];
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit_code()
}
