"""A design as one JSON file, for version control and for moving it between sites."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any, Literal

from django.contrib.auth import get_user_model
from django.utils.translation import gettext as _
from pydantic import ValidationError

from orchestra.core.kernel.host import Person
from orchestra.core.values.mistakes import show
from orchestra.designs import blueprint as parts
from orchestra.designs import drafts, needs, tables
from orchestra.designs.blueprint import Blueprint, Part
from orchestra.designs.setting import Setting, find_toolbox
from orchestra.designs.uploads import outline
from orchestra.exceptions import InvalidInput
from orchestra.models import eligibility
from orchestra.store.database import alias, chunks

FORMAT = 1
DELETED = "(deleted user)"  # Left out, such a user would not be missed on a list of approvers.
MAX_BYTES = 16 * 1024 * 1024  # A file is indented, and may be in UTF-16.


class _File(Part):
    format: Literal[1]
    name: parts.Line
    toolbox: parts.Line
    workflow: Blueprint


def export(setting: Setting) -> str:
    """Write a blueprint, with users by login.

    A user who has been deleted, or whom this design may not name, must be replaced by hand.
    """
    keys = eligibility.keys_from({key for who in setting.all_people for key in who.users})
    users = get_user_model()._base_manager.using(alias())
    logins = {
        str(user.pk): str(user.get_username())
        for some in chunks(keys)
        for user in users.filter(pk__in=some)
        if setting.directory.may_name(user)
    }
    blueprint = _with_users(setting.blueprint, lambda key: logins.get(key, DELETED))
    head = {"format": FORMAT, "name": setting.name, "toolbox": setting.toolbox.name}
    whole = head | {"workflow": json.loads(blueprint.as_text())}
    return json.dumps(whole, indent=2, ensure_ascii=False) + "\n"


def read(content: bytes, tenant: str) -> Setting:
    """Read a file as a design of a tenant's, or raise an error that says what is wrong with it."""
    try:
        file = _File.model_validate(_parse(content))
    except ValidationError as error:
        raise InvalidInput(_("The file is not a valid design. %s") % parts.explain(error)) from None
    try:  # A form may hold any JSON.
        is_storable = parts.read(file.workflow.as_text()) == file.workflow
    except ValueError:
        is_storable = False
    if not is_storable:
        raise InvalidInput(_("A form has a text, a number or a nesting that cannot be stored."))
    drafts.check_name(file.name)
    setting = Setting(file.name, tenant, find_toolbox(file.toolbox), file.workflow)
    if file.workflow.upload:
        setting = setting.having(outline.verified(setting))
    setting.shape.check()
    if lacking := needs.lacking_tools(setting):
        names = {"toolbox": file.toolbox, "names": ", ".join(map(show, lacking[:5]))}
        raise InvalidInput(_("The toolbox “%(toolbox)s” does not offer %(names)s.") % names)
    return setting.having(_with_users(setting.blueprint, _keys_by_login(setting).__getitem__))


def _parse(content: bytes) -> Any:
    if len(content) > MAX_BYTES:
        raise InvalidInput(_("The file is larger than the limit of 16 MiB."))
    beginning = content[:200].decode(json.detect_encoding(content), "ignore").lstrip()
    if not content.strip():
        raise InvalidInput(_("The file is empty."))
    if beginning.startswith("<"):
        raise InvalidInput(_("The file is XML, and no exported design. Upload BPMN in the admin."))
    try:
        found = json.loads(content, parse_constant=_refuse, object_pairs_hook=_without_repeats)
    except InvalidInput:
        raise
    except json.JSONDecodeError as error:
        where = {"line": error.lineno, "column": error.colno, "cause": error.msg}
        text = _("The file is not valid JSON at line %(line)d, column %(column)d: %(cause)s.")
        raise InvalidInput(text % where) from None
    except UnicodeError:
        raise InvalidInput(_("The file is not UTF-8 text. Save it as UTF-8.")) from None
    except (ValueError, RecursionError):
        raise InvalidInput(_("The file has a number or a nesting that cannot be read.")) from None
    if not (isinstance(found, dict) and "format" in found):
        raise InvalidInput(_("The file is JSON, but not an exported design."))
    if found["format"] != FORMAT:
        text = _("The file has the format %(given)s, and this site reads format %(known)d.")
        raise InvalidInput(text % {"given": show(found["format"]), "known": FORMAT})
    nodes = found["workflow"].get("nodes") if isinstance(found.get("workflow"), dict) else None
    if isinstance(nodes, list):
        parts.check_node_count(len(nodes))
    return found


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make an object. A merge in version control can leave a name twice, and one would be lost."""
    if len(found := dict(pairs)) < len(pairs):
        [(name, _count)] = Counter(name for name, _value in pairs).most_common(1)
        raise InvalidInput(_("The file has “%s” twice in one place.") % show(name)[1:-1])
    return found


def _refuse(constant: str) -> None:
    raise ValueError(constant)


def _keys_by_login(setting: Setting) -> dict[str, str]:
    """Find the users whom a file names. One of another tenant is as unknown as a typo is."""
    logins = {login for who in setting.all_people for login in who.users}
    found = {}
    for some in chunks(logins):
        for user in eligibility.users_named(alias(), [Person(login, False) for login in some]):
            if setting.directory.may_name(user):
                found[str(user.get_username())] = str(user.pk)
    if unknown := sorted(logins - found.keys()):
        names = ", ".join(map(show, unknown[:5]))
        raise InvalidInput(_("The file names people who cannot be chosen here: %s.") % names)
    return found


def _with_users(blueprint: Blueprint, convert: Callable[[str], str | None]) -> Blueprint:
    """Replace each user whom a blueprint names, or leave out one for whom `convert` gives None."""
    nodes = []
    for node in blueprint.nodes:
        changes = {
            name: who.changed(users=tuple(filter(None, map(convert, who.users))))
            for name, who in node.people_settings().items()
            if who.users
        }
        changed = node.changed(**changes) if changes else node
        nodes.append(tables.with_users(changed, convert))
    return blueprint.changed(nodes=tuple(nodes))
