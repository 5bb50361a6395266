import re
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from orchestra import engine
from tests.formats.dmn.files import decision, file, table
from tests.helpers import waiting

pytestmark = pytest.mark.django_db


def save(page, rules):
    logic = table("amount:number", "approver:string", *rules)
    (page.folder / "approval.dmn").write_bytes(file(decision("approval", logic)))


def test_the_table_decides_and_its_slips_are_found(page, flow):
    rows = re.findall(r"(?m)^\| \d \| (.*) \|$", page.path.read_text(encoding="utf-8"))
    rules = [row.replace("`", "") for row in rows]
    save(page, rules)
    loaded = page.run("import Decisions")
    assert loaded.approver == "manager"

    who = page.run("flow.decide", flow=flow, decisions=loaded.decisions).who
    flow.begin.then(who)
    assert waiting(engine.start(flow, variables={"amount": 2500})) == ["approve"]
    assert engine.start(flow, variables={"amount": 999}).end_node == "bought"

    save(page, [rules[0].replace("<", "<="), rules[1], rules[2].replace("10000", "20000")])
    command, _, output = page.read("$ python").partition("\n")
    printed = StringIO()
    with pytest.raises(CommandError) as failure:
        call_command(*command.removeprefix("$ python manage.py ").split(), stdout=printed)
    assert f"{printed.getvalue()}CommandError: {failure.value}\n" == output
    page.assert_every_block_ran()
