import shutil

import pytest
from django.contrib import admin
from django.core.management import call_command
from django.urls import include, path

from orchestra import Workflow, engine
from tests.helpers import missing
from tests.inbox.visiting import words

pytestmark = pytest.mark.django_db


def test_a_site_has_its_own_admin_secrets_and_words(page, settings, admin_client):
    if not shutil.which("msgfmt"):
        missing("gettext")
    office = page.run("import orchestra.admin", admin=admin).office
    settings.ROOT_URLCONF = page.stand_in("urls", "urlpatterns")
    settings.ROOT_URLCONF.urlpatterns = [
        path("office/", office.urls),
        path("inbox/", include("orchestra.inbox.urls")),
    ]
    settings.ORCHESTRA = page.run("MASK").ORCHESTRA
    flow = Workflow("payout")
    flow.begin.then(flow.wait("confirm"))
    instance = engine.start(flow, variables={"payee_IBAN": "hidden-1", "api_host": "shown-2"})
    text = words(admin_client.get(f"/office/orchestra/instance/{instance.pk}/change/"))
    assert "hidden-1" not in text
    assert "shown-2" in text

    page.save("django.po")
    call_command("compilemessages", verbosity=0)
    settings.LOCALE_PATHS, settings.LANGUAGE_CODE = [page.folder / "locale"], "de"
    text = words(admin_client.get("/inbox/"))
    assert "Mein Arbeitskorb" in text
    assert "My requests" not in text  # The other strings are still in German.
    page.assert_every_block_ran()
