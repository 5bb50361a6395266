"""A workflow with an external step, and a worker's requests."""

import pytest

from orchestra import engine


@pytest.fixture(name="post")
def post_fixture(admin_client):
    def post(path, expect=204, **body):
        body.setdefault("workerId", "one")
        response = admin_client.post(f"/api/external-task/{path}", body, "application/json")
        assert response.status_code == expect, response.text
        return response.json() if response.content else None

    return post


@pytest.fixture(name="fetch")
def fetch_fixture(post):
    def fetch(expect=200, wait=0, **topic):
        topics = [{"topicName": "print", "lockDuration": 60_000, **topic}]
        return post("fetchAndLock", expect, maxTasks=10, topics=topics, asyncResponseTimeout=wait)

    return fetch


def define(flow, **options):
    options.setdefault("inputs", {"how": "how"})
    step = flow.external("s", "print", **options)
    flow.begin.then(step).then(flow.end("done"))
    step.on_error("jammed").then(flow.end("jammed"))


def start(flow, how="", **options):
    return engine.start(flow, variables={"how": how, "hidden": 1}, **options)
