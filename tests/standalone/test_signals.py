"""A command stops whenever the signal comes, and outlives its terminal under nohup."""

import re
import signal
import subprocess
import sys
from contextlib import suppress
from textwrap import dedent

import psutil
import pytest

from tests.support.processes import PODLEDGER, SHOP, background, environment, eventually

START = """
import asyncio, os, pathlib, signal, socket, sys, threading, time, weakref
from podledger import signals
from podledger.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
"""
STOPS = [(signal.SIGINT, 1), (signal.SIGTERM, 143), (signal.SIGHUP, 129)]


def python(script, *arguments):
    command = [sys.executable, "-c", START + dedent(script), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment(), timeout=120, check=False)


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize(("how", "code"), STOPS)
def test_a_signal_that_comes_in_a_weak_references_callback_still_stops_a_replay(tmp_path, how, code):
    (tmp_path / "pods.jsonl").write_text("earlier")
    script = f"""
        from podledger.replay import results
        def fold(*_):
            freed = set()
            reference = weakref.ref(freed, lambda _: signal.raise_signal({how}))
            del freed
            time.sleep(30)  # A silent pipe.
            sys.exit("The signal was lost.")
        results.fold = fold
        main()
    """
    result = python(script, "replay", SHOP, "--out", tmp_path)
    assert (result.returncode, result.stderr.strip()) == (code, "Aborted!" if how == signal.SIGINT else "")
    assert contents(tmp_path) == {"pods.jsonl": "earlier"}


@pytest.mark.parametrize(("how", "code"), STOPS)
def test_a_signal_in_mid_fetch_leaves_no_traceback_and_no_new_folder(tmp_path, how, code):
    script = f"""
        import uvloop
        from podledger.replay import results
        async def fetch():
            here, there = socket.socketpair()
            class Receiver(asyncio.Protocol):
                def data_received(self, data):
                    signal.raise_signal({how})
            await asyncio.get_running_loop().create_connection(Receiver, sock=here)
            there.send(b"a record")
            await asyncio.sleep(30)
        results.fold = lambda *_: uvloop.run(fetch())
        main()
    """
    result = python(script, "replay", SHOP, "--out", tmp_path / "new/week")
    assert (result.returncode, result.stderr.strip()) == (code, "Aborted!" if how == signal.SIGINT else "")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_no_simulation_outlives_its_command(tmp_path, how):
    arguments = ("whatif", SHOP, "--out", tmp_path / "out", "--scale", "shop/web=2", "--runs", 1000, "--jobs", 2)
    with background(*arguments) as command:
        parent = psutil.Process(command.popen.pid)
        eventually(lambda: len(parent.children()) == 2)
        children = parent.children()
        command.stop(how)
        eventually(lambda: not any(map(alive, children)))
        assert "Traceback" not in command.output
    assert how == signal.SIGKILL or contents(tmp_path) == {}


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_the_copy_of_a_pipe_is_removed(tmp_path):
    command, env = [*PODLEDGER, "cost", "-"], environment({"TMPDIR": str(tmp_path)})
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=env) as process:
        eventually(lambda: list(tmp_path.glob("*/*")))
        process.terminate()
    assert (process.returncode, contents(tmp_path)) == (143, {})


def test_a_terminal_gets_its_cursor_back(tmp_path):
    script = """
        from podledger.replay import results
        results.fold = lambda *_: signal.raise_signal(signal.SIGTERM)
        os.environ |= {"TERM": "xterm", "TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1"}
        main()
    """
    assert re.findall(r"\x1b\[\?25([lh])", python(script, "replay", SHOP, "--out", tmp_path).stderr) == ["l", "h"]


@pytest.mark.parametrize("how", [how for how, _ in STOPS])
def test_a_signal_that_another_thread_takes_does_not_mix_two_results(tmp_path, how):
    for name in "ab":
        (tmp_path / name).write_text("earlier")
    script = f"""
        from podledger.replay.staging import staged
        moved, replace = threading.Event(), pathlib.Path.replace
        other = threading.Thread(target=lambda: (moved.wait(), signal.raise_signal({how})))
        other.start()
        pathlib.Path.replace = lambda *paths: (replace(*paths), moved.set(), other.join())
        with signals.stopping(), staged(pathlib.Path(sys.argv[1])) as folder:
            for name in "ab":
                (folder / name).write_text("new")
    """
    assert python(script, tmp_path).returncode != 0
    assert contents(tmp_path) == {"a": "new", "b": "new"}


def test_a_replay_and_its_processes_go_on_under_nohup(tmp_path):
    script = """
        from podledger.replay.parallel import run_all
        from podledger.replay.staging import staged
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        with signals.stopping(), staged(pathlib.Path(sys.argv[1])) as folder:
            signal.raise_signal(signal.SIGHUP)
            run_all([lambda show: signal.raise_signal(signal.SIGHUP)] * 2, 2, lambda *_: None)
            (folder / "a").write_text("new")
    """
    assert (python(script, tmp_path).returncode, contents(tmp_path)) == (0, {"a": "new"})


@pytest.mark.parametrize(("hangup", "printed"), [("SIG_IGN", "True"), ("SIG_DFL", "False")])
def test_a_service_stops_with_its_terminal_unless_under_nohup(hangup, printed):
    script = f"""
        from podledger.running import run
        signal.signal(signal.SIGHUP, signal.{hangup})
        async def serve():
            after = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, after.set)
            signal.raise_signal(signal.SIGHUP)
            signal.raise_signal(signal.SIGUSR1)  # Signals are handled in order.
            await after.wait()
        print(run(serve()))
    """
    assert python(script).stdout.strip() == printed


def test_a_process_that_was_just_forked_leaves_the_clean_up_to_its_parent(tmp_path):
    script = """
        from podledger.replay.staging import staged
        with signals.stopping(), staged(pathlib.Path(sys.argv[1])) as folder:
            if not os.fork():
                signal.raise_signal(signal.SIGINT)
            os.wait()
            (folder / "a").write_text("new")
    """
    assert (python(script, tmp_path).stderr, contents(tmp_path)) == ("", {"a": "new"})


def test_a_command_that_is_stuck_on_its_last_words_can_still_be_ended():
    script = """
        os.write = lambda *_: (signal.raise_signal(signal.SIGTERM), time.sleep(30))  # A pipe that nobody reads.
        with signals.stopping():
            signal.raise_signal(signal.SIGINT)
    """
    assert python(script).returncode == -signal.SIGTERM
