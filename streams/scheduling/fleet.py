"""The cluster's nodes, pools and instance types, indexed for scheduling."""

from streams.state.stage import Context, Stage


class Fleet(Stage):
    def __init__(self, context: Context) -> None:
        self.cluster = context.cluster
