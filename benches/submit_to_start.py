"""Prints how long HyperQueue takes from a submit to its program's start, in microseconds, once for
each line of input."""

import sys
import time
from pathlib import Path

from hyperqueue import Client, Job, LocalCluster
from hyperqueue.cluster import WorkerConfig


def submit_to_start(client: Client, output: Path) -> int:
    output.unlink(missing_ok=True)
    job = Job()
    job.program(["/bin/date", "+%s%N"], stdout=str(output), stderr=None)
    submitted = time.time_ns()
    client.submit(job)
    while not (output.exists() and output.read_text().endswith("\n")):
        time.sleep(0.02)
    return (int(output.read_text()) - submitted) // 1000


def main() -> None:
    with LocalCluster(worker_config=WorkerConfig(cores=2)) as cluster:
        client = cluster.client()
        for _ in sys.stdin:
            print("took", submit_to_start(client, Path("started").absolute()), flush=True)


if __name__ == "__main__":
    main()
