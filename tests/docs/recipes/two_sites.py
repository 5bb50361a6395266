"""Real sites on loopback, each with a database, a server, a worker and a lossy proxy."""

import os
import socket
import sqlite3
import subprocess
import sys
from collections import deque
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import requests

import orchestra

PASSWORD = "secret"

SETTINGS = """
import os

APP = os.environ["APP"]
SECRET_KEY = APP
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = "urls"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "orchestra", APP]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": f"{APP}.sqlite3",
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            "init_command": "PRAGMA synchronous=OFF",
        },
    }
}
ORCHESTRA = {"POLL": 0.05}
"""

URLS = """
from django.urls import include, path

urlpatterns = [path("api/", include("orchestra.api.urls"))]
"""

SET_UP = """
import os, sys

import django
from django.core.management import call_command

django.setup()
from django.contrib.auth.models import Permission, User

call_command("migrate", verbosity=0, skip_checks=False)
User.objects.create_superuser("operator", password=os.environ["PEER_PASSWORD"])
peer = User.objects.create_user("peer", password=os.environ["PEER_PASSWORD"])
peer.user_permissions.set(Permission.objects.filter(codename__in=sys.argv[1:]))
"""


class Proxy(ThreadingHTTPServer):
    """Passes requests to a site, but loses the "request" or the "response" as `losses` says."""

    def __init__(self, site_url):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.site_url, self.url = site_url, f"http://127.0.0.1:{self.server_port}"
        self.losses = deque()
        self.lost_requests = []
        self.statuses = []

    def forward(self, path, headers, body):
        response = requests.post(self.site_url + path, body, headers=headers, timeout=20)
        self.statuses.append(response.status_code)
        return response


class _Forwarder(BaseHTTPRequestHandler):
    def do_POST(self):
        proxy = self.server
        request = (
            self.path,
            dict(self.headers),
            self.rfile.read(int(self.headers["Content-Length"])),
        )
        loss = proxy.losses.popleft() if proxy.losses else None
        if loss == "request":
            proxy.lost_requests.append(request)
            return
        response = proxy.forward(*request)
        if loss != "response":
            self.send_response(response.status_code)
            self.end_headers()
            self.wfile.write(response.content)

    def log_message(self, *arguments):
        pass


class Site(ExitStack):
    """The app `name` in `folder`, which a test drives through the API as an operator."""

    def __init__(self, folder, name):
        super().__init__()
        self.folder, self.name = folder, name
        (folder / "settings.py").write_text(SETTINGS)
        (folder / "urls.py").write_text(URLS)
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.proxy = self.enter_context(Proxy(self.url))
        Thread(target=self.proxy.serve_forever, args=[0.05]).start()
        self.callback(self.proxy.shutdown)

    def set_up(self, peer, peer_permissions):
        """Begin to make the database, and give the process that does so."""
        self._environment = os.environ | {
            "APP": self.name,
            "DJANGO_SETTINGS_MODULE": "settings",
            "PYTHONPATH": str(Path(orchestra.__file__).parents[1]),
            "PEER_API": f"{peer.proxy.url}/api",
            "PEER_USER": "peer",
            "PEER_PASSWORD": PASSWORD,
        }
        return self._spawn("-c", SET_UP, *peer_permissions)

    def serve(self):
        descriptor = self._listener.fileno()
        application = "django.core.wsgi:get_wsgi_application()"
        self._spawn("-m", "gunicorn", f"--bind=fd://{descriptor}", application, fds=[descriptor])
        self._spawn("-m", "django", "orchestra_worker")

    def column(self, query):
        with closing(sqlite3.connect(self.folder / f"{self.name}.sqlite3", timeout=20)) as database:
            return [value for (value,) in database.execute(query)]

    def get(self, route, **query):
        return self._call("GET", route, params=query)

    def post(self, route, **body):
        return self._call("POST", route, json=body)

    def _call(self, method, route, **options):
        login = ("operator", PASSWORD)
        url = f"{self.url}/api/{route}/"
        response = requests.request(method, url, auth=login, timeout=60, **options)
        assert response.ok, response.text
        return response.json()

    def _spawn(self, *arguments, fds=()):
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=self.folder, env=self._environment, pass_fds=fds
        )
        self.enter_context(process)
        self.callback(process.terminate)
        return process
