"""boto3 through the proxy. Its arguments are the upstream, and a proxy in enforce and in replace mode."""

import json
import sys
from urllib.request import urlopen

import boto3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import ClientError

UPSTREAM, ENFORCING, REPLACING = sys.argv[1:]
REGION = "eu-west-1"
MESSAGES = [{"role": "user", "content": [{"text": "Refund me."}]}]


def whole(client, model):
    return client.converse(modelId=model, messages=MESSAGES)["output"]["message"]["content"][0]["text"]


def streamed(client, model):
    events = client.converse_stream(modelId=model, messages=MESSAGES)["stream"]
    return "".join(event["contentBlockDelta"]["delta"]["text"] for event in events if "contentBlockDelta" in event)


def last_request_is_signed_for_the_upstream():
    sent = json.load(urlopen(UPSTREAM + "/last"))
    fields = dict(field.split("=") for field in sent["headers"]["authorization"].split(" ", 1)[1].split(", "))
    signed = {name: sent["headers"][name] for name in fields["SignedHeaders"].split(";")}
    request = AWSRequest("POST", UPSTREAM + sent["path"], signed, sent["body"].encode())
    request.context["timestamp"] = sent["headers"]["x-amz-date"]
    signer = SigV4Auth(boto3.Session().get_credentials(), "bedrock", REGION)
    to_sign = signer.string_to_sign(request, signer.canonical_request(request))
    return signer.signature(to_sign, request) == fields["Signature"]


def connect(url, **keys):
    return boto3.client("bedrock-runtime", REGION, endpoint_url=url, **keys)


for ask in (whole, streamed):
    assert ask(connect(ENFORCING), "vendor.honest-v1:0").endswith("Friday.")
    assert last_request_is_signed_for_the_upstream()
    replaced = ask(connect(REPLACING), "false")
    assert "could not verify" in replaced and "$20" not in replaced
    try:
        ask(connect(ENFORCING), "false")
        raise AssertionError("the claim arrived")
    except ClientError as error:
        assert error.response["Error"]["Code"].lower() == "validationexception" and "withheld" in str(error)

whole(connect(ENFORCING, aws_access_key_id="test-id", aws_secret_access_key="a guess"), "honest")
assert not last_request_is_signed_for_the_upstream(), "the proxy lent its keys to a client without them"
