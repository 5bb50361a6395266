import pytest

from tests.factories import UserFactory


@pytest.fixture
def log_in(client, db):
    def log_in(*permissions):
        client.force_login(user := UserFactory(is_staff=True, permissions=permissions))
        return user

    return log_in
