"""The commands of docs/marketplace.md, against `remit dev` and the example's own stand-in."""

import json
import shutil

import httpx2
import pytest

from processes import ROOT, dev_server, free_port, remit, serving, wait_until

EXAMPLE = ROOT / "examples/marketplace"


class Marketplace:
    def __init__(self, environment, stand_in):
        self.environment = environment
        self.stand_in = stand_in

    def admin(self, *arguments):
        return json.loads(remit(self.environment, *arguments, "--json"))

    def person(self, name, *arguments):
        token = self.stand_in.get(f"/login/token/{name}").text.strip()
        return remit(self.environment | {"REMIT_TOKEN": token}, *arguments)

    def refund(self, ticket, charge, amount):
        request = json.dumps({"ticket": ticket, "charge": charge, "amount": amount})
        return self.person("sam", "invoke", "refund-order", "--input", request)

    def wait_for_books(self, kind, count, cents):
        wanted = {"count": count, "cents": cents}
        wait_until(lambda: self.stand_in.get("/books").json()[kind] == wanted, f"{kind} of {wanted}", 300)

    def wait_for_payouts(self, count, cents):
        """Waits until the provider's books, Remit's payouts and its postings all have these totals."""
        self.wait_for_books("payouts", count, cents)

        def totals():
            rows = self.admin("report", "--by", "action")
            return [(row["count"], row["amount"]) for row in rows if row["action"] == "pay-seller"]

        wait_until(lambda: totals() == [(count, f"{cents / 100:.2f}")] * 2, "the report to agree", 300)


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("marketplace"), free_port()
    url = f"http://127.0.0.1:{port}"
    definitions = shutil.copytree(EXAMPLE, folder / "definitions")
    for file in definitions.glob("*.yaml"):
        # The schedule is taken out, or a test that ran at 02:00 would meet a run that it had not started.
        text = file.read_text().replace('schedules:\n  - {cron: "0 2 * * *"}\n', "")
        file.write_text(text.replace("http://127.0.0.1:4545", url))
    with dev_server(folder) as environment:
        command = ["node", EXAMPLE / "stand-in/server.mjs", str(port), environment["REMIT_URL"]]
        with (
            serving(command, port, environment, folder / "stand-in.log"),
            httpx2.Client(base_url=url, trust_env=False, timeout=60) as stand_in,
        ):
            remit(environment, "apply", definitions)
            remit(environment, "secret", "set", "psp-key", "--for", url, stdin="sk_stand_in\n")
            remit(environment, "secret", "set", "psp-webhook", stdin="whsec_stand_in\n")
            yield Marketplace(environment, stand_in)


def test_refunds_are_capped_and_approved_by_the_groups_in_the_stand_ins_tokens(market):
    market.refund("T-1", "ch_lamp", 5000)
    with pytest.raises(RuntimeError, match="within-the-charge"):
        market.refund("T-2", "ch_lamp", 4000)

    market.refund("T-3", "ch_desk", 24000)
    market.person("lena", "approve", market.person("lena", "approvals").split()[0])
    market.wait_for_books("refunds", 2, 29000)
    with pytest.raises(RuntimeError, match="goodwill-per-customer"):
        market.refund("T-4", "ch_desk", 2000)

    market.refund("T-5", "ch_sofa", 240000)
    approval = market.person("fay", "approvals").split()[0]
    with pytest.raises(RuntimeError, match="action_access_denied"):
        market.person("lena", "approve", approval)
    assert "1 of 2 given" in market.person("fay", "approve", approval)
    market.person("finn", "approve", approval)
    market.wait_for_books("refunds", 3, 269000)


def test_500_sellers_are_paid_and_a_payout_that_bounces_is_reversed_and_paid_again(market):
    run = market.admin("start", "pay-sellers", "--wait")
    market.wait_for_payouts(500, 4118750)

    assert "answered the webhook with 200" in market.stand_in.post("/bounce/st_17").text
    market.wait_for_payouts(499, 4116350)

    market.admin("rerun", run["executionId"], "--wait")
    market.wait_for_payouts(500, 4118750)
