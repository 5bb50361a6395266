"""Notifiers for tests, and a mail server on loopback that can misbehave."""

import asyncio
from email import message_from_bytes, policy

import django
import pytest
from aiosmtpd.controller import Controller

from tests.crashes.servers import free_port

FIRST, SECOND = f"{__name__}.first", f"{__name__}.second"


class Heard(list):
    """The notices that a notifier took. `before` is called with each, and may raise or hang."""

    def before(self, notice):
        pass

    def take(self):
        """Give each notice's kind and its recipient's name, and forget them."""
        found = sorted((notice.kind, notice.recipient.email.partition("@")[0]) for notice in self)
        self.clear()
        return found


_heard = {}


def first(notice):
    _heard[FIRST].before(notice)
    _heard[FIRST].append(notice)


async def second(notice):
    _heard[SECOND].append(notice)


@pytest.fixture(name="heard")
def heard_fixture(settings):
    settings.ORCHESTRA = {"NOTIFIERS": [FIRST], "SITE_URL": "http://testserver"}
    _heard[FIRST] = Heard()
    return _heard[FIRST]


@pytest.fixture(name="also_heard")
def also_heard_fixture(heard, settings):
    settings.ORCHESTRA = settings.ORCHESTRA | {"NOTIFIERS": [FIRST, SECOND]}
    _heard[SECOND] = Heard()
    return _heard[SECOND]


class Mailbox(list):
    """`mood` is "well", "busy" or "hanging". An address that begins with "refused" is unknown."""

    mood = "well"
    hangs = 0

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.mood == "hanging":
            self.hangs += 1
            while self.mood == "hanging":
                await asyncio.sleep(0.01)
            return "421 Closing"
        if self.mood == "busy":
            return "451 Try again later"
        if address.startswith("refused"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def take(self):
        """Give each mail's text by the login of its recipient, and empty the box."""
        found = {mail["To"].partition("@")[0]: mail for mail in self}
        assert len(found) == len(self)
        self.clear()
        return found


def send_mail_to(settings, port):
    smtp = "django.core.mail.backends.smtp.EmailBackend"
    if django.VERSION >= (6, 1):
        options = {"host": "127.0.0.1", "port": port}
        settings.MAILERS = {"default": {"BACKEND": smtp, "OPTIONS": options}}
    else:
        settings.EMAIL_BACKEND, settings.EMAIL_HOST, settings.EMAIL_PORT = smtp, "127.0.0.1", port


@pytest.fixture(name="mailbox")
def mailbox_fixture(settings):
    box = Mailbox()
    server = Controller(box, hostname="127.0.0.1", port=free_port())
    server.start()
    box.port = server.port
    send_mail_to(settings, server.port)
    settings.ORCHESTRA = {"EMAIL": True, "SITE_URL": "http://testserver"}
    yield box
    box.mood = "well"
    server.stop()
