"""What moto lacks to hand out credentials: a check in STS, and the EKS Pod Identity agent."""

import time

from moto.core.responses import ActionResult
from moto.sts.responses import TokenResponse

from aws.account import ACCOUNT_ID
from aws.errors import invalid
from aws.handler import Handler

POD_IDENTITY_KEY = "PODIDENTITYKEY"


class Sts(Handler, TokenResponse):
    ACTIONS = ("AssumeRoleWithWebIdentity", "GetCallerIdentity")

    def assume_role_with_web_identity(self) -> ActionResult:
        for name in ("RoleArn", "RoleSessionName", "WebIdentityToken"):
            if not self.params.get(name):
                raise invalid("sts", f"{name} must be given")
        self.params.setdefault("DurationSeconds", self.account.credentials_seconds)
        return super().assume_role_with_web_identity()


def pod_identity_credentials() -> dict[str, str]:
    return {
        "AccessKeyId": POD_IDENTITY_KEY,
        "SecretAccessKey": "sandbox",
        "Token": "sandbox",
        "AccountId": ACCOUNT_ID,
        "Expiration": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 6 * 3600)),
    }
