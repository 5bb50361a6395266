import os
import signal
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application
from django.test import override_settings

from project.demo import (
    designed,
    expenses,
    history,
    onboarding,
    orders,
    people,
    purchasing,
    reports,
    support,
)
from project.demo.settings import EMAIL_FILE_PATH


class Command(BaseCommand):
    help = "Play the example workflows, then serve the site on loopback with a worker beside it."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--no-serve", action="store_true", help="Stop before serving.")
        parser.add_argument("--port", type=int, help="Default: the first free one from 8000.")

    def handle(self, *, no_serve: bool, port: int | None, **options: Any) -> None:
        call_command("migrate", verbosity=0)
        people.seed()
        stories = (history, purchasing, expenses, orders, reports, onboarding, designed, support)
        for story in stories:
            story.play(self.stdout.write)
        if not no_serve:
            self._serve(_listen(range(8000, 8100) if port is None else [port]))

    def _serve(self, server: ThreadedWSGIServer) -> None:
        server.set_app(StaticFilesHandler(get_wsgi_application()))
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        command = [sys.executable, os.path.abspath(sys.argv[0]), "orchestra_worker"]
        site = f"http://127.0.0.1:{server.server_port}"
        environment = os.environ | {"SITE_URL": site}  # For the links in its mail.
        # This process writes the notices of what is done in the browser, and the worker mails them.
        mailing = settings.ORCHESTRA | {"EMAIL": True, "SITE_URL": site}
        with (
            override_settings(ORCHESTRA=mailing, SITE_URL=site),
            subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as worker,
        ):
            self.stdout.write(
                f"\nRetry the incident at {site}/admin/orchestra/\n"
                f"Log in as demo-operator with the password {people.password()}\n"
                f"or see {site}/inbox/ as demo-employee, demo-manager or demo-finance.\n"
                f"Mail is saved in {EMAIL_FILE_PATH}\n"
                "Stop with Ctrl-C."
            )
            self.stdout.flush()
            with suppress(KeyboardInterrupt):
                server.serve_forever()
            worker.terminate()


def _listen(ports: Iterable[int]) -> ThreadedWSGIServer:
    for port in ports:
        with suppress(OSError, OverflowError):
            # On Windows, reusing an address means sharing it with whoever listens there.
            return ThreadedWSGIServer(
                ("127.0.0.1", port), WSGIRequestHandler, allow_reuse_address=os.name != "nt"
            )
    raise CommandError("The port is not free. Choose another with --port.")
