"""Logging in to a real API server."""

import asyncio
import base64
import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from kubernetes.config import incluster_config

from producers.watcher import credentials
from producers.watcher.api import ApiError, connect
from streams.errors import UserError
from tests.support.processes import free_port, podledger
from tests.support.tools import tool

PLUGIN = """
import json, pathlib, sys
answer = pathlib.Path(sys.argv[1])
with open(answer.with_suffix(".runs"), "a") as runs:
    runs.write("x")
if not answer.exists():
    sys.exit("the session\\nhas expired")
status = json.loads(answer.read_text())
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}))
"""


@pytest.fixture
def plane(shared_control_plane, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    return shared_control_plane


async def whoami(api):
    review = await api.send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return review["status"]["userInfo"]["username"].rpartition(":")[2]


def users(kubeconfig, *between, context=None):
    """Whom the server takes one connection for: at first, and after each of `between`."""

    async def ask():
        async with connect(kubeconfig, context) as api:
            seen = [await whoami(api)]
            for change in between:
                change()
                seen.append(await whoami(api))
            return seen

    return asyncio.run(ask())


def refusal(kubeconfig, **options):
    with pytest.raises(UserError) as error:
        users(kubeconfig, **options)
    assert "\n" not in str(error.value)
    return str(error.value)


def edit(kubeconfig, change):
    config = json.loads(kubeconfig.read_text())
    change(config)
    kubeconfig.write_text(json.dumps(config))
    return kubeconfig


def with_second_context(plane):
    name = plane.create_user([])

    def add(config):
        config["users"].append({"name": "second", "user": {"token": plane.token(name)}})
        config["contexts"].append({"name": "second", "context": {"cluster": "test", "user": "second"}})

    return edit(plane.write_kubeconfig({"token": plane.admin_token}), add), name


def plugin(plane, answer, command=sys.executable):
    run = {"apiVersion": "client.authentication.k8s.io/v1", "command": command, "args": ["-c", PLUGIN, str(answer)]}
    return plane.write_kubeconfig({"exec": run})


def test_the_current_context_is_used_unless_another_is_named(plane):
    kubeconfig, second = with_second_context(plane)
    assert users(kubeconfig) == ["admin"]
    assert users(kubeconfig, context="second") == [second]
    assert "no context third. Give --context with one of: test, second" in refusal(kubeconfig, context="third")


def test_of_several_files_the_first_chooses_the_context_as_with_kubectl(plane, tmp_path, monkeypatch):
    kubeconfig, second = with_second_context(plane)
    (tmp_path / "first").write_text("current-context: second\n")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, (tmp_path / "absent", tmp_path / "first", kubeconfig))))
    assert users(None) == [second]


FIRST_FILES = {
    "empty": "",
    "only a comment": "# nothing yet\n",
    "no entries": "apiVersion: v1\nkind: Config\nclusters: null\ncontexts: []\nusers:\ncurrent-context: ''\n",
    "entries without fields": "clusters: [{name: other}]\nusers: [{name: other, user: null}]\n",
    "a separator at the end": "apiVersion: v1\nkind: Config\n---\n",
    "a second document": "apiVersion: v1\nkind: Config\n---\ncurrent-context: absent\n",
    "JSON with tabs": json.dumps({"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "x"}]}, indent="\t"),
}


@pytest.mark.parametrize("text", FIRST_FILES.values(), ids=FIRST_FILES)
def test_each_list_of_files_that_kubectl_accepts_is_accepted(plane, tmp_path, monkeypatch, text):
    (tmp_path / "first").write_text(text)
    # The user is in another folder than the cluster, and its files are named from there.
    (folder := tmp_path / "users").mkdir()
    files = {"client-certificate": plane.client_cert, "client-key": plane.client_key}
    for file in files.values():
        (folder / f"my-{file.name}").write_bytes(file.read_bytes())
    user = {key: f"my-{file.name}" for key, file in files.items()} | {"token": ""}
    (folder / "config").write_text(json.dumps({"users": [{"name": "test", "user": user}]}))
    paths = ("", tmp_path / "first", os.devnull, tmp_path / "absent", folder / "config", *[plane.kubeconfig] * 2, "")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))
    asked = [tool("kubectl"), "auth", "whoami", "-o=jsonpath={.status.userInfo.username}", f"--cache-dir={tmp_path}"]
    assert users(None) == [subprocess.check_output(asked, text=True)] == ["certified"]


def test_a_kubeconfig_from_a_pipe_is_read_once_and_kept(plane, monkeypatch):
    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
    reading, writing = os.pipe()
    os.write(writing, plane.kubeconfig.read_bytes())
    os.close(writing)
    monkeypatch.setenv("KUBECONFIG", f"/dev/fd/{reading}")
    assert users(None, lambda: None) == ["admin", "admin"]
    os.close(reading)


def test_a_running_watcher_follows_neither_a_new_current_context_nor_a_new_server(plane, monkeypatch):
    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
    kubeconfig, _ = with_second_context(plane)
    switch = lambda config: config.update({"current-context": "second"})  # noqa: E731
    assert users(kubeconfig, lambda: edit(kubeconfig, switch)) == ["admin", "admin"]
    move = lambda config: config["clusters"][0]["cluster"].update(server=f"https://127.0.0.1:{free_port()}")  # noqa: E731
    with pytest.raises(ApiError, match="now points to"):
        users(kubeconfig, lambda: edit(kubeconfig, move))


def test_a_client_certificate_logs_in_again_and_again_and_leaves_no_key_on_disk(plane, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    files = {"client-certificate-data": plane.client_cert, "client-key-data": plane.client_key}
    user = {key: base64.b64encode(file.read_bytes()).decode() for key, file in files.items()}
    assert users(plane.write_kubeconfig(user), lambda: None) == ["certified", "certified"]
    assert list(tmp_path.iterdir()) == []


def test_a_user_that_the_kubeconfig_impersonates_is_the_one_that_asks(plane):
    assert users(plane.write_kubeconfig({"token": plane.admin_token, "as": "viewer"})) == ["viewer"]


def test_a_token_file_is_read_again_when_the_server_refuses_the_old_token(plane, tmp_path):
    name, file = plane.create_user([]), tmp_path / "token"
    file.write_text("revoked\n")

    async def ask():
        async with connect(plane.write_kubeconfig({"tokenFile": str(file)})) as api:
            with pytest.raises(ApiError, match="refused the credentials"):
                await whoami(api)
            file.write_text(plane.token(name) + "\n")
            return await whoami(api)

    assert asyncio.run(ask()) == name


def test_an_exec_plugin_runs_again_only_once_its_token_has_expired(plane, tmp_path):
    name, answer = plane.create_user([]), tmp_path / "answer"

    def issue(token, seconds):
        expiry = (datetime.now(UTC) + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")
        answer.write_text(json.dumps({"token": token, "expirationTimestamp": expiry}))

    issue(plane.admin_token, -1)
    kubeconfig = plugin(plane, answer)
    before = kubeconfig.read_text()
    seen = users(kubeconfig, lambda: issue(plane.token(name), 900), lambda: issue(plane.admin_token, 900))
    assert seen == ["admin", name, name]
    assert kubeconfig.read_text() == before


def test_an_exec_plugin_may_answer_with_a_certificate(plane, tmp_path):
    status = {"clientCertificateData": plane.client_cert.read_text(), "clientKeyData": plane.client_key.read_text()}
    (tmp_path / "answer").write_text(json.dumps(status))
    assert users(plugin(plane, tmp_path / "answer"), lambda: None) == ["certified", "certified"]
    assert (tmp_path / "answer.runs").read_text() == "x"


def test_an_exec_plugin_that_fails_or_is_missing_is_named(plane, tmp_path):
    assert "the session has expired" in refusal(plugin(plane, tmp_path / "answer"))
    assert f"plugin {tmp_path}/login failed" in refusal(plugin(plane, tmp_path / "answer", f"{tmp_path}/login"))


def test_in_a_pod_the_service_account_is_used_and_its_rotated_token_is_picked_up(plane, tmp_path, monkeypatch):
    first, second, file = plane.create_user([]), plane.create_user([]), tmp_path / "token"
    file.write_text(plane.token(first))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(file))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(plane.ca))
    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    assert users(None, lambda: file.write_text(plane.token(second))) == [first, second]
    (tmp_path / "absent").touch()  # An empty kubeconfig counts as none.
    assert users(None) == [second]
    file.unlink()
    assert "automountServiceAccountToken" in refusal(None)


def test_a_server_with_an_unknown_certificate_is_refused_unless_the_kubeconfig_says_otherwise(plane):
    kubeconfig = plane.write_kubeconfig({"token": plane.admin_token})
    edit(kubeconfig, lambda config: config["clusters"][0]["cluster"].pop("certificate-authority"))
    assert "is not trusted" in refusal(kubeconfig)
    edit(kubeconfig, lambda config: config["clusters"][0]["cluster"].update({"insecure-skip-tls-verify": True}))
    assert users(kubeconfig) == ["admin"]


def test_the_kubeconfigs_proxy_is_used_and_the_environments_is_not_for_this_machine(plane, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{free_port()}")
    assert users(plane.kubeconfig) == ["admin"]
    asked = []

    async def pipe(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        upstream = await asyncio.open_connection("127.0.0.1", plane.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, upstream[1]), pipe(upstream[0], writer), return_exceptions=True)

    async def ask(port):
        kubeconfig, url = plane.write_kubeconfig({"token": plane.admin_token}), f"http://127.0.0.1:{port}"
        edit(kubeconfig, lambda config: config["clusters"][0]["cluster"].update({"proxy-url": url}))
        async with await asyncio.start_server(tunnel, "127.0.0.1", port), connect(kubeconfig) as api:
            return await whoami(api)

    assert asyncio.run(ask(free_port())) == "admin"
    assert asked == [[b"CONNECT", f"127.0.0.1:{plane.port}".encode()]]


def test_a_kubeconfig_with_a_byte_order_mark_and_crlf_works(plane, tmp_path):
    text = plane.kubectl("config", "view", "--raw")
    (tmp_path / "config").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert users(tmp_path / "config") == ["admin"]


CONTEXT = "current-context: a\ncontexts: [{name: a, context: {cluster: a, user: a}}]\n"
BROKEN = {
    "empty": "",
    "not YAML": "users: [{name: a, user: {token: CANARY}",
    "not a mapping": "CANARY",
    "no cluster": CONTEXT + "users: [{name: a, user: {token: CANARY}}]",
    "no server": CONTEXT + "clusters: [{name: a, cluster: {x: y}}]\nusers: [{name: a, user: {token: CANARY}}]",
    "no user": CONTEXT
    + "clusters: [{name: a, cluster: {server: 'https://127.0.0.1:1'}}]\nusers: [{name: a, token: CANARY}]",
}


@pytest.mark.parametrize("text", BROKEN.values(), ids=BROKEN)
def test_a_broken_kubeconfig_is_named_and_not_quoted(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(UserError, match="Cannot use the kubeconfig") as error:
        credentials.load_credentials(tmp_path / "config", None)
    assert "CANARY" not in str(error.value)


def test_a_missing_kubeconfig_and_an_unreachable_cluster_each_give_one_line(plane, tmp_path):
    (line,) = podledger("watch", "--out", tmp_path / "log", check=False).stderr.splitlines()
    assert "There is no kubeconfig" in line
    server, kubeconfig = f"https://127.0.0.1:{free_port()}", plane.write_kubeconfig({"token": "CANARY"})
    edit(kubeconfig, lambda config: config["clusters"][0]["cluster"].update(server=server))
    (line,) = podledger("watch", "--kubeconfig", kubeconfig, "--out", tmp_path / "log", check=False).stderr.splitlines()
    assert f"Cannot reach the cluster at {server}" in line
    assert "CANARY" not in line


def test_a_kubeconfig_that_embeds_nothing_needs_no_temporary_folder(tmp_path, monkeypatch):
    entries = {
        "cluster": {"server": "https://127.0.0.1:1"},
        "user": {"token": "t"},
        "context": {"cluster": "a", "user": "a"},
    }
    config = {f"{kind}s": [{"name": "a", kind: entry}] for kind, entry in entries.items()}
    (tmp_path / "config").write_text(json.dumps(config))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    assert credentials.load_credentials(tmp_path / "config", "a").headers == [("Authorization", "Bearer t")]
