"""The mock gateway, which Remit's checks are tested against, is judged by the gateway's own SDK."""

import json
import subprocess
from http.server import BaseHTTPRequestHandler

import httpx
import pytest
from trustedrouter import attestation, receipts
from trustedrouter.session import verify_gateway_session

from processes import ROOT, answering, dev_server, remit


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        body = json.dumps({"choices": [{"message": {"content": "Nothing is due."}, "finish_reason": "stop"}]}).encode()
        self.send_response_only(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def gateway(tmp_path):
    """What the mock says of itself, which is also in `gateway.json`."""
    with (
        answering(Model) as model,
        subprocess.Popen([ROOT / "target/debug/mock-gateway", model], stdout=subprocess.PIPE, text=True) as process,
    ):
        try:
            description = json.loads(process.stdout.readline())
            (tmp_path / "gateway.json").write_text(json.dumps(description))
            yield description
        finally:
            process.terminate()


def trust(gateway, tmp_path, monkeypatch):
    """Has the SDK take the mock's keys and pins in the place of those that it would fetch."""
    (tmp_path / "root.pem").write_text(gateway["certificate"])
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "root.pem"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    keys = httpx.get(gateway["keysUrl"], trust_env=False).json()
    policy = attestation.policy_from_trust_release(gateway)
    monkeypatch.setattr(attestation, "_fetch_jwks", lambda _url: keys)
    monkeypatch.setattr(receipts, "policy_from_trust_release", lambda: policy)
    return policy


def test_the_mocks_attestation_and_receipt_pass_the_sdks_verifier(gateway, tmp_path, monkeypatch):
    policy = trust(gateway, tmp_path, monkeypatch)
    origin = gateway["url"].removesuffix("/v1")

    session = verify_gateway_session(base_url=gateway["url"], policy=policy)
    session.connection.close()
    request = b'{"model": "confidential", "messages": []}'
    response = httpx.post(f"{gateway['url']}/chat/completions", content=request, headers={"x-inference-receipt": "n1"})
    claims = receipts.verify_receipt(
        response.headers["x-inference-receipt"],
        expected_issuer=origin,
        expected_nonce="n1",
        max_age_seconds=300,
        request_body=request,
        response_body=response.content,
        attestation=httpx.get(f"{origin}/receipt-attestation").content,
    )

    assert session.attestation.binding == "tls-exporter"
    assert (claims.attestation_status, claims.upstream.tier) == ("verified", "tee-verified")


def test_the_receipt_that_remit_records_passes_the_sdks_verifier(gateway, tmp_path, monkeypatch):
    description = tmp_path / "gateway.json"
    with dev_server(tmp_path, "--gateway-stand-in", description) as environment:
        pins = remit(environment, "pins", description, "--json")
        (tmp_path / "agent.yaml").write_text(f"""
kind: Agent
name: clerk
instructions: Be careful.
model: {{location: VERIFIED, api: openai, url: "{gateway["url"]}", name: confidential, pins: {json.loads(pins)}}}
""")
        remit(environment, "apply", tmp_path / "agent.yaml")
        turn = json.loads(remit(environment, "invoke", "clerk", "--input", '{"message": "What is due?"}', "--json"))
        shown = json.loads(remit(environment, "show", turn["executionId"], "--json"))
    verification = shown["steps"][-1]["result"]["verification"]
    trust(gateway, tmp_path, monkeypatch)

    claims = receipts.verify_receipt(
        verification["receipt"],
        expected_issuer=verification["gateway"],
        attestation=verification["receiptAttestation"].encode(),
        require_bindings=False,
    )

    assert turn["output"] == {"message": "Nothing is due."}
    assert (claims.attestation_status, claims.model.requested) == ("verified", "confidential")
