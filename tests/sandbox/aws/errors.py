"""AWS errors, and how each service spells the common ones."""

import json
import uuid
from typing import Literal
from xml.sax.saxutils import escape

from aws.account import ACCOUNT_ID
from loopback import Reply

Service = Literal["eks", "autoscaling", "ec2", "sts"]


class AwsError(Exception):
    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.status = status

    def reply(self, service: Service) -> Reply:
        """Not left to moto, which answers 400 for every code that is missing from the model, as throttling is."""
        id = str(uuid.uuid4())
        if service == "eks":
            headers = {"Content-Type": "application/json", "x-amzn-ErrorType": self.code, "x-amzn-RequestId": id}
            return Reply(self.status, headers, json.dumps({"message": self.message}).encode())
        details = f"<Code>{self.code}</Code><Message>{escape(self.message)}</Message>"
        if service == "ec2":
            body = '<?xml version="1.0" encoding="UTF-8"?>\n'
            body += f"<Response><Errors><Error>{details}</Error></Errors><RequestID>{id}</RequestID></Response>"
        else:
            details = f"<Type>{'Receiver' if self.status >= 500 else 'Sender'}</Type>{details}"
            body = f"<ErrorResponse><Error>{details}</Error><RequestId>{id}</RequestId></ErrorResponse>"
        return Reply(self.status, {"Content-Type": "text/xml", "x-amzn-RequestId": id}, body.encode())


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
