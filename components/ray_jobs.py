"""Run a command on a Ray cluster that this machine is not part of, as a Kubeflow pod is not."""

import asyncio
import time

from ray.job_submission import JobStatus, JobSubmissionClient

from afterclick.errors import AfterclickError


def run_job(address: str, command: str) -> None:
    """Print the job's output as it comes. The job has the cluster's environment, so no secret is sent."""
    try:
        client = JobSubmissionClient(address)
    except ConnectionError as error:
        raise AfterclickError(f"Cannot reach Ray's job server at {address}.") from error
    job = client.submit_job(entrypoint=command)
    try:
        asyncio.run(_print_output(client, job))
        while not (info := client.get_job_info(job)).status.is_terminal():
            time.sleep(0.5)
    except BaseException:
        client.stop_job(job)  # or it would hold the GPUs, and race this step's retry
        raise
    if info.status != JobStatus.SUCCEEDED:
        raise AfterclickError(f"Ray job {job} ended as {info.status}.")


async def _print_output(client: JobSubmissionClient, job: str) -> None:
    async for text in client.tail_job_logs(job):
        print(text, end="", flush=True)
