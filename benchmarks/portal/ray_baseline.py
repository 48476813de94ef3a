"""Runs on a warm Ray head, and prints how long its Jobs API takes."""

import asyncio
import json
import os
import time

from ray.job_submission import JobSubmissionClient

TICKS = """python -u -c "
import time
for _ in range(100): print('tick', time.time()); time.sleep(0.1)"
"""


async def main() -> None:
    client, first_line, delays = JobSubmissionClient(os.environ.get("RAY_API_SERVER_ADDRESS")), [], []
    for _ in range(9):
        began, job_id = time.time(), client.submit_job(entrypoint="echo first $((1 + 1))")
        seen = [time.time() async for text in client.tail_job_logs(job_id) if "first 2" in text]
        first_line.append(1000 * (seen[0] - began))
    async for text in client.tail_job_logs(client.submit_job(entrypoint=TICKS)):
        delays += [1000 * (time.time() - float(line[5:])) for line in text.splitlines() if line.startswith("tick ")]
    print(json.dumps({"first_line": first_line[1:], "delays": delays}))


if __name__ == "__main__":
    asyncio.run(main())
