"""Amazon MSK's IAM login, for `--sasl-token-provider podledger.msk:token`. It needs the extra `msk`."""

import os

from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

from streams.errors import UserError


def token() -> str:
    """Signed for the region in AWS_REGION, with whatever credentials AWS's SDK finds."""
    if not (region := os.environ.get("AWS_REGION")):
        raise UserError("MSK's IAM login needs the cluster's region. Set AWS_REGION.")
    signed: str = MSKAuthTokenProvider.generate_auth_token(region)[0]
    return signed
