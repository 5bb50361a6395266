"""Finding the files to read: those that are given, and those that they import."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from os import PathLike
from pathlib import Path

from orchestra.exceptions import DefinitionError
from orchestra.formats.dmn import xml
from orchestra.formats.dmn.model import Model
from orchestra.formats.xml import Source

SUFFIXES = (".dmn", ".dmn.xml", ".dmn11.xml")


def load(sources: Source | Iterable[Source]) -> list[Model]:
    """Parse the files, and link each to those that it imports."""
    files = _Files()
    listed = isinstance(sources, Iterable) and not isinstance(sources, str | bytes)
    for source in sources if listed else [sources]:  # type: ignore[union-attr]
        for file in _expand(source):
            files.add(file)
    if not files.models:
        raise DefinitionError("No DMN file is given.")
    for model in files.models:  # The list grows as imported files are found.
        files.link_imports(model)
    return files.models


def _expand(source: object) -> list[Path | bytes]:
    """Return the files that a source stands for: itself, or the DMN files under a folder."""
    if isinstance(source, bytes):
        return [source]
    if not isinstance(source, str | PathLike):
        raise DefinitionError(f"Give a path or bytes, not a {type(source).__name__}.")
    path = Path(source)
    with suppress(OSError):  # Reading it as a file will say what is wrong.
        if path.is_dir():
            if files := _dmn_files_among(path.rglob("*")):
                return list(files)
            raise DefinitionError(f"The folder {str(path)!r} has no .dmn file.")
    return [path]


def _dmn_files_among(paths: Iterable[Path]) -> list[Path]:
    return sorted(
        path
        for path in paths
        if path.name.lower().endswith(SUFFIXES) and not path.name.startswith(".") and path.is_file()
    )


class _Files:
    """The files that have been parsed. `models` holds those that are given or imported."""

    def __init__(self) -> None:
        self.models: list[Model] = []
        self.parsed: dict[Path | bytes, Model] = {}
        self.folders: dict[Model, Path] = {}

    def add(self, file: Path | bytes) -> None:
        if (model := self.parse(file)) not in self.models:
            self.models.append(model)

    def parse(self, file: Path | bytes) -> Model:
        """Return a file's model, parsing it only once. Unlike `add`, leave `models` as it is."""
        key = file.absolute() if isinstance(file, Path) else file
        if key not in self.parsed:
            try:
                root = xml.parse(file)
            except DefinitionError as error:
                # A message that starts with "The file" does not say which file is meant.
                if isinstance(file, Path) and str(error).startswith("The file"):
                    raise DefinitionError(f"{file.name}: {error}") from None
                raise
            self.parsed[key] = model = Model(root, xml.dialect_of(root))
            if isinstance(key, Path):
                self.folders[model] = key.parent
        return self.parsed[key]

    def link_imports(self, model: Model) -> None:
        """Resolve each <import> of a model by its namespace, and warn if none matches."""
        for element in model.root.findall("import"):
            prefix, namespace = element.get("name", ""), element.get("namespace", "")
            matching = (each for each in self.candidates(model) if each.namespace == namespace)
            if imported := next((each for each in matching if each is not model), None):
                model.imports.append((prefix, imported))
                # A caller may give the imported file's inputs in a context with this name.
                imported.imported_as.add(prefix)
                if imported not in self.models:
                    self.models.append(imported)
            else:
                model.warnings.append(
                    f"The import of {namespace!r} is ignored: no DMN file that is given, "
                    "or that is in the same folder, has that namespace."
                )

    def candidates(self, model: Model) -> Iterator[Model]:
        """Yield the models that `model` may import: those loaded, then those in its folder.

        An import's `locationURI` is never followed, so a file cannot reach outside its own folder.
        """
        yield from self.models
        with suppress(OSError):
            for path in (
                _dmn_files_among(self.folders[model].iterdir()) if model in self.folders else []
            ):
                with suppress(DefinitionError):  # A broken neighbour may be no concern of ours.
                    yield self.parse(path)
