import asyncio
from pathlib import Path

import click

from podledger import options
from podledger.running import run


@click.command("broker")
@options.option("--port", type=click.IntRange(1, 65535), default=9092, help="On loopback.")
@options.data_dir
@options.cluster(None, "Has no effect: a broker serves every cluster.")
def command(port: int, data_dir: Path, cluster: str | None) -> None:
    """Run a local single-node Apache Kafka.

    It is fetched once and needs neither Java nor Docker. Its data survives a restart.
    """
    from podledger.broker.local import local_broker

    async def serve() -> None:
        async with local_broker(data_dir, port) as address:
            click.echo(f"Kafka is ready at {address}. Stop it with Ctrl-C.")
            await asyncio.Future()

    run(serve())
