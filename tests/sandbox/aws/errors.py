"""AWS errors, and how each service spells the common ones."""

from typing import Literal

from moto.core.exceptions import ServiceException

from aws.account import ACCOUNT_ID

Service = Literal["eks", "autoscaling", "ec2", "sts"]

STATUSES = {
    **dict.fromkeys(("AccessDenied", "AccessDeniedException", "UnauthorizedOperation"), 403),
    **dict.fromkeys(("InternalError", "InternalFailure", "ResourceContention", "ServerException"), 500),
    "ResourceNotFoundException": 404,
    "TooManyRequestsException": 429,
    "RequestLimitExceeded": 503,
}
"""Of the codes that do not come with a 400."""


class AwsError(ServiceException):
    """Carries its status, because moto answers 400 for every code that is missing from the model, as throttling is."""

    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(code, message)
        self.status = status


def with_code(code: str) -> AwsError:
    return AwsError(code, "The request was refused by the sandbox", STATUSES.get(code, 400))


def invalid(service: Service, message: str) -> AwsError:
    codes = {"eks": "InvalidParameterException", "ec2": "InvalidParameterValue"}
    return AwsError(codes.get(service, "ValidationError"), message)


def throttled(service: Service) -> AwsError:
    if service == "eks":
        return AwsError("TooManyRequestsException", "Too Many Requests", 429)
    if service == "ec2":
        return AwsError("RequestLimitExceeded", "Request limit exceeded.", 503)
    return AwsError("Throttling", "Rate exceeded")


def denied(service: Service, action: str) -> AwsError:
    if action == "AssumeRoleWithWebIdentity":
        return AwsError("AccessDenied", f"Not authorized to perform sts:{action}", 403)
    message = (
        f"User: arn:aws:sts::{ACCOUNT_ID}:assumed-role/sandbox/sandbox is not authorized to perform: "
        f"{service}:{action} because no identity-based policy allows the {service}:{action} action"
    )
    if service == "ec2":
        return AwsError("UnauthorizedOperation", f"You are not authorized to perform this operation. {message}", 403)
    return AwsError("AccessDeniedException" if service == "eks" else "AccessDenied", message, 403)


def internal(service: Service) -> AwsError:
    codes = {"eks": "ServerException", "ec2": "InternalError"}
    return AwsError(codes.get(service, "InternalFailure"), "An internal error has occurred.", 500)
