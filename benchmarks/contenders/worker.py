"""podledger's own command, which says when its first batch arrives. With TIMELINES_ONLY it runs no other stage."""

import os
import time

from podledger.cli import main
from streams.agents.shard import Shard
from streams.ledger import Ledger

receive, use_stages = Shard.receive, Ledger._use_stages


def receive_first(shard, batch):
    Shard.receive = receive
    print(f"began={time.process_time()}", flush=True)
    receive(shard, batch)


Shard.receive = receive_first
if os.environ.get("TIMELINES_ONLY"):
    Ledger._use_stages = lambda ledger, stages: use_stages(ledger, [])
main()
