"""The variables that a file's conditions test, and that none of its known fields gives."""

import re

from orchestra.core.expressions import untagged
from orchestra.designs import keys
from orchestra.designs.setting import Setting
from orchestra.designs.values import Field
from orchestra.formats.bpmn.formulas import without_texts

MAX_FIELDS = 20
_NAME = re.compile(r"(?<![\w.])([^\W\d]\w*+)(?!\s*\()")  # Neither a member nor a function.


def tested_after(setting: Setting, node: str) -> list[Field]:
    """List those that are tested once a request has left a node. A trial asks for them there."""
    shape = setting.shape
    later = shape.after(node) | {node}
    exits = (exit for one in shape.in_order if one.id in later for exit in one.exits)
    code = " ".join(without_texts(untagged(exit.condition.expression)) for exit in exits)
    known = {*keys.RESERVED, "empty", *setting.fields.by_path}
    names = [name for name in dict.fromkeys(_NAME.findall(code)) if name not in known]
    return [Field(name, name, "other") for name in names[:MAX_FIELDS]]
