import pytest

from producers.watcher import clock
from producers.watcher.clock import Clock


class Machine:
    wall, uptime = 1_800_000_000.0, 50.0

    def time_ns(self):
        return round(self.wall * 1e6) * 1000

    def monotonic_ns(self):
        return round(self.uptime * 1e9)

    def wait(self, seconds):
        self.wall += seconds
        self.uptime += seconds


@pytest.fixture
def machine(monkeypatch):
    monkeypatch.setattr(clock, "time", machine := Machine())
    return machine


def test_it_tells_the_wall_clock_and_never_the_same_time_twice(machine):
    time = Clock(0)
    assert [time.now() - 1_800_000_000_000_000 for _ in range(3)] == [0, 1, 2]


def test_after_a_step_back_it_runs_slightly_slow_until_it_meets_the_wall_clock(machine):
    time = Clock(0)
    before = time.now()
    machine.wall -= 60
    machine.wait(10)
    assert time.now() - before == 9_500_000
    machine.wait(1190)
    assert time.now() == machine.wall * 1e6
    machine.wait(10)
    assert time.now() == machine.wall * 1e6


def test_it_begins_after_a_log_that_is_ahead_of_it(machine):
    reached = machine.wall + 3600
    assert Clock(reached).now() == reached * 1e6 + 1
