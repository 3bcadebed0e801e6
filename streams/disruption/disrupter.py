"""Disruption passes."""

from streams.provisioning.provisioner import Provisioner
from streams.scheduling.fleet import Fleet
from streams.state.stage import Context, Stage


class Disrupter(Stage):
    def __init__(self, context: Context, fleet: Fleet, provisioner: Provisioner) -> None:
        self._cluster = context.cluster
