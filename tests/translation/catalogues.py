"""Reading, updating and checking the catalogues that ship with orchestra."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import django
import polib

PACKAGE = Path(__file__).resolve().parents[2] / "orchestra"
LANGUAGES = sorted(folder.name for folder in (PACKAGE / "locale").glob("*/"))
HEADER = "Translated by a language model. After an edit, run: python -m tests.translation"

# A stray "%" matches too, with the character that follows, since it would break the formatting.
PLACEHOLDER = re.compile(r"%(?:\(\w*\))?[-#+\d.]*.?|\{\w*\}|</?\w[^<>]*>")
# A template trusts a translation, in an attribute too, and a mail's subject ends with its line.
MARKUP = set('<>&"\n')


def path_of(language, package=PACKAGE):
    return package / "locale" / language / "LC_MESSAGES" / "django.po"


def read(language, package=PACKAGE):
    return polib.pofile(str(path_of(language, package)), wrapwidth=0)


def key_of(entry):
    return entry.msgctxt or "", entry.msgid, entry.msgid_plural


def forms_of(entry):
    return [form for _, form in sorted(entry.msgstr_plural.items())] or [entry.msgstr]


def extract(package, languages):
    """Merge the strings of a package's source into its catalogues. This needs GNU gettext."""
    (package / "locale").mkdir(exist_ok=True)
    command = [sys.executable, "-m", "django", "makemessages", "-v0", "--no-location"]
    command += ["--no-obsolete", *(f"--locale={language}" for language in languages)]
    environment = {k: v for k, v in os.environ.items() if k != "DJANGO_SETTINGS_MODULE"}
    # Otherwise the package's own modules would hide those of the standard library.
    subprocess.run(command, cwd=package, env=environment | {"PYTHONSAFEPATH": "1"}, check=True)


def update(package=PACKAGE, languages=LANGUAGES):
    """Bring each catalogue up to date with the source, and compile it."""
    extract(package, languages)
    for language in languages:
        catalogue = read(language, package)
        catalogue.header, catalogue.metadata_is_fuzzy = HEADER, False
        catalogue.metadata = {  # With no dates, so that a file changes only when a string does.
            "Project-Id-Version": "django-orchestra",
            "Last-Translator": "A language model",
            "Language": language,
            "MIME-Version": "1.0",
            "Content-Type": "text/plain; charset=UTF-8",
            "Content-Transfer-Encoding": "8bit",
            "Plural-Forms": catalogue.metadata["Plural-Forms"],
        }
        catalogue.save()
        catalogue.save_as_mofile(path_of(language, package).with_suffix(".mo"))


def keys_in_the_source(scratch, package=PACKAGE):
    """Return the key of each string in a package's source, using a copy in `scratch`."""
    copy = scratch / "extracted"
    shutil.copytree(package, copy, ignore=shutil.ignore_patterns("locale", "__pycache__"))
    extract(copy, ["de"])
    return {key_of(entry) for entry in read("de", copy)}


def calls_in_f_strings(package=PACKAGE):
    """List the places where gettext is called inside an f-string, which xgettext passes over."""
    return [
        f"{path.relative_to(package)}:{call.lineno}"
        for path in sorted(package.rglob("*.py"))
        if "gettext" in (source := path.read_text(encoding="utf-8"))
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FormattedValue)
        for call in ast.walk(node)
        if isinstance(call, ast.Call) and re.search(r"^_$|gettext", ast.unparse(call.func))
    ]


def faults_in(catalogue):
    """List what is wrong with each entry of a catalogue."""
    plurals = int(re.search(r"nplurals=(\d+)", catalogue.metadata["Plural-Forms"])[1])
    return [f"{fault}: {entry.msgid}" for entry in catalogue if (fault := _fault(entry, plurals))]


def _fault(entry, plurals):
    forms = forms_of(entry)
    if entry.obsolete:
        return "obsolete"
    if entry.fuzzy:
        return "fuzzy"
    if entry.msgid_plural and sorted(entry.msgstr_plural) != list(range(plurals)):
        return "wrong number of plural forms"
    if not all(form.strip() for form in forms):
        return "empty"
    plural = entry.msgid_plural or entry.msgid
    for number, form in enumerate(forms):
        # A singular may show the count, although the English one spells it out.
        sources = [plural] if number else [entry.msgid, plural]
        if _placeholders(form) not in map(_placeholders, sources):
            return "other placeholders"
        if MARKUP & (set(form) - set(plural)):
            return "markup"
    return None


def _placeholders(text):
    """Return the named placeholders, which may move or repeat, and the others in their order."""
    found = PLACEHOLDER.findall(text)
    named = {one for one in found if re.match(r"%\(|\{\w", one)}
    return named, [one for one in found if one not in named]


def is_compiled(catalogue):
    """Say whether the .mo file beside a catalogue is what the catalogue compiles to."""
    compiled = Path(catalogue.fpath).with_suffix(".mo")
    return compiled.exists() and compiled.read_bytes() == catalogue.to_binary()


def clashes_with_django(catalogue):
    """List the strings that Django translates otherwise. One of the two would win on all pages."""
    ours = {key_of(entry): forms_of(entry) for entry in catalogue}
    pattern = f"locale/{catalogue.metadata['Language']}/LC_MESSAGES/django.mo"
    root = Path(django.__file__).parent
    return sorted(
        f"{entry.msgid}: Django has {forms_of(entry)}"
        for path in [*root.glob(f"conf/{pattern}"), *root.glob(f"contrib/*/{pattern}")]
        for entry in polib.mofile(str(path))
        if ours.get(key_of(entry), forms_of(entry)) != forms_of(entry)
    )
