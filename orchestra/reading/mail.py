"""The notifier that `EMAIL` adds."""

from smtplib import SMTPDataError, SMTPRecipientsRefused

from django.core import mail

from orchestra.definition.notices import Notice
from orchestra.exceptions import Fatal

TIMEOUT = 20  # Seconds. Unless the site sets one, Django waits for a mail server for ever.


def send(notice: Notice) -> None:
    """Mail a notice, if its recipient has an address. Raise `Fatal` if the mail is refused."""
    user = notice.recipient
    if not (address := getattr(user, user.get_email_field_name(), None)):
        return
    # Django 6.1 replaces `get_connection` with `mailers`.
    connection = mail.mailers.default if hasattr(mail, "mailers") else mail.get_connection()
    if getattr(connection, "timeout", TIMEOUT) is None:
        connection.timeout = TIMEOUT
    try:
        connection.send_messages([mail.EmailMessage(notice.title, notice.body, to=[address])])
    except Exception as error:
        if _is_permanent(error):
            raise Fatal(f"The mail to {address} was refused: {error}") from error
        raise


def _is_permanent(error: Exception) -> bool:
    """Say whether the address, or this one mail, was refused for good."""
    if isinstance(error, SMTPRecipientsRefused):
        return all(code >= 500 for code, _ in error.recipients.values())
    if isinstance(error, SMTPDataError):
        return error.smtp_code >= 500
    # Django raises `ValueError` for a malformed address or header.
    return isinstance(error, ValueError)
