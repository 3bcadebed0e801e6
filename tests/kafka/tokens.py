"""Token providers for OAUTHBEARER. The test's broker accepts Kafka's unsigned tokens."""

import base64
import json
import time


def _part(claims):
    return base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")


def valid():
    return f"{_part({'alg': 'none'})}.{_part({'sub': 'podledger', 'iat': time.time(), 'exp': time.time() + 600})}."


def rejected():
    return "CANARY-token"


def failing():
    raise RuntimeError("the secret CANARY-token was not accepted")
