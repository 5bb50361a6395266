from contextlib import closing

import pytest
from django.db import connections

from tests.database import ALIAS
from tests.helpers import only_on


@only_on("postgresql")
@pytest.mark.django_db
def test_the_option_limits_an_idle_transaction(page):
    with closing(connections[ALIAS].copy()) as other:
        page.run("DATABASES", DATABASES={"default": other.settings_dict})
        with other.cursor() as cursor:
            cursor.execute("SHOW idle_in_transaction_session_timeout")
            assert cursor.fetchone() == ("5min",)
    page.assert_every_block_ran()
