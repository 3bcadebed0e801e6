"""Provisioning passes."""

from streams.scheduling.fleet import Fleet
from streams.state.stage import Attempt, Context, Stage


class Provisioner(Stage):
    def __init__(self, context: Context, fleet: Fleet) -> None:
        self._cluster = context.cluster

    def run_pass(self) -> dict[str, Attempt]:
        return {uid: Attempt("") for uid, pod in self._cluster.pods.items() if pod.provisionable}
