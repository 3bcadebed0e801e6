import asyncio
import ssl
from dataclasses import replace
from types import SimpleNamespace

import pytest
import trustme
from aiokafka.conn import OAuthAuthenticator, create_conn
from aiokafka.errors import SaslAuthenticationFailed

from podledger.broker.local import single_node
from podledger.cli import main
from streams.errors import UserError
from streams.kafka import patches
from streams.kafka.connection import Connection, Sasl
from tests.kafka import tokens
from tests.support.kafka import Broker, Deployment
from tests.support.processes import ROOT, SHOP, background, eventually, free_port, podledger
from tests.support.story import total
from tests.support.workers import Worker

pytestmark = pytest.mark.servers

PASSWORD = "CANARY-pässword"
ENV = {"PODLEDGER_DEBUG": "1", "PYTHONPATH": str(ROOT)}
MODULES = "org.apache.kafka.common.security"
LOGINS = {
    "plain": f'{MODULES}.plain.PlainLoginModule required user_podledger="{PASSWORD}";',
    "scram-sha-256": f"{MODULES}.scram.ScramLoginModule required;",
    "scram-sha-512": f"{MODULES}.scram.ScramLoginModule required;",
    "oauthbearer": f'{MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";',
}
PROTOCOLS = {"TLS": "SSL", "MTLS": "SSL", "SASL": "SASL_SSL", "BOTH": "SASL_SSL", "FORWARDED": "SASL_PLAINTEXT"}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    files, authority = tmp_path_factory.mktemp("secured"), trustme.CA()
    authority.cert_pem.write_to_path(files / "ca.pem")
    client = authority.issue_cert("client")
    client.cert_chain_pems[0].write_to_path(files / "client.pem")
    client.private_key_pem.write_to_path(files / "client.key")
    server = authority.issue_cert("127.0.0.1")
    key = trustme.load_pem_private_key(server.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(trustme.Encoding.PEM, trustme.PrivateFormat.PKCS8, trustme.NoEncryption())
    (files / "server.pem").write_bytes(pkcs8 + server.cert_chain_pems[0].bytes())
    (files / "password").write_text(PASSWORD + "\r\n", "utf-8-sig")  # As Notepad saves it.

    port, ports = free_port(), {name: free_port() for name in PROTOCOLS}
    properties = single_node(port)
    properties["listeners"] += "".join(f",{name}://127.0.0.1:{number}" for name, number in ports.items())
    protocols = PROTOCOLS | {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
    # As with a forwarded port: reached on loopback, and known by another name.
    advertised = properties["listeners"].replace("FORWARDED://127.0.0.1", "FORWARDED://kafka.invalid")
    properties |= {
        "advertised.listeners": advertised,
        # As on MSK, a token's session ends. aiokafka cannot renew one, so Kafka closes the connection.
        "listener.name.sasl.oauthbearer.connections.max.reauth.ms": 3000,
        "listener.security.protocol.map": ",".join(f"{name}:{protocol}" for name, protocol in protocols.items()),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": files / "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": files / "ca.pem",
        "listener.name.mtls.ssl.client.auth": "required",
        "listener.name.both.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(LOGINS).upper(),
        **{
            f"listener.name.{n}.{way}.sasl.jaas.config": LOGINS[way]
            for n in ("sasl", "both", "forwarded")
            for way in LOGINS
        },
    }
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name=podledger,password=CANARY-scram]" for bits in (256, 512)]
    with Broker(files / "kafka", port, **properties).start(*users) as broker:
        yield SimpleNamespace(files=files, ports=ports, plain=broker.address)


def access(secured, way):
    """A deployment whose `flags` go through a secured listener, and the environment that they need."""
    files = secured.files
    certificate = ["--tls-cert", files / "client.pem", "--tls-key", files / "client.key"]
    user = ["--sasl-username", "podledger", "--sasl-mechanism"]
    listener, flags = {
        "TLS": ("TLS", []),
        "mTLS": ("MTLS", certificate),
        "PLAIN": ("SASL", [*user, "PLAIN", "--sasl-password-file", files / "password"]),
        "SCRAM-SHA-256": ("SASL", [*user, "scram-sha-256"]),
        "OAUTHBEARER": ("SASL", ["--sasl-mechanism=OAUTHBEARER", "--sasl-token-provider=tests.kafka.tokens:valid"]),
        "mTLS and SCRAM-SHA-512": ("BOTH", [*certificate, *user, "SCRAM-SHA-512"]),
    }[way]
    kafka = Deployment(secured.plain, partitions=1)
    kafka.flags += ["--broker", f"127.0.0.1:{secured.ports[listener]}", "--tls-ca", files / "ca.pem", *flags]
    return kafka, ENV | {"PODLEDGER_SASL_PASSWORD": "CANARY-scram"}


def publish_and_work(kafka, env):
    published = podledger("publish", SHOP, *kafka.flags, env=env)
    with Worker(kafka, env=env) as worker:
        eventually(lambda: total(worker.scrape(), "podledger_pods_startup_duration_seconds_count") == 88)
        eventually(lambda: total(worker.scrape(), "podledger_nominations_total"))
    assert "CANARY" not in published.stderr + worker.output


@pytest.mark.parametrize("way", ["TLS", "mTLS", "PLAIN", "SCRAM-SHA-256", "OAUTHBEARER"])
def test_each_way_to_log_in_carries_the_pipeline(secured, way):
    publish_and_work(*access(secured, way))


def test_a_refused_token_fails_its_connection_which_aiokafka_takes_for_logged_in(secured, monkeypatch):
    """The next request on that connection would end the worker, where a failed connection is tried again."""
    tls = ssl.create_default_context(cafile=secured.files / "ca.pem")
    security = Connection("", tls=tls, sasl=Sasl("OAUTHBEARER", token=tokens.rejected))._security()

    async def connect():
        (await create_conn("127.0.0.1", secured.ports["SASL"], **security)).close()

    with pytest.raises(SaslAuthenticationFailed):
        asyncio.run(connect())
    monkeypatch.setattr(OAuthAuthenticator, "step", patches.stock_oauth_step)
    asyncio.run(connect())


def test_a_password_is_not_sent_in_the_clear_to_brokers_that_loopback_only_leads_to(secured):
    """`check` connects only to the address that it is given."""
    address, login = f"127.0.0.1:{secured.ports['FORWARDED']}", Sasl("PLAIN", "podledger", PASSWORD)
    with pytest.raises(UserError, match=r"to kafka\.invalid in the clear"):
        asyncio.run(Connection(address, sasl=login).check())
    asyncio.run(Connection(address, sasl=replace(login, without_tls=True)).check())


def test_every_command_connects_with_a_certificate_and_a_password(secured, control_plane, tmp_path):
    kafka, env = access(secured, "mTLS and SCRAM-SHA-512")
    publish_and_work(kafka, env)
    brief = ["--runs", 2, "--jobs", 1]
    finishing = {
        "status": ([], "default"),
        "decisions": ([], "nomination"),
        "explain": (["pod", "shop/db-1"], "db-1"),
        "export": (["--out", "-"], "observedAt"),
        "replay": (["--out", tmp_path / "replay"], "97"),
        "cost": (["--since", "2020-01-01"], "shop"),
        "whatif": (["--out", tmp_path / "whatif", *brief, "--set", "default.spec.weight=5"], "report.html"),
        "tune": (["--out", tmp_path / "tune", *brief, "--trials", 2], "report.html"),
        "rebuild": (["--yes"], "Removed"),
        "forget": (["default", "--yes"], "Forgot default"),
    }
    for command, (arguments, expected) in finishing.items():
        result = podledger(command, *arguments, *kafka.flags, env=env)
        assert expected in result.stdout + result.stderr
        assert "CANARY" not in result.stdout + result.stderr

    cluster = ["--kubeconfig", control_plane.kubeconfig, "--publish-events"]
    serving = ["--port", 0, "--data-dir", tmp_path]
    lasting = {"watch": cluster, "simulate": [], "demo": serving, "up": cluster + serving}
    for command, arguments in lasting.items():
        with background(command, "--cluster", command, *arguments, *kafka.flags, env=env) as process:
            eventually(lambda: any(row["cluster"] == command for row in kafka.rows("nodes")))  # noqa: B023
            assert process.stop() == 0
            assert "CANARY" not in process.output

    def connects(command):
        subcommands = getattr(command, "commands", {}).values()
        return any(option.name == "broker" for option in command.params) or any(map(connects, subcommands))

    connecting = {name for name in main.list_commands(None) if connects(main.get_command(None, name))}
    assert connecting == {"publish", "worker", *finishing, *lasting}


@pytest.mark.parametrize(
    ("way", "change", "message"),
    [
        ("SCRAM-SHA-256", ["--sasl-mechanism", "PLAIN"], "refused the login"),
        ("PLAIN", ["--sasl-mechanism", "SCRAM-SHA-512"], "refused the login"),
        ("OAUTHBEARER", ["--sasl-token-provider", "tests.kafka.tokens:rejected"], "refused the login"),
        ("OAUTHBEARER", ["--sasl-token-provider", "tests.kafka.tokens:failing"], "token provider raised RuntimeError"),
        ("OAUTHBEARER", ["--sasl-token-provider", "tests.kafka.tokens:msk_without_region"], "Set AWS_REGION"),
        ("TLS", ["--tls-ca", "client.pem"], "is not trusted"),
        ("TLS", ["--broker", "MTLS"], "--tls and --sasl options"),
        ("TLS", ["--broker", "SASL"], "--tls and --sasl options"),
    ],
)
def test_a_refusal_is_one_line_without_credentials(secured, way, change, message):
    kafka, env = access(secured, way)
    change = [f"127.0.0.1:{secured.ports[word]}" if word in secured.ports else word for word in change]
    quiet = podledger(
        "status", *kafka.flags, *change, env=env | {"PODLEDGER_DEBUG": ""}, check=False, cwd=secured.files
    )

    assert (quiet.returncode, quiet.stderr.count("\n")) == (1, 1), quiet.stderr
    assert message in quiet.stderr
    assert "CANARY" not in quiet.stderr
