"""The timeline job of the baselines: first write wins, and each latency comes out once."""

from datetime import datetime


def stamp(timeline, at, pod):
    """Changes `timeline`, and returns whether it did and the latencies that are now known."""
    conditions = {condition["type"]: condition for condition in pod.get("status", {}).get("conditions", ())}
    happened = {
        "created": True,
        "firstSeen": conditions.get("PodScheduled", {}).get("reason") == "Unschedulable",
        "bound": "nodeName" in pod["spec"],
        "ready": conditions.get("Ready", {}).get("status") == "True",
    }
    new = [name for name, true in happened.items() if true and name not in timeline]
    for name in new:
        timeline[name] = datetime.fromisoformat(at).timestamp()
    latencies = [{name: timeline[name] - timeline["created"]} for name in new if name in ("bound", "ready")]
    return bool(new), latencies
