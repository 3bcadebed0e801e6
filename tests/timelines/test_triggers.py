import pytest

from tests.support.story import DISRUPTED, T0, Story, bound, node, owner, pending, pod, when

OLD_SPELLING = {"key": "karpenter.sh/disruption", "value": "disrupting", "effect": "NoSchedule"}
KINDS = ["Node", "Pod"]


def fired(story):
    return [(trigger.at.timestamp() - T0, trigger.source, trigger.name) for trigger in story.triggers]


def attempted(story, name):
    at = story.timeline(name).attempted
    return at and round(at - T0, 6)


def test_a_pending_pod_triggers_every_ten_seconds_until_it_binds():
    story = Story().see(3, pending("p")).see(25, bound("p", "a")).until(60)

    assert fired(story) == [(at, "provisioner.trigger.pod", "p") for at in (3, 13, 23)]


@pytest.mark.parametrize("taint", [DISRUPTED, DISRUPTED | {"value": "anything"}, OLD_SPELLING])
def test_a_tainted_node_triggers_while_it_is_tainted(taint):
    story = Story(node("a")).see(5, node("a", taints=[taint])).see(18, node("a")).until(60)

    assert fired(story) == [(at, "provisioner.trigger.node", "a") for at in (5, 15)]


def test_nothing_else_triggers():
    preempting = pending("preempting")
    preempting["status"]["nominatedNodeName"] = "a"
    story = Story().see(
        1,
        pod("untried"),
        preempting,
        pending("daemon", ownerReferences=[owner("DaemonSet", "d")]),
        pending("static", ownerReferences=[owner("Node", "a") | {"apiVersion": "v1"}]),
        pending("terminating", deletionTimestamp=when(1)),
        node("a", taints=[OLD_SPELLING | {"value": "other"}, DISRUPTED | {"effect": "NoExecute"}]),
    )

    assert fired(story.until(30)) == []


def test_new_pods_extend_the_window_up_to_its_maximum():
    story = Story(twin=False)
    for number in range(15):
        story.see(number * 0.8, pending(f"p{number}"))

    assert [attempted(story, name) for name in ("p0", "p12", "p13")] == [10, 10, None]


def test_the_window_closes_a_second_after_the_last_new_pod():
    story = Story().see(0, pending("p")).see(0.75, pending("q")).see(1.5, pending("p", labels={"a": "b"})).until(5)

    assert attempted(story, "p") == attempted(story, "q") == 1.75


def test_repeats_do_not_extend_the_window():
    story = Story(batchIdle=15, batchMax=90).see(0, pending("p")).until(100)

    assert attempted(story, "p") == 15


def test_no_pass_runs_on_half_a_list():
    story = Story().mark(0, "START", kinds=KINDS).list(0, "Pod", pending("p")).until(4)
    assert attempted(story, "p") is None

    assert attempted(story.list(5, "Node", node("a")).until(6), "p") == 5


def test_a_silence_is_stale_and_its_repeats_are_not_made_up_for():
    story = Story().mark(0, "START", kinds=KINDS).list(0, "Node").list(0, "Pod", pending("p"))
    story.mark(2, "HEARTBEAT", kinds=KINDS).see(86_400, pod("q"))
    assert story.metric("podledger_watch_stale", kind="Pod") == 1
    story.mark(86_401, "HEARTBEAT", kinds=KINDS)
    assert [at for at, _, _ in fired(story)] == [0, 86_400]
    assert story.metric("podledger_cluster_synced") == 1
