from datetime import UTC, datetime, timedelta

import pytest

from tests.docs.recipes.two_sites import Site
from tests.waiting import wait_until

pytestmark = pytest.mark.slow

# The depot's own workflow. The ledger has a line for each run of a step, committed or not.
SHIPPING = """
from orchestra import Workflow

shipping = Workflow("shipping")


def note(ctx, what):
    with open("ledger", "a") as ledger:
        print(ctx.variables["address"], what, file=ledger)
    return {"parcel": f"to {ctx.variables['address']}"}


pick = shipping.step(
    lambda ctx: note(ctx, "picked"),
    id="pick",
    background=True,
    compensate=lambda ctx: note(ctx, "put back"),
)
pack = shipping.wait("pack", outcomes=["packed", "broken"])
shipping.begin.then(pick).then(pack)
pack.on("packed").then(shipping.end("sent"))
pack.on("broken").then(shipping.end("broken", error="broken"))
"""


class Run:
    """An instance, as its site's API shows it."""

    def __init__(self, site, id):
        self.site, self.id = site, id

    def read(self):
        return self.site.get(f"instances/{self.id}")

    def token(self, node, holds=lambda token: True):
        def find():
            return [one for one in self.read()["tokens"] if one["node"] == node and holds(one)]

        return wait_until(find)[0]["id"]

    def failed_token(self, node):
        def waits_to_retry(token):
            soon = datetime.now(UTC) + timedelta(seconds=1)
            return token["status"] == "ready" and datetime.fromisoformat(token["due_at"]) > soon

        return self.token(node, waits_to_retry)

    def retry_now(self, node):
        self.site.post(f"tokens/{self.failed_token(node)}/fire")

    def pack(self, outcome="packed"):
        self.site.post(f"tokens/{self.token('pack')}/signal", outcome=outcome)

    def cancel(self):
        self.site.post(f"instances/{self.id}/cancel")

    def ending(self):
        wait_until(lambda: self.read()["ended_at"])
        ended = self.read()
        return ended["status"], ended["end_node"]


class Sites:
    def __init__(self, shop, depot):
        self.shop, self.depot = shop, depot

    def order(self, address):
        started = self.shop.post("instances", workflow="order", variables={"address": address})
        return Run(self.shop, started["id"])

    def at_depot(self, workflow, address):
        listed = self.depot.get("instances", workflow=workflow)["results"]
        runs = [Run(self.depot, one["id"]) for one in listed]
        return [run for run in runs if run.read()["variables"]["address"] == address]

    def call_for(self, address):
        """Give the depot's only `shipping_call` for this address, and its only `shipping`."""
        [shipping] = wait_until(lambda: self.at_depot("shipping", address))
        [call] = self.at_depot("shipping_call", address)
        return call, shipping

    def ledger(self, address):
        lines = (self.depot.folder / "ledger").read_text().splitlines()
        return [
            what for whose, _, what in (one.partition(" ") for one in lines) if whose == address
        ]


@pytest.fixture
def sites(page):
    for title in ("peer.py", "shop/workflows.py"):
        page.save(title)
    with page.save("depot/workflows.py").open("a") as workflows:
        workflows.write(SHIPPING)
    with Site(page.folder, "shop") as shop, Site(page.folder, "depot") as depot:
        set_ups = [
            shop.set_up(depot, ["send_message"]),
            depot.set_up(shop, ["send_message", "start_instance"]),
        ]
        assert [process.wait() for process in set_ups] == [0, 0]
        shop.serve()
        depot.serve()
        yield Sites(shop, depot)


def lose_a_request_and_a_response_each_way(sites):
    for site in (sites.shop, sites.depot):
        site.proxy.losses.extend(["request", "response"])
    order = sites.order("lossy")
    order.retry_now("ask")
    call, shipping = sites.call_for("lossy")
    order.retry_now("ask")
    order.token("answer")
    shipping.pack()
    call.retry_now("reply")
    assert order.ending() == ("completed", "shipped")
    call.retry_now("reply")
    assert call.ending()[0] == "completed"

    # Each site has been told twice, and has acted once.
    assert sites.depot.proxy.statuses == sites.shop.proxy.statuses == [201, 201]
    assert len(sites.at_depot("shipping_call", "lossy")) == 1
    assert sites.ledger("lossy") == ["picked"]
    assert order.read()["variables"]["parcel"] == "to lossy"
    assert sites.shop.column("select status from orchestra_message") == ["delivered"]
    assert sites.shop.column("select kind from orchestra_event").count("message_received") == 1


def reply_early(sites):
    sites.depot.proxy.losses.append("response")
    order = sites.order("early")
    call, shipping = sites.call_for("early")
    shipping.pack()
    assert call.ending()[0] == "completed"
    order.retry_now("ask")
    assert order.ending() == ("completed", "shipped")
    assert sites.ledger("early") == ["picked"]


def stop_at_the_depot(sites):
    for address, stop in {
        "broken": lambda call, shipping: shipping.pack("broken"),
        "child": lambda call, shipping: shipping.cancel(),
        "parent": lambda call, shipping: call.cancel(),
    }.items():
        order = sites.order(address)
        call, shipping = sites.call_for(address)
        shipping.token("pack")
        stop(call, shipping)
        assert order.ending() == ("completed", "not_shipped")
        assert sites.ledger(address) == ["picked", "put back"]


def cancel_the_call_once_the_shop_has_its_reply(sites):
    sites.shop.proxy.losses.append("response")
    order = sites.order("gone")
    call, shipping = sites.call_for("gone")
    shipping.pack()
    call.failed_token("reply")
    call.cancel()
    assert call.ending()[0] == "cancelled"
    assert order.ending() == ("completed", "shipped")
    assert sites.ledger("gone") == ["picked"]


def cancel_an_order_that_never_heard_of_its_start(sites):
    sites.depot.proxy.losses.extend(["response", "request", "response"])
    order = sites.order("unheard")
    call, shipping = sites.call_for("unheard")
    shipping.token("pack")
    order.cancel()
    order.retry_now("call_off")
    assert call.ending() == ("completed", "called_off")
    order.retry_now("call_off")
    assert order.ending()[0] == shipping.ending()[0] == "cancelled"
    assert sites.ledger("unheard") == ["picked", "put back"]


def let_a_cancel_overtake_its_start(sites):
    proxy = sites.depot.proxy
    proxy.losses.append("request")
    order = sites.order("overtaken")
    order.failed_token("ask")
    order.cancel()
    assert order.ending()[0] == "cancelled"
    late = Run(sites.depot, proxy.forward(*proxy.lost_requests[-1]).json()["id"])
    assert late.ending() == ("completed", "called_off")
    assert sites.ledger("overtaken") in ([], ["picked", "put back"])


def time_out(sites):
    order = sites.order("slow")
    call, shipping = sites.call_for("slow")
    shipping.token("pack")
    sites.shop.post(f"tokens/{order.token('answer:after:1')}/fire")
    assert order.ending()[0] == "failed"
    assert call.ending() == ("completed", "called_off")
    assert shipping.ending()[0] == "cancelled"
    assert sites.ledger("slow") == ["picked", "put back"]


def test_two_sites_agree_whatever_is_lost_or_stopped(page, sites):
    # The cases share one test because the sites take longer to start than a case takes to run.
    lose_a_request_and_a_response_each_way(sites)
    reply_early(sites)
    stop_at_the_depot(sites)
    cancel_the_call_once_the_shop_has_its_reply(sites)
    cancel_an_order_that_never_heard_of_its_start(sites)
    let_a_cancel_overtake_its_start(sites)
    time_out(sites)
    for site in (sites.shop, sites.depot):
        wait_until(
            lambda site=site: all(one["ended_at"] for one in site.get("instances")["results"])
        )
        assert set(site.column("select status from orchestra_message")) == {"delivered"}
        assert site.get("incidents")["results"] == []
    page.assert_every_block_ran()
