"""Whether to write decisions as Kubernetes Events."""

from podledger.options import option

publish_events = option(
    "--publish-events",
    is_flag=True,
    help="Write advice as Kubernetes Events, for `kubectl describe`. Needs the permission to create Events.",
)
