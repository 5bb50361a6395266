"""A workflow as plain data, drawn at random from the whole language, and edits to it."""

from copy import deepcopy
from dataclasses import dataclass, field

MESSAGES = ("a", "b")
WAITS = ("task", "wait", "receive", "timer", "condition")
HOSTS = (*WAITS, "step", "scope", "call", "function")
BOUNDARIES = ("at", "at", "at", "after", "every", "message", "message", "condition")


@dataclass
class Boundary:
    """It has no `id=`. Its `name` is that of the step that it leads to."""

    name: str
    kind: str
    interrupt: bool
    hours: int


@dataclass
class Block:
    name: str
    kind: str
    options: dict = field(default_factory=dict)
    inner: list = field(default_factory=list)  # Each is a list of blocks, run one after another.
    boundaries: list = field(default_factory=list)
    called: list = field(default_factory=list)  # Of a function: each node that it has ever called.

    def __repr__(self):
        options = {name: value for name, value in self.options.items() if value}
        parts = (options, self.boundaries, self.inner, self.called)
        return (
            " ".join([f"<{self.kind} {self.name}", *(repr(part) for part in parts if part)]) + ">"
        )


@dataclass
class Plan:
    name: str
    body: list
    options: dict
    during: list
    removed: list = field(default_factory=list)  # Blocks whose functions older versions may need.

    def sequences(self):
        found = [self.body]
        for sequence in found:
            found += [inner for block in sequence for inner in block.inner]
        return found

    def blocks(self):
        return [block for sequence in self.sequences() for block in sequence]

    def steps(self):
        blocks = [one for block in self.blocks() for one in (block, *block.called)]
        return [block for block in blocks if block.kind == "step"]


class Author:
    def __init__(self, random):
        self.random = random
        self.count = 0

    def name(self, letter):
        self.count += 1
        return f"{letter}{self.count}"

    def pick(self, *choices):
        return choices[self.random.randrange(len(choices))]

    def one_in(self, n):
        return self.random.randrange(n) == n - 1

    def plans(self):
        """Draw a child and a workflow that calls it, each with a lane, with none, or in one."""
        lanes = self.pick(None, 1), self.pick(None, None, 1, 2)
        child, main = ("shared", "shared") if self.one_in(6) else lanes
        return [self.plan("child", child, calls=False), self.plan("main", main, calls=True)]

    def plan(self, name, lane, *, calls):
        options = {
            "cleanup": self.pick(None, "step", "wait"),
            "hours": self.pick(None, None, None, 30),
            "lane": lane,
            "continues": self.one_in(3),
        }
        during = [self.boundary("error", "escalation", *BOUNDARIES)] if self.one_in(4) else []
        if self.one_in(3):
            during.append(Boundary(self.name("b"), "message", False, self.pick(1, 5)))
        return Plan(name, self.sequence(2 if calls else 1, calls), options, during)

    def sequence(self, depth, calls):
        blocks = []
        for _ in range(self.pick(1, 2, 2, 3) if depth else 1):
            if self.one_in(4):  # A saga, which chance alone would seldom put together.
                blocks += [
                    self.step(undo=self.pick("function", "branch")),
                    self.step(undo="function"),
                ]
                blocks.append(self.pick(self.waiting, self.compensate, self.compensate)())
            else:
                blocks.append(self.block(depth, calls))
        return blocks

    def block(self, depth, calls):
        if self.one_in(5):
            return self.function(calls)
        kinds = ["step", "waiting", "waiting", "event", *(["call"] if calls else [])]
        if depth:
            kinds += ["scope", "scope", "parallel", "quorum", "race", "choice", "loop"]
        kind = self.pick(*kinds)
        if kind in ("step", "waiting", "event"):
            return getattr(self, kind)()
        block = Block(self.name("n"), kind)
        if kind == "race":
            block.inner = [[self.waiting()] for _ in range(2)]
        elif kind != "call":
            width = 1 if kind in ("scope", "loop") else 2
            block.inner = [self.sequence(depth - 1, calls) for _ in range(width)]
        if kind == "quorum":
            block.options["rest"] = self.pick("cancel", "ignore")
        if kind in ("scope", "call"):
            block.options |= self.for_each(rarity=2)
            block.options["undone_whole"] = kind == "scope" and self.one_in(5)
            block.boundaries = self.boundaries("error", "escalation")
        return block

    def step(self, undo=None):
        background = self.pick(False, True)
        options = {
            "background": background,
            "undo": undo or self.pick(None, "function", "branch"),
            "attempts": self.pick(1, 2),
            "on_failure": self.pick("incident", "incident", "fail"),
            "resource": background and self.one_in(4),
            "abandon": background and self.one_in(6),
            "timed": background and self.one_in(2),
            "queue": "default",
            "limited": self.one_in(4),
            **self.for_each(),
        }
        return Block(self.name("n"), "step", options, boundaries=self.boundaries("error", rarity=4))

    def function(self, calls):
        """Its `body` and `at_last` list statements: a way to call, and then the calls."""
        block = Block(self.name("f"), "function", self.for_each(rarity=6))
        block.options["body"] = [self.statement(block, calls) for _ in range(self.pick(1, 2, 3))]
        block.options["at_last"] = [self.statement(block, calls) for _ in range(self.pick(0, 1))]
        block.options["catches"] = self.one_in(2)
        block.boundaries = self.boundaries("error", rarity=3)
        return block

    def statement(self, function, calls):
        how = self.pick("await", "await", "await", "all", "first", "start")
        count = 2 if how in ("all", "first") else 1
        return [how, *(self.call(function, calls) for _ in range(count))]

    def call(self, function, calls):
        kinds = ["step"] * 4 + ["task", "wait", "sleep", "receive", *(["call"] if calls else [])]
        if (kind := self.pick(*kinds)) in ("sleep", "receive"):
            return kind if kind == "sleep" else self.pick(*MESSAGES)
        called = Block("", kind)
        if kind == "step":
            called = self.step(undo=self.pick("none", "function"))
            called.boundaries = []
        called.name = f"{function.name}.{self.name('n')}"
        function.called.append(called)
        return called.name

    def waiting(self):
        kind = self.pick(*WAITS)
        options = {"message": self.pick(*MESSAGES)} if kind == "receive" else {}
        if kind in ("task", "wait", "receive"):
            options |= self.for_each()
        return Block(self.name("n"), kind, options, boundaries=self.boundaries())

    def compensate(self):
        options = {"terminate": self.one_in(4)}
        return Block(self.name("n"), "compensate", options)

    def event(self):
        kind = self.pick("send", "broadcast", "escalate", "compensate", "terminate", "error")
        if kind == "compensate":
            return self.compensate()
        return Block(self.name("n"), kind, {"message": self.pick(*MESSAGES)})

    def for_each(self, rarity=4):
        if not self.one_in(rarity):
            return {}
        until = self.pick(None, None, "cancel", "ignore")
        return {"items": self.pick(2, 3), "concurrency": self.pick(None, 1), "rest": until}

    def boundaries(self, *more, rarity=2):
        count = self.pick(1, 2) if self.one_in(rarity) else 0
        return [self.boundary(*BOUNDARIES, *more, *more) for _ in range(count)]

    def boundary(self, *kinds):
        kind = self.pick(*kinds)
        interrupt = kind == "error" or (kind != "every" and self.pick(True, False))
        return Boundary(self.name("b"), kind, interrupt, self.pick(1, 5, 24))

    def edited(self, plan):
        """Give a copy with a few changes, of the kinds that a team makes between two deploys."""
        plan = deepcopy(plan)
        edits = [self._add_boundary] * 3 + [self._remove_boundary, self._retime_boundaries]
        edits += [self._add_block, self._remove_block, self._add_rival, self._change_options]
        edits += [self._change_calls] * 2
        for _ in range(self.pick(1, 2, 3)):
            self.pick(*edits)(plan)
        return plan

    def _watched(self, plan):
        hosts = [b for b in plan.blocks() if b.kind in HOSTS]
        lists = [plan.during, *(block.boundaries for block in hosts)]
        return self.pick(*lists, *(found for found in lists * 3 if found))

    def _add_boundary(self, plan):
        boundaries = self._watched(plan)
        like_the_others = [boundary.kind for boundary in boundaries]
        boundaries.insert(0, self.boundary(*like_the_others or BOUNDARIES))

    def _remove_boundary(self, plan):
        if boundaries := self._watched(plan):
            plan.removed.append(boundaries.pop(0))

    def _retime_boundaries(self, plan):
        boundaries = self._watched(plan)
        boundaries.reverse()
        for boundary in boundaries:
            boundary.hours = self.pick(1, 5, 24)

    def _free_sequence(self, plan):
        rivals = [inner for b in plan.blocks() if b.kind == "race" for inner in b.inner]
        return self.pick(*(s for s in plan.sequences() if not any(s is r for r in rivals)))

    def _add_block(self, plan):
        sequence = self._free_sequence(plan)
        sequence.insert(self.random.randrange(len(sequence) + 1), self.block(0, calls=False))

    def _remove_block(self, plan):
        sequence = self._free_sequence(plan)
        block = self.pick(*sequence)
        if len(sequence) > 1 and not block.inner and block.kind != "function":
            sequence.remove(block)
            plan.removed += [block, *block.boundaries]

    def _change_calls(self, plan):
        """Insert, remove or swap calls. Only some insertions are guarded by `ctx.changed`."""
        for block in (block for block in plan.blocks() if block.kind == "function"):
            body = block.options["body"]
            at = self.random.randrange(len(body))
            match self.pick("insert", "guarded", "remove", "swap"):
                case "insert":
                    body.insert(at, self.statement(block, calls=False))
                case "guarded":
                    body.insert(at, [self.name("change"), self.call(block, calls=False)])
                case "remove" if len(body) > 1:
                    del body[at]
                case "swap":
                    body[at], body[at - 1] = body[at - 1], body[at]

    def _add_rival(self, plan):
        for block in plan.blocks():
            if block.kind == "race":
                block.inner.append([self.waiting()])

    def _change_options(self, plan):
        plan.options["hours"] = self.pick(None, 30)
        if plan.options["lane"] in (1, 2) and plan.name == "main":
            plan.options["lane"] = self.pick(None, 1, 2)
        for options in (block.options for block in plan.blocks() if self.one_in(2)):
            if "queue" in options:
                options["queue"] = self.pick("default", "other")
                options["limited"] = self.one_in(4)
                needs_a_worker = options["resource"] or options["abandon"] or options["timed"]
                options["background"] = needs_a_worker or self.pick(False, True)
            if "concurrency" in options:
                options["concurrency"] = self.pick(None, 1, 2)
            if "message" in options:
                options["message"] = self.pick(*MESSAGES)
