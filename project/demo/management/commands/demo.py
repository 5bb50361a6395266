import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from typing import Any

from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandError, CommandParser

from project.demo import expenses, people


class Command(BaseCommand):
    help = "Play the example workflows, then serve the site on loopback with a worker beside it."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--no-serve", action="store_true", help="Stop before serving.")
        parser.add_argument("--port", type=int, help="Default: the first free one from 8000.")

    def handle(self, *, no_serve: bool, port: int | None, **options: Any) -> None:
        call_command("migrate", verbosity=0)
        people.seed()
        for story in (expenses,):
            story.play(self.stdout.write)
        if not no_serve:
            self._serve(f"127.0.0.1:{_free_port([port] if port else range(8000, 8100))}")

    def _serve(self, address: str) -> None:
        manage = [sys.executable, os.path.abspath(sys.argv[0])]
        commands = (["orchestra_worker"], ["runserver", "--noreload", address])
        children = [subprocess.Popen(manage + c, stdout=subprocess.DEVNULL) for c in commands]
        self.stdout.write(
            f"\nRetry the incident at http://{address}/admin/orchestra/incident/\n"
            f"Log in as demo-operator with the password {people.password()}\n"
            "Stop with Ctrl-C."
        )
        self.stdout.flush()
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            children[-1].wait()
        for child in children:
            child.terminate()
            child.wait()


def _free_port(ports: Any) -> int:
    for port in ports:
        with suppress(OSError, OverflowError), socket.create_server(("127.0.0.1", port)):
            return int(port)
    raise CommandError("The port is not free. Choose another with --port.")
