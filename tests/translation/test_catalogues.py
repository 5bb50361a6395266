import shutil

import polib
import pytest

from tests.helpers import missing
from tests.translation import catalogues


@pytest.fixture(scope="module", params=catalogues.LANGUAGES)
def catalogue(request):
    return catalogues.read(request.param)


@pytest.fixture
def _gettext():
    if not shutil.which("xgettext"):
        missing("GNU gettext on PATH")


def parsed(entries):
    header = r'"Language: de\n"' + "\n" + r'"Plural-Forms: nplurals=2; plural=(n != 1);\n"'
    return polib.pofile(f'msgid ""\nmsgstr ""\n{header}\n\n{entries}\n')


def test_every_entry_is_translated_with_its_placeholders(catalogue):
    assert len(catalogue) > 2000
    assert catalogues.faults_in(catalogue) == []


def test_the_compiled_catalogue_is_up_to_date(catalogue):
    assert catalogues.is_compiled(catalogue), "Run: python -m tests.translation"


def test_no_translation_of_djangos_is_replaced(catalogue):
    assert catalogues.clashes_with_django(catalogue) == []


@pytest.mark.slow
@pytest.mark.usefixtures("_gettext")
def test_each_catalogue_has_exactly_the_strings_of_the_source(tmp_path):
    assert catalogues.calls_in_f_strings() == []
    wanted = catalogues.keys_in_the_source(tmp_path)
    for language in catalogues.LANGUAGES:
        found = {catalogues.key_of(entry) for entry in catalogues.read(language)}
        assert found ^ wanted == set(), "Run: python -m tests.translation"


PLURAL = 'msgid "One row"\nmsgid_plural "%(n)s rows"\n'


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        ('msgid "Row"\nmsgstr ""', "empty"),
        ('msgid "Row"\nmsgstr " "', "empty"),
        ('#, fuzzy\nmsgid "Row"\nmsgstr "Zeile"', "fuzzy"),
        ('#~ msgid "Row"\n#~ msgstr "Zeile"', "obsolete"),
        (PLURAL + 'msgstr[0] "Eine Zeile"', "wrong number of plural forms"),
        (PLURAL + 'msgstr[0] "Eine Zeile"\nmsgstr[1] ""', "empty"),
        (PLURAL + 'msgstr[0] "Eine Zeile"\nmsgstr[1] "Zeilen"', "other placeholders"),
        ('msgid "Row %(n)s"\nmsgstr "Zeile"', "other placeholders"),
        ('msgid "Row %(n)s"\nmsgstr "Zeile %(m)s"', "other placeholders"),
        ('msgid "Row %(n)s"\nmsgstr "Zeile %(n)"', "other placeholders"),
        ('msgid "Row %(n)s"\nmsgstr "Zeile %(n)d"', "other placeholders"),
        ('msgid "Row %s"\nmsgstr "Zeile %s %s"', "other placeholders"),
        ('msgid "%s%%"\nmsgstr "%s %"', "other placeholders"),
        ('msgid "Row"\nmsgstr "Zeile %s"', "other placeholders"),
        ('msgid "Row {n}"\nmsgstr "Zeile {m}"', "other placeholders"),
        ('msgid "<b>Row</b>"\nmsgstr "<b>Zeile<b>"', "other placeholders"),
        ('msgid "Row"\nmsgstr "\\"Zeile\\""', "markup"),
    ],
)
def test_a_faulty_entry_is_found(entry, fault):
    [found] = catalogues.faults_in(parsed(entry))
    assert found.startswith(f"{fault}: ")


def test_named_placeholders_may_move_and_a_singular_may_show_its_count():
    moved = 'msgid "%(a)s of %(b)s"\nmsgstr "%(b)s: %(a)s"\n\n'
    counted = PLURAL + 'msgstr[0] "%(n)s Zeile"\nmsgstr[1] "%(n)s Zeilen"'
    assert catalogues.faults_in(parsed(moved + counted)) == []


def test_a_clash_with_django_is_found_unless_it_has_a_context():
    entry = 'msgid "Yes"\nmsgstr "Jawohl"'
    assert "Yes: Django has ['Ja']" in catalogues.clashes_with_django(parsed(entry))
    assert catalogues.clashes_with_django(parsed(f'msgctxt "vote"\n{entry}')) == []


@pytest.mark.slow
@pytest.mark.usefixtures("_gettext")
def test_a_new_string_is_missed_until_it_is_merged_translated_and_compiled(tmp_path):
    package = tmp_path / "package"
    package.mkdir()
    (package / "page.html").write_text('{% translate "Row" %}')
    (package / "hidden.py").write_text("text = f\"{gettext('Cell')}:\"\n")
    assert ("", "Row", "") in catalogues.keys_in_the_source(tmp_path, package)
    assert catalogues.calls_in_f_strings(package) == ["hidden.py:1"]

    catalogues.update(package, ["de"])
    german = catalogues.read("de", package)
    assert "empty: Row" in catalogues.faults_in(german)
    german.find("Row").msgstr = "Zeile"
    german.save()
    assert not catalogues.is_compiled(german)
    catalogues.update(package, ["de"])
    assert catalogues.is_compiled(catalogues.read("de", package))


def test_german_french_and_spanish_ship():
    assert set(catalogues.LANGUAGES) >= {"de", "es", "fr"}
