//! Running a project's gates. Only an exit with status 0 is a pass.

use agb_model::{Cause, Failure, Gates};
use agb_process::Ending;

use crate::fault::Result;
use crate::shell::{Shell, describe};
use crate::transcript::Transcript;

/// Runs the gates in order, and returns the first failure.
pub(crate) async fn run(shell: &Shell<'_>, gates: &Gates) -> Result<Option<Failure>> {
    for gate in &gates.0 {
        shell.assignment.say(format_args!("{} gate: {}", gate.name, gate.command));
        let job = shell.script(&gate.command, gate.timeout);
        let (limits, mut transcript) = (job.limits, Transcript::new(shell.assignment));
        let ending = shell.run(job, |_, bytes| transcript.write(bytes)).await;
        let (output, ending) = (transcript.close(), ending?);
        if ending != Ending::Exited(0) {
            let (name, command) = (&gate.name, &gate.command);
            let summary =
                format!("the {name} gate failed: `{command}` {}", describe(ending, &limits));
            return Ok(Some(Failure::new(Cause::GateFailed, summary).with_evidence(&output)));
        }
    }
    Ok(None)
}
