import os
import re
import subprocess
import sys
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest
from django.urls import reverse

from tests.waiting import wait_until


@pytest.fixture
def environment(tmp_path):
    kept = os.environ | {"DATABASE_URL": ""}  # An empty one means SQLite, as none does.
    return kept | {"SITE_DATA": str(tmp_path), "DJANGO_SETTINGS_MODULE": "project.demo.settings"}


@pytest.mark.slow
def test_the_demo_runs_twice_and_its_incident_can_be_retried(environment):
    demo = [sys.executable, "manage.py", "demo"]
    told = subprocess.check_output([*demo, "--no-serve"], env=environment, text=True)
    for ending in (
        "completed at paid",
        "completed at rejected",
        "waiting for a person",
        "incident at pay",
    ):
        assert ending in told

    with subprocess.Popen(demo, env=environment, text=True, stdout=subprocess.PIPE) as server:
        try:
            told = "".join(iter(server.stdout.readline, "Stop with Ctrl-C.\n"))
            site, password = re.search(r"(http://[^/]+)/.*password (\S+)", told, re.S).groups()
            retry_an_incident(site, password)
            file_a_claim(site, password, Path(re.search("Mail is saved in (.*)", told)[1]))
        finally:
            server.terminate()


def visitor(site):
    cookies = CookieJar()
    browser = build_opener(HTTPCookieProcessor(cookies), ProxyHandler({}))

    def visit(path, **form):
        if form:
            form["csrfmiddlewaretoken"] = next(c.value for c in cookies if c.name == "csrftoken")
        try:
            return browser.open(site + path, urlencode(form).encode() or None)
        except OSError:
            return None

    return visit


def file_a_claim(site, password, mail):
    visit = visitor(site)
    form = "/inbox/new/expense/"
    visit(reverse("login"))
    page = visit(reverse("login"), username="demo-employee", password=password, next=form)
    hidden = dict(re.findall(r'type="hidden" name="([^"]+)" value="([^"]*)"', page.read().decode()))
    visit(page.url.removeprefix(site), **hidden, purpose="A standing desk", total="900")

    def is_mailed():
        parts = ("To: demo-manager@example.com", "A standing desk", f"{site}/inbox/tasks/")
        return any(all(part in file.read_text() for part in parts) for file in mail.glob("*"))

    wait_until(is_mailed)


def retry_an_incident(site, password):
    visit = visitor(site)
    wait_until(lambda: visit("/admin/login/"))
    listing = "/admin/orchestra/incident/?status__exact=open"
    page = visit("/admin/login/", username="demo-operator", password=password, next=listing)
    incident = re.search(r"/admin/orchestra/incident/[-0-9a-f]{36}/", page.read().decode())[0]
    visit(f"{incident}repair/retry/", confirmed="yes")
    wait_until(lambda: "Train fare" in visit("/admin/expenses/expense/?state=paid").read().decode())


def test_the_demos_secrets_stay_out_of_the_sites_settings(environment):
    probe = "from project import settings as s; print(s.DEBUG, 'project.demo' in s.INSTALLED_APPS)"
    assert (
        subprocess.check_output([sys.executable, "-c", probe], env=environment) == b"False False\n"
    )
