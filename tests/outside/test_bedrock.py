"""Remit's requests to Bedrock, held against botocore's signer and its model of the API."""

import json
from http.server import BaseHTTPRequestHandler

import botocore.session
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.validate import validate_parameters

from processes import answering, dev_server, open_shop, remit

MODEL = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.small-v1:0"
CALL = {"toolUse": {"toolUseId": "t1", "name": "refunded-total", "input": {}}}
SEEN = []


class Bedrock(BaseHTTPRequestHandler):
    def do_POST(self):
        SEEN.append((self.path, self.headers, self.rfile.read(int(self.headers["content-length"]))))
        content, reason = (CALL, "tool_use") if len(SEEN) == 1 else ({"text": "Nothing yet."}, "end_turn")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"output": {"message": {"content": [content]}}, "stopReason": reason}).encode())


def test_a_request_is_signed_and_shaped_as_the_sdk_would(tmp_path):
    aws = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_SESSION_TOKEN": "dummy-session"}
    aws |= {"AWS_REGION": "us-east-1", "AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_EC2_METADATA_DISABLED": "true"}
    with answering(Bedrock) as url, dev_server(tmp_path, **aws) as environment:
        model = {"location": "PROVIDER", "api": "bedrock", "url": url, "region": "eu-west-1", "name": MODEL}
        agent = {"kind": "Agent", "name": "clerk", "instructions": "Look.", "tools": ["refunded-total"]}
        (tmp_path / "agent.yaml").write_text(json.dumps(agent | {"model": model, "memory": "SHARED"}))
        open_shop(environment)
        remit(environment, "apply", tmp_path / "agent.yaml")
        assert "Nothing yet." in remit(environment, "invoke", "clerk", "--input", '{"message": "How much?"}')

    converse = botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("Converse")
    signer = SigV4Auth(Credentials("dummy", "dummy", "dummy-session"), "bedrock", "eu-west-1")
    assert len(SEEN) == 2
    for path, headers, body in SEEN:
        validate_parameters(json.loads(body) | {"modelId": MODEL}, converse.input_shape)
        signed = {name: headers[name] for name in ["x-amz-date", "x-amz-security-token"]}
        request = AWSRequest("POST", url + path, signed, body)
        request.context["timestamp"] = headers["x-amz-date"]
        signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        assert headers["authorization"].endswith(f"Signature={signature}")
