import re
from ast import literal_eval

from django.core.management import call_command

from orchestra import conf


def test_the_defaults_are_the_codes_and_the_example_is_accepted(page, settings):
    settings.ORCHESTRA = {}
    listed = dict(re.findall(r"(?m)^\| `([A-Z_]+)` \| `?(.*?)`? \|", page.path.read_text()))
    assert {key: literal_eval(text) for key, text in listed.items()} == {
        key: conf.get(key) for key in conf.OPTIONS
    }

    settings.ORCHESTRA = page.run("ORCHESTRA").ORCHESTRA
    call_command("check", "orchestra")
    assert conf.get("LEASE") == 120
    page.assert_every_block_ran()
