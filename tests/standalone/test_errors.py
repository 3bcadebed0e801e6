"""What any command says when the machine fails it."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from podledger.cli import main
from podledger.commands import topics
from tests.support.processes import SHOP, environment, podledger


def test_a_terminal_that_is_not_utf_8_gets_escapes():
    result = podledger("explain", "pod", "shop/db-1", "--from", SHOP, env={"PYTHONIOENCODING": "latin-1"})
    assert "shop/db-1" in result.stdout and "##" in result.stdout


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (MemoryError(), "run out of memory"),
        (OSError(28, "No space left on device", "week/pods.jsonl"), "Cannot write week/pods.jsonl: No space left"),
        (OSError(27, "File too large"), "Cannot write the output: File too large"),
    ],
)
def test_a_lack_of_memory_or_disk_is_one_line(monkeypatch, error, said):
    def fail(*_):
        raise error

    monkeypatch.setattr(topics, "Connection", fail)
    result = CliRunner().invoke(main, ["topics"])
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert said in result.stderr


@pytest.mark.parametrize("argument", ["topics", "--help"])
def test_output_to_a_full_disk_is_one_line(argument):
    command, buffered = [sys.executable, "-m", "podledger", argument], environment({"PYTHONUNBUFFERED": ""})
    with open("/dev/full", "w") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=buffered, check=False)
    assert (result.returncode, result.stderr) == (1, "Error: Cannot write the output: No space left on device.\n")
