"""The forms in some files and folders, and finding the one that a diagram refers to."""

import re
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path, PurePosixPath

from orchestra.core.values.mistakes import show
from orchestra.exceptions import DefinitionError
from orchestra.formats import sources
from orchestra.formats.forms.files import FormFile, parse_json, read_json
from orchestra.formats.forms.limits import MAX_BYTES
from orchestra.formats.forms.reading import Unreadable

Location = str | PathLike[str]

_KEY_OF_A_FILE = re.compile(r"(?:camunda|operaton)-forms:(?:(?:deployment|app):)?(.+)")


class FormFolder:
    """The forms in some files and folders. A folder is searched for `*.form` at every depth.

    Files that are on no disk are given as their contents, by name.
    """

    def __init__(self, paths: Location | Iterable[Location] | Mapping[str, bytes]) -> None:
        self._by_path: dict[Path, FormFile] = {}
        self._contents: dict[Path, bytes] = {}
        self._first_with_id: dict[str, Path] = {}
        if isinstance(paths, Mapping):
            for name, content in paths.items():
                self._add(Path(name), content)
        else:
            for path in _files(paths):
                self._add(path, _content(path))

    def find(self, reference: str) -> FormFile | None:
        """Find a form by its id, or by a key such as `camunda-forms:app:forms/a.form`."""
        path = self._path_of(reference)
        return self._by_path[path] if path else None

    def content_of(self, reference: str) -> bytes:
        """Return the file of the form that `find` finds, or no bytes."""
        path = self._path_of(reference)
        return self._contents[path] if path else b""

    def _path_of(self, reference: str) -> Path | None:
        reference = reference.strip()
        if path := self._first_with_id.get(reference):
            return path
        if key := _KEY_OF_A_FILE.fullmatch(reference):
            return self._by_name(key[1].partition("?")[0])
        if reference.endswith(".form"):
            return self._by_name(reference)
        # A file that is too broken to have an id is found by its name or its text, to show its
        # problem.
        nameless = [path for path, form in self._by_path.items() if not form.id]
        if named := [path for path in nameless if path.stem == reference]:
            return self._only(named, reference)
        its_id = re.compile(rb'"(?:id|key)"\s*:\s*"%s"' % re.escape(reference.encode()))
        broken = (path for path in nameless if self._by_path[path].problems)
        return next((path for path in broken if its_id.search(self._contents[path])), None)

    def _add(self, path: Path, content: bytes) -> None:
        """Read and index a form file. Raise if a different form already has its id."""
        self._contents[path] = content
        form = read_json(content)
        first = self._first_with_id.setdefault(form.id, path) if form.id else path
        if first != path and not _are_alike(self._contents[first], content):
            raise DefinitionError(
                f"Two different forms have the id {form.id!r}: {first} and {path}. "
                "Give one of them another id."
            )
        self._by_path[path] = self._by_path.get(first, form)

    def _by_name(self, name: str) -> Path | None:
        """Find the form whose path shares the longest ending with `name`.

        The folders in the other engine's deployment may differ from the site's.
        """
        parts = PurePosixPath(name.replace("\\", "/")).parts
        for length in range(len(parts), 0, -1):
            ending = parts[-length:]
            if matches := [path for path in self._by_path if path.parts[-length:] == ending]:
                return self._only(matches, name)
        return None

    def _only(self, paths: list[Path], reference: str) -> Path | None:
        """Return the first of some paths, or None if there are none. Raise if the files differ."""
        for other in paths[1:]:
            if not _are_alike(self._contents[paths[0]], self._contents[other]):
                raise DefinitionError(
                    f"The form {reference!r} could be {paths[0]} or {other}. "
                    "Give forms= only the one that is meant."
                )
        return paths[0] if paths else None


def _files(paths: Location | Iterable[Location]) -> Iterator[Path]:
    is_several = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
    for given in paths if is_several else [paths]:  # type: ignore[union-attr]
        if not isinstance(given, str | PathLike) or given == "":
            raise DefinitionError(f"forms= has {show(given)}. Give a file, a folder or a list.")
        path = Path(given).absolute()
        if path.is_dir():
            yield from sorted(filter(_is_a_form, path.rglob("*")))
        else:
            yield path


def _is_a_form(path: Path) -> bool:
    """Say whether a path is a form file. Hidden files, such as macOS's metadata, are not."""
    return path.suffix.lower() == ".form" and not path.name.startswith(".") and path.is_file()


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            sources.note(path)
            # One byte more lets `parse_json` refuse a large file, which is never read whole.
            return file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise DefinitionError(f"The forms at {str(path)!r} cannot be read: {cause}.") from None


def _are_alike(first: bytes, second: bytes) -> bool:
    """Say whether two files hold the same form, however each was saved."""
    try:
        return bool(parse_json(first) == parse_json(second))
    except Unreadable:
        return False
