"""`podledger publish`."""

from pathlib import Path

import click

from podledger import options
from podledger.options.files import files_argument
from podledger.options.kafka import kafka_options
from podledger.options.policy import policy_options
from streams.errors import UserError
from streams.kafka.connection import Connection
from streams.log.policy import Settings

_AGAIN = "Run the same command again: it goes on from there."


@click.command(short_help="Write recordings to Kafka, with their own times.")
@files_argument(required=True)
@options.cluster(None, "Only this cluster, or the name for files of one cluster.  [default: the files', or default]")
@policy_options
@kafka_options()
def command(files: tuple[Path, ...], cluster: str | None, settings: Settings, connection: Connection) -> None:
    """Write FILE... to the source topics, for workers to fold. It reads what `replay` reads.

    Records that are not later than the cluster's log are skipped, so publishing twice counts nothing twice.
    Policy options are recorded in the log.
    """
    from podledger import terminal
    from podledger.replay.progress import print_notes, showing
    from podledger.running import run
    from producers.files.notes import Notes
    from producers.files.publishing import publish
    from producers.files.recordings import Recording, find_recordings
    from producers.kafka_log import kafka_log
    from producers.writer import Interrupted
    from streams.kafka.rewind import leads
    from streams.log.times import rfc3339

    async def publish_cluster(recording: Recording) -> None:
        name = recording.cluster
        async with kafka_log(connection, name, live=False) as writer:
            with showing("Publishing") as show:
                try:
                    records = recording.records(notes)
                    result = await publish(records, writer, settings, lambda count: show(count, recording.progress()))
                except Interrupted as error:
                    raise UserError(f"Publishing stopped: {error}. {_AGAIN}") from None
        if not (result.written or result.skipped):
            raise UserError("The files hold no records, so nothing was published. Check the command that wrote them.")
        line = f"{name}: published {result.written:,} records."
        if result.skipped:
            line += f" Skipped {result.skipped:,}, since its log had already reached {rfc3339(result.reached)}."
            line += " If these are of another cluster, name it with --cluster."
        if result.awaits_list:
            line += " Decisions pause until the recording's next complete list."
        for lead in (await leads(connection, name)).values():
            line += f" {terminal.ahead(name, lead)}"
        terminal.console().print(terminal.text(line), soft_wrap=True)

    async def publish_all() -> None:
        for recording in recordings:
            await publish_cluster(recording)

    notes, recordings = Notes(), find_recordings(files, cluster)
    try:
        if not run(publish_all()):
            raise UserError(f"Publishing was interrupted. {_AGAIN}")
    finally:
        print_notes(notes)
