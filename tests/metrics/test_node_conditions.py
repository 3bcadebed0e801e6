from tests.support.story import Story, condition, node, when

COUNT = "operator_node_status_condition_count"
CURRENT = "operator_node_status_condition_current_status_seconds"
TRANSITIONS = "operator_node_status_condition_transitions_total"
TRANSITION = "operator_node_status_condition_transition_seconds"
TERMINATING = "operator_node_termination_current_time_seconds"
TERMINATION = "operator_node_termination_duration_seconds"
UNINITIALIZED = {"karpenter.sh/initialized": None}


def ready(status, at=0, reason="", **fields):
    return node("a", conditions=[condition("Ready", status, at, reason)], **fields)


def series(story, metric):
    return [dict(labels) for name, labels in story.scrape("karpenter") if name == metric]


def test_node_series_carry_pool_initialization_and_node_class():
    story = Story(ready("True", -7, "KubeletReady", labels={"karpenter.k8s.aws/ec2nodeclass": "main"}), node("b"))

    assert min(series(story, COUNT), key=lambda row: row["name"]) == {
        "cluster": "test",
        "namespace": "",
        "name": "a",
        "type": "Ready",
        "status": "True",
        "reason": "KubeletReady",
        "karpenter_sh_initialized": "true",
        "karpenter_sh_nodepool": "default",
        "karpenter_k8s_aws_ec2nodeclass": "main",
    }
    assert story.metric(COUNT, name="b", karpenter_k8s_aws_ec2nodeclass="") == 1
    assert story.until(3).metric(CURRENT, name="a") == 10
    assert story.metric("podledger_node_status_condition_current_status_seconds", name="a") == 10


def test_a_label_change_leaves_no_old_series_and_a_deleted_node_none_at_all():
    story = Story(ready("Unknown", labels=UNINITIALIZED)).see(5, ready("True", 5))
    assert [(row["status"], row["karpenter_sh_initialized"]) for row in series(story, COUNT)] == [("True", "true")]

    story.delete(9, ready("True", 5))
    assert series(story, COUNT) == series(story, CURRENT) == []


def test_a_new_reason_is_no_transition():
    story = Story(ready("False", reason="A")).see(5, ready("False", reason="B"))

    assert [row["reason"] for row in series(story, COUNT)] == ["B"]
    assert [row["reason"] for row in series(story, TRANSITIONS)] == ["A"]


def test_a_transition_counts_the_new_state_and_times_the_old():
    story = Story(ready("False")).see(40, ready("True", 40))

    assert story.metric(TRANSITIONS, status="True") == 1
    assert [story.metric(f"{TRANSITION}_bucket", status="False", le=edge) for edge in ("32", "64", "8192")] == [0, 1, 1]


def test_a_missing_ready_condition_is_unknown_and_no_transition():
    story = Story(node("a", conditions=[]))

    assert story.metric(COUNT, type="Ready", status="Unknown", reason="AwaitingReconciliation") == 1
    assert story.metric(TRANSITIONS) is None


def test_a_node_that_takes_over_a_name_is_a_first_sighting():
    story = Story(ready("False")).see(50, ready("True", 50, uid="another"))

    assert story.metric(f"{TRANSITION}_count") is None
    assert [row["status"] for row in series(story, COUNT)] == ["True"]


def test_termination_is_observed_once_with_the_last_labels():
    leaving = node("a", deletionTimestamp=when(10), labels=UNINITIALIZED)
    story = Story(node("a")).see(10, node("a", deletionTimestamp=when(10))).see(12, leaving).until(15)
    assert (len(series(story, TERMINATING)), story.metric(TERMINATING)) == (1, 5)

    story.delete(40, leaving).delete(41, leaving).list(42, "Node")
    labels = {"karpenter_sh_nodepool": "default", "karpenter_sh_initialized": ""}
    assert (story.metric(f"{TERMINATION}_count"), story.metric(f"{TERMINATION}_sum", **labels)) == (1, 30)
    assert story.metric(TERMINATING) is None


def test_chosen_labels_get_valid_names_and_keep_their_text():
    chosen = {"a.b/c-d": 'x"\\\n}', "name": "mine", "3d": "yes"}
    story = Story(node("a", labels=chosen), nodeLabels=list(chosen))

    assert story.metric(COUNT, name="a", a_b_c_d='x"\\\n}', label_name="mine", label_3d="yes") == 1


def test_choosing_a_label_later_splits_no_series_of_nodes_without_it():
    story = Story(node("a")).mark(1, "SETTINGS", settings={"nodeLabels": ["team"]})
    story.see(2, node("b"), node("c", labels={"team": "x"}))

    assert (story.metric(TRANSITIONS, team=""), story.metric(TRANSITIONS, team="x")) == (2, 1)


def test_karpenters_path_serves_no_advice():
    story = Story(node("a")).until(120)

    assert story.decided("disruption")
    assert all(name.startswith(("karpenter_pods_", "operator_node_")) for name, _ in story.scrape("karpenter"))
    assert all(name.startswith("podledger_") for name, _ in story.scrape())
