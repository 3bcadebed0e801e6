import signal

from tests.support.processes import eventually, free_port
from tests.support.prometheus import prometheus, stack_config
from tests.support.story import Story, pod, running, total
from tests.support.workers import Worker

COUNT = "podledger_pods_startup_duration_seconds_count"
CLUSTERS = ("a", "b")


def test_rate_shows_no_false_spike_when_a_cluster_moves_and_comes_back(kafka, tmp_path):
    ports, started = (free_port(), free_port()), 0

    def start_pods(count):
        nonlocal started
        for cluster in CLUSTERS:
            story = Story(twin=False)
            for number in range(started, started + count):
                story.see(number, pod(f"p{number}"), running(f"p{number}", "n"))
            kafka.publish(cluster, story.records)
        started += count
        eventually(lambda: [series["value"][1] for series in server.query(COUNT)] == [str(started)] * 2)

    with prometheus(tmp_path, stack_config(*ports)) as server, Worker(kafka, port=ports[0]) as first:
        start_pods(1000)
        with Worker(kafka, "--session-timeout", 3, port=ports[1]) as second:
            eventually(lambda: all(total(worker.scrape(), COUNT) == 1000 for worker in (first, second)))
            start_pods(10)
            second.stop(signal.SIGKILL)
        start_pods(10)

        history = server.query(f"{COUNT}[10m]")
        increases = server.query(f"increase({COUNT}[10m])")
        resets = server.query(f"sum(resets({COUNT}[10m]))")

    assert sorted(series["metric"]["cluster"] for series in history) == list(CLUSTERS)
    assert resets[0]["value"][1] == "0"
    # The true increase is 20, and Prometheus extrapolates a little at each end.
    first_values = [float(series["values"][0][1]) for series in history]
    assert all(
        1020 - low <= float(series["value"][1]) <= 1.5 * (1020 - low)
        for low, series in zip(first_values, increases, strict=True)
    )
