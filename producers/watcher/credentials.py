"""Finds the API server and a way to log in to it: in a kubeconfig context, or else in the pod's ServiceAccount."""

import base64
import math
import os
import ssl
import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kubernetes.client import Configuration
from kubernetes.client.rest import should_bypass_proxies
from kubernetes.config import ConfigException, incluster_config
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader

from producers.watcher.kubeconfig import Kubeconfig, listed
from streams.errors import UserError

# Files are read again this often, since the kubelet and login tools replace the tokens in them.
REREAD_SECONDS = 60.0

_loading = threading.Lock()  # The client's loaders reuse each other's files.


@dataclass(frozen=True)
class Credentials:
    """How to reach and log in to an API server, from a kubeconfig or a service account."""

    server: str
    context: str | None  # None in a pod.
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None = field(repr=False)
    headers: list[tuple[str, str]] = field(repr=False)
    expires: float


def load_credentials(kubeconfig: Path | None, context: str | None) -> Credentials:
    """Blocks while an exec plugin runs. Like kubectl, it turns to the ServiceAccount only if no kubeconfig is set."""
    paths = str(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
    found = [kubeconfig] if kubeconfig else listed(paths)
    in_pod = not context and incluster_config.SERVICE_HOST_ENV_NAME in os.environ
    if not found and not in_pod:
        raise UserError(f"There is no kubeconfig at {paths}. Give --kubeconfig, or set KUBECONFIG.")
    source, advice = f"the kubeconfig {os.pathsep.join(map(str, found))}", "Check it with `kubectl cluster-info`"
    try:
        if (merged := Kubeconfig(found)).files:
            return _from_kubeconfig(merged, context)
        if not in_pod:
            raise ConfigException("it is empty")
        source, advice = "the pod's ServiceAccount", "Set automountServiceAccountToken: true"
        return _from_service_account()
    except (ConfigException, OSError) as error:
        cause = str(error).removeprefix("Invalid kube-config file. ").rstrip(".")
        # The client's messages name an entry by quoting all of it, credentials included.
        cause = cause.partition("{")[0]
    except (AttributeError, KeyError, TypeError, ValueError):
        cause = "it is not a valid kubeconfig"  # The error itself may quote a line with a token.
    raise UserError(f"Cannot use {source}: {cause}. {advice}.")


def _from_service_account() -> Credentials:
    configuration = Configuration()
    incluster_config.load_incluster_config(configuration, try_refresh_token=False)
    return _credentials(configuration, None, None, [], time.time() + REREAD_SECONDS)


def _from_kubeconfig(merged: Kubeconfig, context: str | None) -> Credentials:
    context, known = context or merged.current_context, merged.names("context")
    if context not in known:
        problem = f"has no context {context}" if context else "has no current context"
        raise UserError(f"The kubeconfig {problem}. Give --context with one of: {', '.join(known) or '(none)'}.")
    chosen = merged.entry("context", context)
    cluster, user = merged.entry("cluster", chosen["cluster"]), merged.entry("user", chosen.get("user"))
    if not cluster.get("server"):  # The client would try localhost.
        raise ConfigException(f"the cluster {chosen['cluster']} has no server")

    expires = time.time() + REREAD_SECONDS
    if user.get("exec"):
        expires = _run_plugin(user, cluster, merged.file_of("user", chosen["user"]).absolute().parent)
    only = {"cluster": cluster, "user": user, "context": {"cluster": context, "user": context}}
    configuration = Configuration()
    impersonation = [("Impersonate-User", user["as"])] if user.get("as") else []
    impersonation += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    # The client writes an embedded key to a file, which it would leave until the process exits in good order.
    embeds = any(key.endswith("-data") for key in (*cluster, *user))
    with _loading, TemporaryDirectory() if embeds else nullcontext() as folder:
        KubeConfigLoader(
            {f"{kind}s": [{"name": context, kind: entry}] for kind, entry in only.items()},
            context,
            # A refreshed OIDC token is saved, since its provider accepts each refresh token once.
            config_persister=lambda: merged.save(merged.file_of("user", chosen["user"])),
            temp_file_path=folder,
        ).load_and_set(configuration)
        return _credentials(configuration, context, cluster.get("proxy-url"), impersonation, expires)


def _run_plugin(user: dict[str, Any], cluster: dict[str, Any], folder: Path) -> float:
    """Puts an exec plugin's answer in the plugin's place, and returns when to ask again.

    The client's loader can run plugins too, but it logs a failure and goes on without credentials.
    """
    command = user["exec"]["command"]
    try:
        answer = ExecProvider(ConfigNode("exec", user["exec"]), str(folder), ConfigNode("cluster", cluster)).run()
    except (ConfigException, OSError) as error:
        cause = " ".join(str(error).removeprefix("exec: ").split()).rstrip(".")
        raise UserError(f"The kubeconfig's login plugin {command} failed ({cause}). Install it, or log in.") from None
    del user["exec"]
    if answer.get("token"):
        user["token"] = answer["token"]
    for given, key in (("clientCertificateData", "client-certificate-data"), ("clientKeyData", "client-key-data")):
        if answer.get(given):
            user[key] = base64.b64encode(answer[given].encode()).decode()
    if not answer.get("expirationTimestamp"):
        return math.inf  # Good until the server refuses it.
    expiry = datetime.fromisoformat(answer["expirationTimestamp"]).timestamp()
    return expiry - (expiry - time.time()) / 10


def _credentials(
    found: Any, context: str | None, proxy: str | None, headers: list[tuple[str, str]], expires: float
) -> Credentials:
    tls = ssl.create_default_context(cafile=found.ssl_ca_cert)
    # Python 3.13 turned this on, and it refuses the certificate authorities of many older clusters.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not found.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if found.cert_file:
        tls.load_cert_chain(found.cert_file, found.key_file, password="")
    if token := found.api_key.get("BearerToken"):
        headers = [*headers, ("Authorization", token.strip())]
    # As in kubectl, the environment's proxy is never used for this machine, and the kubeconfig's always is.
    if not proxy and not should_bypass_proxies(found.host, f"localhost,127.0.0.0/8,::1,{found.no_proxy or ''}"):
        proxy = found.proxy
    return Credentials(found.host, context, tls, found.tls_server_name, proxy, headers, expires)
