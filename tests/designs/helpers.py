"""Building designs in tests, by the same edits that the editor makes."""

from itertools import count

from orchestra import engine
from orchestra.core.kernel.delta import Author
from orchestra.definition.toolbox import built_in
from orchestra.designs import drafts, edits, problems
from orchestra.designs.blueprint import START, Condition, People, Row
from orchestra.designs.setting import Setting
from orchestra.designs.shape import Flow
from orchestra.models import Design
from tests.database import ALIAS

MANAGERS = People(groups=("managers",))


def question(key, type="textfield", **options):
    return {"type": type, "key": key, "label": key.capitalize(), **options}


def required(key, type="textfield", **options):
    return question(key, type, validate={"required": True}, **options)


def form(*components):
    return {"type": "default", "components": list(components)}


def only(*users):
    return People(users=tuple(str(user.pk) for user in users))


def when(field, type, comparison, value=""):
    return Condition(rows=(Row(field=field, type=type, comparison=comparison, value=value),))


class Sketch:
    """A draft that is edited in memory. A node that comes by itself gets an id such as "end_1"."""

    def __init__(self, name="leave", tenant="", toolbox=built_in, label="Leave"):
        numbers = count(1)
        self.new_id = lambda kind: f"{kind}_{next(numbers)}"
        self.name, self.tenant, self.toolbox = name, tenant, toolbox
        self.blueprint = edits.blank(label, self.new_id)
        self._last = Flow(START, "next")

    def add(self, kind, id=None, on=None, **settings):
        """Add a node on the flow `on`, given as (node, exit), or else after the last one added."""
        id = id or kind
        settings.setdefault("label", id.capitalize())
        flow = Flow(*on) if on else self._last
        self.blueprint = edits.add(self.blueprint, flow, kind, id, self.new_id, **settings)
        node = self.blueprint.node(id)
        if kind in ("choice", "parallel"):
            node = self.blueprint.node(node.exits[0].to)
        if node.exits:
            self._last = Flow(node.id, node.exits[0].name)
        return self

    def edit(self, function, *arguments, **options):
        self.blueprint = function(self.blueprint, *arguments, **options)
        return self

    def change(self, id, **settings):
        return self.edit(edits.change, id, **settings)

    def ask(self, *components):
        return self.change(START, form=form(*components))

    def send(self, id, exit, to):
        return self.edit(edits.redirect, id, {exit: to})

    def test(self, id, condition, exit="way:1"):
        return self.edit(edits.change_exit, Flow(id, exit), condition=condition)

    @property
    def setting(self):
        return Setting(self.name, self.tenant, self.toolbox, self.blueprint)

    def problems(self, *, errors=True):
        found = problems.of(self.setting)
        return [(one.node, one.text) for one in found if one.is_error == errors]

    def save(self):
        """Store it as the draft of its design, and return the design."""
        design = Design.objects.using(ALIAS).filter(name=self.name, tenant=self.tenant).first()
        if design is None:
            return drafts.begin(self.setting, Author())
        drafts.save(design, self.blueprint, Author())
        return design

    def publish(self, **options):
        return engine.publish(self.save(), **options)


def ending(instance):
    """Give the label of the end that an instance has reached, or else its status."""
    instance.refresh_from_db()
    return instance._node_name(instance.end_node) if instance.end_node else instance.status


def open_tasks(instance):
    return sorted(task.label for task in instance.tasks.open())
