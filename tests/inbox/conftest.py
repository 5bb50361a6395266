import pytest

from tests.factories import people


@pytest.fixture
def owner(db):
    [user] = people("owner", groups=["staff"], first_name="The", last_name="Owner")
    return user


@pytest.fixture
def reviewer(db):
    [user] = people("reviewer", groups=["managers"], first_name="The", last_name="Reviewer")
    return user


@pytest.fixture
def colleague(db):
    [user] = people("colleague", groups=["managers"])
    return user
