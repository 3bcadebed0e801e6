"""How to reach the cluster. The command gets `kubeconfig` and `context`, for `producers.watcher.api.connect`."""

from collections.abc import Callable
from typing import Any

from podledger.options import FILE, option
from podledger.options.times import DURATION

_kubeconfig = option(
    "--kubeconfig", type=FILE, help="[default: $KUBECONFIG, ~/.kube/config, or else the pod's ServiceAccount]"
)
_context = option("--context", metavar="NAME", help="The kubeconfig's context.  [default: the current one]")

relist_every = option(
    "--relist-every",
    type=DURATION,
    default="1h",
    help="How often the watcher repeats its complete lists, which are where a replay can start.",
)


def kubernetes_options(command: Callable[..., Any]) -> Callable[..., Any]:
    return _kubeconfig(_context(command))
