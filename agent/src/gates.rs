//! Running a project's gates. Only an exit with status 0 is a pass.

use agb_model::{Failure, Gates};

use crate::fault::Result;
use crate::shell::Shell;

/// Runs the gates in order, and returns the first failure.
pub(crate) async fn run(shell: &Shell<'_>, gates: &Gates) -> Result<Option<Failure>> {
    for gate in &gates.0 {
        let failure =
            shell.check(&format!("the {} gate", gate.name), &gate.command, gate.timeout).await?;
        if failure.is_some() {
            return Ok(failure);
        }
    }
    Ok(None)
}
