"""The STS calls, and the credentials of the EKS Pod Identity agent."""

import secrets
import time

from aws.account import ACCOUNT_ID, Shape
from aws.errors import invalid

POD_IDENTITY_KEY = "PODIDENTITYKEY"


class Sts:
    def assume_role_with_web_identity(self, request: Shape) -> Shape:
        for name in ("RoleArn", "RoleSessionName", "WebIdentityToken"):
            if not request.get(name):
                raise invalid("sts", f"{name} must be given")
        role, name = request["RoleArn"].rpartition("/")[2], request["RoleSessionName"]
        return {
            "Credentials": {
                "AccessKeyId": f"ASIA{secrets.token_hex(8).upper()}",
                "SecretAccessKey": "sandbox",
                "SessionToken": "sandbox",
                "Expiration": _expiry(request.get("DurationSeconds", 3600)),
            },
            "AssumedRoleUser": {
                "AssumedRoleId": f"AROASANDBOX:{name}",
                "Arn": f"arn:aws:sts::{ACCOUNT_ID}:assumed-role/{role}/{name}",
            },
        }

    def get_caller_identity(self, request: Shape) -> Shape:
        arn = f"arn:aws:sts::{ACCOUNT_ID}:assumed-role/sandbox/sandbox"
        return {"UserId": "AROASANDBOX:sandbox", "Account": ACCOUNT_ID, "Arn": arn}


def pod_identity_credentials() -> dict[str, str]:
    return {
        "AccessKeyId": POD_IDENTITY_KEY,
        "SecretAccessKey": "sandbox",
        "Token": "sandbox",
        "AccountId": ACCOUNT_ID,
        "Expiration": _expiry(6 * 3600),
    }


def _expiry(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))
