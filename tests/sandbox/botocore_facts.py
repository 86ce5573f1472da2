"""What botocore says of endpoints and signatures, as JSON, to hold the controller's own EC2 client against."""

import json
import sys
from itertools import product
from typing import Any

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.endpoint_provider import EndpointProvider
from botocore.exceptions import EndpointResolutionError
from botocore.loaders import create_loader


def ec2_endpoints() -> list[dict[str, object]]:
    loader = create_loader()
    partitions = loader.load_data("partitions")
    rules = EndpointProvider(loader.load_service_model("ec2", "endpoint-rule-set-1"), partitions)
    found: list[dict[str, object]] = []
    for partition in partitions["partitions"]:
        regions = [region for region in partition["regions"] if not region.endswith("global")]
        for region, fips, dual_stack in product(regions, (False, True), (False, True)):
            try:
                url = rules.resolve_endpoint(Region=region, UseFIPS=fips, UseDualStack=dual_stack).url
            except EndpointResolutionError:
                continue
            found.append({"partition": partition["id"], "region": region, "fips": fips, "dual": dual_stack, "url": url})
    return found


def signature(given: dict[str, Any]) -> str:
    request = AWSRequest("POST", given["url"], given["signedHeaders"], given["body"].encode())
    request.context["timestamp"] = given["signedHeaders"]["x-amz-date"]
    auth = SigV4Auth(Credentials("unused", given["secret"]), "ec2", given["region"])
    return str(auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request))


if __name__ == "__main__":
    json.dump(ec2_endpoints() if sys.argv[1] == "ec2-endpoints" else signature(json.loads(sys.argv[2])), sys.stdout)
