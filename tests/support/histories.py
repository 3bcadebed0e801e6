"""Random histories, judged from the decision rows and the objects alone, with none of the planner's code."""

import math
import random
from collections import Counter
from dataclasses import dataclass, field

import msgspec
import pytest

from tests.support.disruption import PROTECTED, claim, pdb, pool, sized, story
from tests.support.planning import HOSTNAME, TYPE, ZONE, ZONES, apart, instance_type
from tests.support.story import DISRUPTED, condition, pending, running

PRICES = {2: 0.11, 4: 0.19, 8: 0.35, 16: 0.8}
CATALOG = [instance_type(f"type-{cpu}", cpu, 4 * cpu, price) for cpu, price in PRICES.items()]


@dataclass
class Node:
    cpu: int
    zone: str
    pool: str
    protected: bool = False
    leaving: bool = False
    drifted: bool = False


@dataclass
class Pod:
    cpu: int  # Millicores.
    app: str  # Replicas of `solo` keep apart, and `db` has a PDB.
    node: str = ""
    zone: str = ""
    protected: bool = False


@dataclass
class History:
    seed: int
    twin: bool = False
    now: float = 0.0
    nodes: dict = field(default_factory=dict)
    pods: dict = field(default_factory=dict)
    budgets: dict = field(default_factory=dict)
    disruptions: dict = field(default_factory=dict)
    advice: dict = field(default_factory=dict)
    read: int = 0
    evictions_allowed: int = 1
    seen: Counter = field(default_factory=Counter)

    def __post_init__(self):
        self.random = random.Random(self.seed)
        self.names = (f"{self.random.randrange(100):02}-{number}" for number in range(10_000))
        self.told = story(pool("x"), pool("y"), pdb("db", {"app": "db"}, 1), catalog=CATALOG, twin=self.twin)

    def run(self, steps=40):
        self.set_budget("x")
        self.set_budget("y")
        for step in [self.add_node] * 8 + [self.add_pod] * 14:
            step()
        weights = {self.add_node: 3, self.add_pod: 4, self.remove_pod: 4, self.add_pending: 2, self.bind: 2}
        weights |= {self.protect: 1, self.taint: 1, self.finish: 2, self.drift: 1, self.set_budget: 1, self.flip_pdb: 1}
        for _ in range(steps):
            self.random.choices(list(weights), list(weights.values()))[0]()
            self.now += self.random.choice((3, 3, 8, 30))
            self.told.until(self.now)
            self.read_decisions()
            self.carry_out()
        return self.seen

    # What happens

    def some(self, found, wanted=lambda item: True):
        names = [name for name, item in found.items() if wanted(item)]
        return self.random.choice(names) if names else None

    def show_node(self, name):
        node = self.nodes[name]
        marks = {"annotations": PROTECTED if node.protected else None, "taints": [DISRUPTED] * node.leaving}
        self.told.see(self.now, sized(name, node.cpu, pool=node.pool, labels={ZONE: node.zone}, **marks))

    def show_pod(self, name):
        pod = self.pods[name]
        spec = apart(HOSTNAME, {"app": "solo"}) if pod.app == "solo" else {}
        spec["nodeSelector"] = {ZONE: pod.zone} if pod.zone else {}
        fields = {"cpu": f"{pod.cpu}m", "memory": "1Mi", "labels": {"app": pod.app}, "spec": spec}
        fields["annotations"] = PROTECTED if pod.protected else None
        self.told.see(self.now, running(name, pod.node, **fields) if pod.node else pending(name, **fields))

    def add_node(self):
        name, choose = next(self.names), self.random.choice
        self.nodes[name] = Node(choose(list(PRICES)), choose(ZONES), choose("xy"))
        self.show_node(name)

    def add_pending(self, show=True):
        name, choose = next(self.names), self.random.choice
        app, zone = choose(("web", "web", "web", "solo", "db")), choose(("", "", "", "", *ZONES[:2]))
        self.pods[name] = Pod(choose((200, 500, 900, 1500, 3000)), app, "", zone, self.random.random() < 0.05)
        if show:
            self.show_pod(name)
        return name

    def add_pod(self):
        self.bind(self.add_pending(show=False))

    def bind(self, name=None):
        if name := name or self.some(self.pods, lambda pod: not pod.node):
            pod = self.pods[name]
            homes = [
                home
                for home, node in self.nodes.items()
                if not node.leaving and holds(node.cpu * 1000, node.zone, [pod, *self.pods_on(home)])
            ]
            pod.node = self.random.choice(homes) if homes else ""
            self.show_pod(name)

    def remove_pod(self, name=None):
        if name := name or self.some(self.pods):
            self.told.delete(self.now, running(name, self.pods.pop(name).node))

    def protect(self):
        if name := self.some(self.nodes):
            self.nodes[name].protected ^= True
            self.show_node(name)

    def drift(self):
        if name := self.some(self.nodes):
            self.nodes[name].drifted = True
            self.told.see(self.now, claim(name, condition("Drifted", "True")))

    def taint(self):
        proposed = [name for row in self.proposals() for name in row["nodes"]]
        if name := self.random.choice(proposed) if proposed and self.random.random() < 0.5 else self.some(self.nodes):
            self.nodes[name].leaving = True
            self.show_node(name)

    def finish(self):
        if name := self.some(self.nodes, lambda node: node.leaving):
            for pod in [pod for pod in self.pods if self.pods[pod].node == name]:
                self.remove_pod(pod)
            self.told.delete(self.now, claim(name), sized(name, self.nodes.pop(name).cpu, taints=[DISRUPTED]))

    def set_budget(self, name=None):
        name = name or self.random.choice("xy")
        self.budgets[name] = self.random.choice(("0", "1", "2", "3", "50%", "100%", "100%"))
        self.told.see(self.now, pool(name, [{"nodes": self.budgets[name]}]))

    def flip_pdb(self):
        self.evictions_allowed ^= 1
        self.told.see(self.now, pdb("db", {"app": "db"}, self.evictions_allowed))

    # What must hold

    def pods_on(self, node):
        return [pod for pod in self.pods.values() if pod.node == node]

    def read_decisions(self):
        for row in msgspec.to_builtins(self.told.decisions[self.read :]):
            if row["kind"] == "disruption":
                self.disruptions[row["id"]] = row
            elif "pod" in row:
                self.advice[row["pod"]["name"]] = row
        self.read = len(self.told.decisions)

    def proposals(self):
        return [row for row in self.disruptions.values() if row["status"] == "proposed"]

    def nominations(self):
        """The latest word on each pod that still waits for a node."""
        latest = {name: row for name, row in self.advice.items() if name in self.pods}
        return {name: row for name, row in latest.items() if row.get("leaving", "") == self.pods[name].node}

    def carry_out(self):
        proposals = self.proposals()
        going = [name for row in proposals for name in row["nodes"]]
        assert len(going) == len(set(going)), "a node is in two proposals"
        hosts = {name: (node.cpu * 1000, node.zone) for name, node in self.nodes.items() if not node.leaving}
        assert hosts.keys() >= set(going), "a node that is gone or leaving stands proposed"
        homes = {name: pod.node for name, pod in self.pods.items() if pod.node in hosts}
        for name, row in self.nominations().items():
            if row.get("node") in hosts:
                assert row["node"] not in going, "a nominated node goes"
                if holds(*hosts[row["node"]], [self.pods[name], *self.at(homes, row["node"])]):
                    homes[name] = row["node"]
                    self.seen["nominations beside proposals"] += bool(going)
        for row in proposals:
            self.check_proposal(row)
            for new in row["replacements"]:
                hosts[new["id"]] = (int(new["labels"][TYPE].removeprefix("type-")) * 1000, new["zone"])
            homes |= {move["pod"]["name"]: move.get("node") or move["launch"] for move in row["moves"]}
        homes = {name: home for name, home in homes.items() if name in self.pods}
        assert set(homes.values()) <= hosts.keys() - set(going), "a pod is stranded on a node that goes"
        for home, (cpu, zone) in hosts.items():
            assert holds(cpu, zone, self.at(homes, home)), "a pod is stranded on a node that cannot hold it"
        for name, budget in self.budgets.items():
            members = [node for node in self.nodes.values() if node.pool == name]
            allowed = math.ceil(len(members) * int(budget[:-1]) / 100) if "%" in budget else int(budget)
            count = sum(self.nodes[node].pool == name for node in going)
            assert not count or count + sum(node.leaving for node in members) <= allowed, "a budget is exceeded"
        self.seen["several at once"] += len(proposals) > 1

    def at(self, homes, home):
        return [self.pods[name] for name in homes if homes[name] == home]

    def check_proposal(self, row):
        self.seen[row["reason"], row["action"], min(len(row["nodes"]), 2)] += 1
        for name in row["nodes"]:
            pods = self.pods_on(name)
            assert not self.nodes[name].protected and not any(pod.protected for pod in pods), "a protected node goes"
            assert self.evictions_allowed or all(pod.app != "db" for pod in pods), "a PDB is broken"
        before = sum(PRICES[self.nodes[name].cpu] for name in row["nodes"])
        after = sum(PRICES[int(new["instanceType"].removeprefix("type-"))] for new in row["replacements"])
        assert row["savings"] == pytest.approx(before - after)
        if row["reason"] == "drifted":
            assert all(self.nodes[name].drifted for name in row["nodes"])
        else:
            assert after < before, "consolidation does not lower the cost"


def holds(cpu, zone, pods):
    apart_enough = sum(pod.app == "solo" for pod in pods) <= 1
    return sum(pod.cpu for pod in pods) <= cpu and apart_enough and all(pod.zone in ("", zone) for pod in pods)
