import re

import pytest

pytestmark = pytest.mark.django_db

PARAMETER = re.compile(r"<\w+>|\{\w+\}")


def test_the_urls_serve_a_schema_of_exactly_the_routes_on_the_page(page, client, user):
    page.run("urls.py")
    assert client.get("/api/schema/").status_code in (401, 403)
    client.force_login(user)
    served = {PARAMETER.sub("*", path) for path in client.get("/api/schema/").json()["paths"]}
    assert routes_on(page) == {path for path in served if "external-task" not in path}
    page.assert_every_block_ran()


def routes_on(page):
    """A route of one word, after another in its row, is that route's sibling."""
    routes = set()
    for cell in re.findall(r"(?m)^\| (`(?:GET|POST) (?!external).*?) \|", page.path.read_text()):
        first, *others = re.findall(r"`(?:GET |POST )?(.*?)`", PARAMETER.sub("*", cell))
        parent = first.rstrip("/").rpartition("/")[0]
        routes |= {f"/{first}"}
        routes |= {f"/{o}" if o.count("/") > 1 else f"/{parent}/{o}" for o in others}
    return routes
