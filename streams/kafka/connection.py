"""The address and credentials of a Kafka cluster, and clients for it."""

import asyncio
import ipaddress
import re
import ssl
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.abc import AbstractTokenProvider
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import create_conn
from aiokafka.errors import (
    AuthenticationFailedError,
    KafkaError,
    SaslAuthenticationFailed,
    UnsupportedSaslMechanismError,
)
from aiokafka.protocol.metadata import MetadataRequest

from streams.errors import UserError
from streams.kafka import patches

patches.install()

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
COMPRESSIONS = ("zstd", "gzip", "lz4", "snappy", "none")
MAX_MESSAGE_BYTES = 8 * 1024 * 1024
REQUEST_TIMEOUT = 15


class Unreachable(UserError):
    """Kafka does not answer. Unlike wrong credentials, that may pass."""


@dataclass(frozen=True)
class Sasl:
    """How to log in."""

    mechanism: str
    username: str = ""
    password: str = field(default="", repr=False)
    token: Callable[[], str] | None = None
    without_tls: bool = False  # The user accepts that the network can read the secret.


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, fetch: Callable[[], str]) -> None:
        self._fetch = fetch

    async def token(self) -> str:
        try:
            return await asyncio.to_thread(self._fetch)
        except UserError:
            raise
        except Exception as error:
            # Only the type: the provider's message may quote a credential.
            raise AuthenticationFailedError(f"the token provider raised {type(error).__name__}") from None


@dataclass(frozen=True)
class Connection:
    """A Kafka cluster, and the prefix of one deployment's topics in it."""

    broker: str
    prefix: str = "podledger"
    partitions: int | None = None  # None: those of the existing topics, or the default.
    replication: int | None = None
    tls: ssl.SSLContext | None = None
    sasl: Sasl | None = None
    compression: str = "zstd"

    def __post_init__(self) -> None:
        if self.broker and not all(re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", one) for one in self.addresses):
            raise UserError("--broker takes HOST:PORT, or several of those separated by commas.")
        if not re.fullmatch(r"[\w.-]{1,200}", self.prefix, re.ASCII):
            raise UserError("--topic-prefix takes letters, digits and the characters . _ -")
        if self.broker:
            self._guard_secret(address.rsplit(":", 1)[0].strip("[]") for address in self.addresses)

    @property
    def addresses(self) -> list[str]:
        return [address.strip() for address in self.broker.split(",")]

    def topic(self, name: str) -> str:
        return f"{self.prefix}.{name}"

    def partition(self, name: str, number: int) -> TopicPartition:
        return TopicPartition(self.topic(name), number)

    def producer(self, **options: Any) -> AIOKafkaProducer:
        return AIOKafkaProducer(
            **self._client(),
            enable_idempotence=True,
            compression_type=None if self.compression == "none" else self.compression,
            max_batch_size=512 * 1024,
            max_request_size=MAX_MESSAGE_BYTES,
            **options,
        )

    def consumer(self, **options: Any) -> AIOKafkaConsumer:
        usual = {
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            "isolation_level": "read_committed",
            # A broker serves one fetch of a client at a time, so a long wait on one partition delays the others.
            "fetch_max_wait_ms": 100,
            # Compressed: about ten times as much in memory.
            "max_partition_fetch_bytes": 256 * 1024,
        }
        return AIOKafkaConsumer(**self._client(), **(usual | options))

    @asynccontextmanager
    async def admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        await self.check()
        client = AIOKafkaAdminClient(**self._client())
        try:
            await client.start()
            yield client
        finally:
            await patches.finish(client.close())

    async def check(self) -> None:
        """Raises a `UserError` that names the cause. aiokafka itself reports every cause as "unable to bootstrap"."""
        failure: Exception | None = None
        for address in self.addresses:
            try:
                return await self._ask(address)
            except (OSError, KafkaError, ValueError) as error:
                failure = error
        raise self._explain(failure) from None

    async def _ask(self, address: str) -> None:
        host, port = address.rsplit(":", 1)
        link = await create_conn(host.strip("[]"), int(port), request_timeout_ms=10_000, **self._security())
        try:
            if not (brokers := (await link.send(MetadataRequest([]))).brokers):
                raise ConnectionRefusedError("the broker is still starting")
        finally:
            link.close()
        self._guard_secret(host for _, host, *_ in brokers)  # A forwarded port may lead to brokers elsewhere.

    def _guard_secret(self, hosts: Iterable[str]) -> None:
        """SCRAM proves that it knows the password. The other two send the secret itself."""
        sasl = self.sasl
        if self.tls or not sasl or sasl.without_tls or sasl.mechanism.startswith("SCRAM"):
            return
        if remote := next((host for host in hosts if not is_loopback(host)), None):
            raise UserError(
                f"{sasl.mechanism} without TLS would send the secret to {remote} in the clear. "
                "Add --tls, or --sasl-without-tls if something else encrypts that network."
            )

    def _explain(self, failure: Exception | None) -> UserError:
        where = f"Kafka at {self.broker}"
        if isinstance(failure, ssl.SSLCertVerificationError):
            return UserError(f"The certificate of {where} is not trusted ({failure.verify_message}). Check --tls-ca.")
        if isinstance(failure, AuthenticationFailedError):
            return UserError(f"Cannot log in to {where}: {failure.args[0]}. Check --sasl-token-provider.")
        if isinstance(failure, SaslAuthenticationFailed | UnsupportedSaslMechanismError | ValueError):
            return UserError(f"{where} refused the login. Check the --sasl options and the password.")
        if isinstance(failure, KafkaError | ssl.SSLError | ConnectionResetError):
            return Unreachable(f"{where} closed the connection. Check that the --tls and --sasl options match it.")
        return Unreachable(f"Cannot reach {where}. Check --broker, or start one with `podledger broker`.")

    def _client(self) -> dict[str, Any]:
        return {
            "bootstrap_servers": self.addresses,
            "client_id": "podledger",
            "request_timeout_ms": REQUEST_TIMEOUT * 1000,
            **self._security(),
        }

    def _security(self) -> dict[str, Any]:
        transport = "SSL" if self.tls else "PLAINTEXT"
        if self.sasl is None:
            return {"security_protocol": transport, "ssl_context": self.tls}
        return {
            "security_protocol": f"SASL_{transport}",
            "ssl_context": self.tls,
            "sasl_mechanism": self.sasl.mechanism,
            "sasl_plain_username": self.sasl.username,
            "sasl_plain_password": self.sasl.password,
            "sasl_oauth_token_provider": self.sasl.token and _Tokens(self.sasl.token),
        }


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
