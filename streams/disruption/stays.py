"""Why each node stays, and since when. A `blocked` row is written only when a node's reasons change."""

from streams.disruption.reasons import REASONS, Why
from streams.disruption.tables import STAYS, Cause, Stay
from streams.log.decisions.disruption import Blocked
from streams.log.times import timestamp
from streams.scheduling.hosts import Host
from streams.state.stage import Context


class Stays:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.rows = context.cluster.tables[STAYS]

    def keep(self, host: Host, whys: list[Why]) -> None:
        """Of several with the same reason, the first counts."""
        details = dict(reversed(whys))
        known = self.rows.get(host.uid)
        before = known.causes if known else ()
        since = {cause.reason: cause.since for cause in before}
        now = self._context.cluster.now
        causes = tuple(
            Cause(reason, details[reason], since.get(reason, now)) for reason in REASONS if reason in details
        )
        stay = Stay(host.name, host.pool, host.price, host.price_estimated, causes)
        if not causes:
            self.rows.drop(host.uid)
        elif stay != known:
            self.rows.put(host.uid, stay)
            if causes != before:
                # Every row lists all reasons, so where one has only ended, repeating another tells of that.
                self._write(host, causes, [cause for cause in causes if cause not in before] or [causes[0]])

    def _write(self, host: Host, causes: tuple[Cause, ...], news: list[Cause]) -> None:
        reasons = tuple(cause.reason for cause in causes)
        self._context.decisions.extend(
            Blocked(
                **self._context.header("blocked", host.uid, cause.reason, cause.detail, *reasons),
                node=host.name,
                reason=cause.reason,
                detail=cause.detail,
                since=timestamp(cause.since),
                reasons=reasons,
                node_uid=host.uid,
            )
            for cause in news
        )
