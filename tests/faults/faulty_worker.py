"""A real worker that can be made to kill or freeze itself at an exact step of its work.

Writing `STEP SIGNAL` to the file that FAULT_FILE names arms it. The file is removed when the fault strikes.
"""

import os
import signal
from pathlib import Path

from podledger.cli import main
from streams.agents import shard
from streams.kafka import changelog, sending

STEPS = ("after outputs", "after rows", "after commit", "during recovery")


def reach(step):
    armed = Path(os.environ["FAULT_FILE"])
    if armed.exists() and (order := armed.read_text()).startswith(step):
        armed.unlink()
        os.kill(os.getpid(), signal.Signals[order.split()[-1]])


def install():
    deliver, commit, decode_rows = sending.deliver, shard.commit, changelog.decode_rows

    async def deliver_in_two(producer, messages):
        rows = {target: sent for target, sent in messages.items() if target.topic.endswith(".changelog")}
        await deliver(producer, {target: sent for target, sent in messages.items() if target not in rows})
        if len(messages) > len(rows):
            reach("after outputs")
        await deliver(producer, rows)
        reach("after rows")

    async def commit_and_tell(*arguments):
        await commit(*arguments)
        reach("after commit")

    def decode_and_tell(rows):
        reach("during recovery")
        return decode_rows(rows)

    sending.deliver, shard.commit, changelog.decode_rows = deliver_in_two, commit_and_tell, decode_and_tell


if __name__ == "__main__":
    install()
    main()
