"""Token providers for OAUTHBEARER. The test's broker accepts Kafka's unsigned tokens."""

import base64
import json
import os
import time


def _part(claims):
    return base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")


def valid():
    now = int(time.time())  # Kafka may round a fraction up, and then refuses the token as one from the future.
    return f"{_part({'alg': 'none'})}.{_part({'sub': 'podledger', 'iat': now, 'exp': now + 600})}."


def rejected():
    return "CANARY-token"


def failing():
    raise RuntimeError("the secret CANARY-token was not accepted")


def msk_without_region():
    from podledger import msk

    os.environ.pop("AWS_REGION", None)
    return msk.token()
