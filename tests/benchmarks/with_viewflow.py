import sys

from viewflow import this
from viewflow.workflow import flow, lock


def nothing(activation):
    pass


def answer(activation):
    activation.process.data = {"ok": True}
    activation.process.save()


def define(name, **nodes):
    # Viewflow finds a flow again by its app and its dotted path.
    fields = {"__module__": __name__, "lock_impl": lock.select_for_update_lock}
    kind = type(flow.Flow)(name, (flow.Flow,), {**fields, **nodes, "end": flow.End()})
    setattr(sys.modules[__name__], name, kind)
    return kind


def chain():
    steps = {
        f"s{n}": flow.Function(nothing).Next(getattr(this, f"s{n + 1}" if n < 9 else "end"))
        for n in range(10)
    }
    return define("Chain", start=flow.StartHandle().Next(this.s0), **steps)


def signal():
    return define(
        "Signal",
        start=flow.StartHandle().Next(this.first),
        first=flow.Function(nothing).Next(this.wait),
        wait=flow.Handle(answer).Next(this.gateway),
        gateway=flow.If(lambda activation: activation.process.data["ok"])
        .Then(this.second)
        .Else(this.end),
        second=flow.Function(nothing).Next(this.end),
    )


def fork(width):
    start, split = flow.StartHandle().Next(this.split), flow.Split()
    for n in range(width):
        split = split.Next(getattr(this, f"s{n}"))
    steps = {f"s{n}": flow.Function(nothing).Next(this.join) for n in range(width)}
    return define(
        f"Fork{width}", start=start, split=split, **steps, join=flow.Join().Next(this.end)
    )


def work(name):
    kind = fork(int(name[4:])) if name.startswith("fork") else globals()[name]()

    def once():
        process = kind.start.run()
        if name == "signal":
            kind.wait.run(process.task_set.get(flow_task=kind.wait))
        return lambda: type(process).objects.get(pk=process.pk).status == "DONE"

    return once
