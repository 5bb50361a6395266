import csv
from io import StringIO

import pytest
from django.urls import reverse

from orchestra import engine
from tests.inbox.visiting import words
from tests.sealing import seal, with_keys


@pytest.fixture
def instance(flow, db):
    flow.begin.then(flow.wait("w"))
    return engine.start(flow, tenant="ours")


def page_says(client, instance):
    return words(client.get(reverse("admin:orchestra_instance_change", args=[instance.pk])))


def api_says(client, instance):
    return client.get(reverse("orchestra-api:proof", args=[instance.pk])).json()


def test_the_page_and_the_api_say_whether_history_verifies(client, log_in, instance, monkeypatch):
    log_in("view_instance")
    assert "History Download" in page_says(client, instance)
    assert api_says(client, instance)["status"] == "off"
    with with_keys():
        assert "Not yet sealed" in page_says(client, instance)
        seal()
        engine.suspend(instance)
        assert "Verifies; 1 event is not yet sealed" in page_says(client, instance)
        proof = {"status": "verified", "problems": [], "sealed": 1, "unsealed": 1}
        assert api_says(client, instance) == proof
        instance.events.filter(kind="started").update(actor_name="Somebody else")
        assert "Does not verify" in page_says(client, instance)
        assert "Event 1 was altered." in page_says(client, instance)
        assert api_says(client, instance)["problems"] == ["Event 1 was altered."]
        monkeypatch.setattr("orchestra.reading.narration.proof.MAX_EVENTS", 1)
        assert "Too long to verify here" in page_says(client, instance)


@pytest.mark.parametrize("route", ["admin:orchestra_instance_export", "orchestra-api:history"])
def test_history_is_downloaded_by_those_who_may_see_it(client, log_in, instance, settings, route):
    engine.start("w")
    url = reverse(route, args=[instance.pk])
    log_in("view_task")
    assert client.get(url).status_code == 403
    log_in("view_instance")
    response = client.get(url, headers={"Accept": "text/csv"})
    assert "attachment" in response["Content-Disposition"]
    rows = list(csv.DictReader(StringIO(response.getvalue().decode())))
    assert [row["event"] for row in rows] == [event.kind for event in instance.events.all()]
    settings.ORCHESTRA = {**settings.ORCHESTRA, "TENANT_RESOLVER": lambda request: "theirs"}
    assert client.get(url).status_code == 404
