"""A count, a cause and a preview are true."""

import pytest

from orchestra import Limit, engine
from orchestra.admin import finding
from orchestra.core.kernel.causes import gist
from orchestra.exceptions import RetryLater
from orchestra.reading.health.overview import Overview
from tests.admin.console import ROOT, choose_all, confirm, listed, page_of
from tests.admin.test_bulk import two_versions
from tests.admin.test_truth import figures
from tests.factories import login, people
from tests.helpers import HOUR, failing, fresh, token_at
from tests.inbox.visiting import words

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("one", "other", "are_alike"),
    [
        ("BankError: 503", "BankError: 422", False),
        ("Declined, code 51", "Declined, code 54", False),
        ("KeyError: 'total'", "KeyError: 'payee'", False),
        ("503 for order 404 (€9.50)", "503 for order 17 (€1,200.00)", True),
        ("No ch_3Nx for a@example.com", "No ch_9Qz for b@example.com", True),
    ],
)
def test_ids_and_amounts_are_no_part_of_a_cause(one, other, are_alike):
    assert (gist(one) == gist(other)) == are_alike


def test_two_errors_are_two_causes(admin_client, flow):
    @flow.step
    def pay(ctx):
        raise RuntimeError(f"{ctx.variables['code']} for {ctx.instance.pk}")

    flow.begin.then(pay)
    for code in (503, 503, 422):
        engine.start(flow, variables={"code": code})
    causes = Overview(admin_client.get(ROOT).wsgi_request).causes()
    assert [cause["count"] for cause in causes] == [2, 1]
    assert len(listed(admin_client, f"{ROOT}incident/?fingerprint={causes[0]['fingerprint']}")) == 2
    page = words(choose_all(admin_client, f"{ROOT}incident/", "retry"))
    assert "2 different errors 2 RuntimeError: 503" in page


def test_a_search_is_cut_after_the_filters(admin_client, flow, monkeypatch):
    monkeypatch.setattr(finding, "MAX_MATCHES", 2)
    flow.begin.then(flow.wait("w"))
    [asker] = people("asker")
    running, *others = [engine.start(flow, by=asker) for _ in range(4)]
    for instance in others:
        engine.cancel(instance)
    url = f"{ROOT}instance/?q={login('asker')}"
    assert listed(admin_client, f"{url}&status__exact=running") == {running}
    assert "only the newest" in words(choose_all(admin_client, url, "terminate"))


def test_a_preview_names_the_refused_and_a_new_mapping_is_previewed(admin_client):
    refused, _ = two_versions(1, 1)
    page = choose_all(admin_client, f"{ROOT}instance/", "migrate")
    assert page_of(refused) in page.text
    mapping = '{"gone": "kept"}'
    assert "2 would move" in confirm(admin_client, page, mapping=mapping)
    assert fresh(refused).version_id == refused.version_id
    form = {"action": "migrate", "select_across": 1, "_selected_action": refused.pk}
    page = admin_client.post(f"{ROOT}instance/", {**form, "mapping": mapping, "preview": "yes"})
    assert "2 done" in confirm(admin_client, page, mapping=mapping)


def test_a_step_that_asked_to_retry_later_is_counted(admin_client, flow, workflows):
    flow.begin.then(
        failing(flow, "s", RetryLater(HOUR), background=True, limit=Limit(concurrency=3))
    )
    instance = engine.start(flow)
    workflows.drain()
    assert figures(admin_client)["Steps that asked to retry later"] == 1
    assert "It asked to retry later" in words(admin_client.get(page_of(token_at(instance, "s"))))
    assert "under the limit" not in words(admin_client.get(page_of(instance)))
