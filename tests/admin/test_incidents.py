import pytest

from orchestra import engine
from orchestra.models import Incident
from tests.admin.console import repair_url
from tests.factories import UserFactory
from tests.helpers import incident, status, writes_nothing

pytestmark = pytest.mark.django_db
LIST = "/admin/orchestra/incident/"


@pytest.fixture
def broken(flow):
    faults = [ValueError("<b>bold</b>")] * 3

    @flow.step
    def flaky(ctx):
        if faults:
            raise faults.pop()

    flow.begin.then(flaky)
    return [engine.start(flow) for _ in range(3)]


def log_in(client, *permissions):
    user = UserFactory(is_staff=True, permissions=["view_incident", "view_instance", *permissions])
    client.force_login(user)
    return user


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("retry", "completed"),
        ("skip", "completed"),
        ("cancel_branch", "cancelled"),
        ("fail", "failed"),
    ],
)
def test_each_action_is_confirmed_and_needs_its_own_permission(client, broken, name, ending):
    found = incident(broken[0])
    url, page = repair_url(found, name), f"{LIST}{found.pk}/change/"
    others = {
        f"{other}_incident" for other in ("retry", "skip", "cancel_branch", "fail") if other != name
    }
    log_in(client, *others)
    with writes_nothing():
        assert url not in client.get(page).text
        assert client.post(url, {"confirmed": "yes"}).status_code == 403
        client.post(LIST, {"action": name, "_selected_action": [found.pk], "confirmed": "yes"})

    user = log_in(client, f"{name}_incident")
    with writes_nothing():
        assert url in client.get(page).text
        assert client.get(url).status_code == 200
    response = client.post(url, {"confirmed": "yes", "reason": "It is fixed"}, follow=True)
    found.refresh_from_db()
    assert status(broken[0]) == ending
    assert found.resolved_by == user
    assert found.reason == "It is fixed"
    assert "It is fixed" in response.text


def test_in_bulk_a_lost_race_is_a_message(admin_client, broken):
    ids = list(Incident.objects.values_list("pk", flat=True))
    form = {"action": "retry", "_selected_action": ids}
    assert "3 incidents" in admin_client.post(LIST, {**form, "index": 0}).text
    engine.cancel(broken[0])
    response = admin_client.post(LIST, {**form, "confirmed": "yes"}, follow=True)
    assert "Retry: 2 done, 1 already handled, 0 refused." in response.text


def test_pages_show_users_text_as_text_and_change_nothing(admin_client, broken):
    pages = [
        LIST,
        f"{LIST}{incident(broken[0]).pk}/change/",
        f"/admin/orchestra/instance/{broken[0].pk}/change/",
    ]
    for page in pages:
        text = admin_client.get(page).text
        assert "&lt;b&gt;bold" in text
        assert "<b>bold" not in text
    with writes_nothing():
        assert admin_client.post(pages[-1], {"status": "completed"}).status_code == 403
