"""The code of a site: a plan built as a workflow, whose functions keep a ledger and misbehave."""

import json
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from orchestra import ForEach, Lane, Limit, Quorum, Retry, Workflow, resource
from orchestra.exceptions import RetryLater, StepError
from tests.model.plans import Boundary
from tests.testapp.models import Note

HOUR = timedelta(hours=1)
LIMIT = Limit(concurrency=2, rate=20, per="PT1M", name="service")


def ledger():
    """It is in the database, so what an inline step wrote is rolled back with its turn."""
    return [json.loads(text) for text in Note.objects.order_by("pk").values_list("text", flat=True)]


def write(ctx, what, name, **more):
    Note.objects.create(
        text=json.dumps({"do": what, "in": str(ctx.instance.pk), "at": name, **more})
    )


def broker_is_down():
    raise ConnectionError("The broker is down.")


class Site:
    def __init__(self):
        self.trouble = {}  # By step: one of the operations' `TROUBLES`.
        self.wrong_functions = []
        self.boxes = boxes = set()

        @resource("box")
        class Box:
            def acquire(self, key):
                boxes.add(key)

            def release(self, key, handle):
                boxes.discard(key)

        self.Box = Box

    def deploy(self, plan):
        hours, lane = plan.options["hours"], plan.options["lane"]
        clocks = {"timeout": hours * HOUR, "cleanup_allowance": 5 * HOUR} if hours else {}
        variables = {"go": False, "continued": False}
        flow = Workflow(
            plan.name, lane=lane and Lane(lane), variables=variables, replace=True, **clocks
        )
        first = flow.choice("first")
        flow.begin.then(first)
        flow.begin_on(f"start {plan.name}").then(first)
        last = self._sequence(flow, first, plan.body)
        if plan.options["continues"]:
            again = last.when("not continued").then(flow.assign("again", {"continued": "true"}))
            again.then(flow.end("as new", continue_as_new=True))
            last.otherwise().then(flow.end("done"))
        for boundary in plan.during:
            self._boundary(flow, flow.during, boundary)
        if plan.options["cleanup"]:
            tidy = flow.cleanup.then(flow.step(self.marker("tidy"), id="tidy"))
            if plan.options["cleanup"] == "wait":
                tidy.then(flow.wait("tidied"))
        self._keep_handlers(flow, plan.removed)
        return flow

    def _keep_handlers(self, flow, removed):
        """Do what the manual asks of whoever removes a step."""
        for part in removed:
            if isinstance(part, Boundary) or part.kind == "compensate":
                flow.handler(part.name)(self.marker(part.name))
            elif part.kind == "step":
                flow.handler(part.name)(self.effect(part))
                flow.handler(part.name, role="compensate")(self.undo(part.name))
                flow.handler(f"undo {part.name}")(self.undo(part.name))

    def marker(self, name):
        return lambda ctx: write(ctx, "pass", name)

    def effect(self, block):
        def step(ctx):
            trouble = self.trouble.get(block.name)
            if block.options["resource"]:
                ctx.acquire(self.Box)
            if trouble == "fails":
                raise ConnectionError("The service is down.")
            if trouble == "busy":
                raise RetryLater("PT1M")
            if trouble == "refuses":
                raise StepError("refused")
            in_a_job = not transaction.get_connection().in_atomic_block
            dies = trouble == "kills" and in_a_job
            about = {"key": ctx.idempotency_key, "reported": not dies, "cause": ctx.cause}
            write(ctx, "effect", block.name, **about)
            if dies:
                raise KeyboardInterrupt
            if trouble == "hook" and not in_a_job:
                transaction.on_commit(broker_is_down)
            return ctx.idempotency_key

        return step

    def undo(self, name):
        def compensation(ctx):
            if self.trouble.get(name) == "undo fails":
                raise ConnectionError("The service is down.")
            write(ctx, "undo", name, key=ctx.result)

        return compensation

    def function_of(self, boundary, answer):
        """Make a function that notices if it is called for a node that leads elsewhere."""

        def function(ctx):
            flows = ctx.instance.version.document["flows"]
            [target] = [flow["target"] for flow in flows if flow["source"] == ctx._token.node]
            if target != boundary.name:
                self.wrong_functions.append(f"That of {boundary.name} was called for {target}.")
            return answer(ctx)

        return function

    def _sequence(self, place, last, blocks):
        for block in blocks:
            first, onward = self._block(place, block)
            last.then(first)
            last = onward
        return last

    def _block(self, place, block):
        """Give its first node and its last."""
        if block.kind in ("parallel", "quorum", "race", "choice", "loop"):
            return getattr(self, f"_{block.kind}")(place, block)
        if block.kind == "compensate":
            marker = place.step(self.marker(block.name), id=block.name)
            undo = place.compensate(f"{block.name} undoes", terminate=block.options["terminate"])
            return marker, marker.then(undo)
        if block.kind in ("terminate", "error"):
            how = {"terminate": True} if block.kind == "terminate" else {"error": "refused"}
            choice = place.choice(block.name)
            choice.when("go").then(place.end(f"{block.name} ends", **how))
            return choice, choice.otherwise().then(place.choice(f"{block.name} goes on"))
        node = self._node(place, block)
        onward = node.then(place.choice(f"{block.name} is over"))
        for boundary in block.boundaries:
            branch = self._boundary(place, node, boundary)
            if boundary.interrupt:
                branch.then(onward)
        return node, onward

    def _node(self, place, block):
        name, options, each = block.name, block.options, {}
        if items := options.get("items"):
            until = options["rest"] and Quorum(1, rest=options["rest"])
            over = str(list(range(items)))
            each["for_each"] = ForEach(over, concurrency=options["concurrency"], until=until)
        match block.kind:
            case "step":
                return self._step(place, block, each)
            case "task" | "wait":
                return getattr(place, block.kind)(name, **each)
            case "receive":
                return place.receive(name, options["message"], **each)
            case "timer":
                return place.timer(name, after=3 * HOUR)
            case "condition":
                return place.condition(name, "go")
            case "send" | "broadcast":
                return place.send(name, options["message"], broadcast=block.kind == "broadcast")
            case "escalate":
                return place.escalate(name, "news")
            case "call":
                return place.call(name, "child", **each)
        scope = place.scope(name, **each)
        self._sequence(scope, scope.begin, block.inner[0])
        if options["undone_whole"]:
            scope.during.on_compensation().then(scope.compensate(f"undo {name}"))
        return scope

    def _step(self, place, block, each):
        options = block.options
        step = place.step(
            self.effect(block),
            id=block.name,
            background=options["background"],
            queue=options["queue"],
            retry=Retry(options["attempts"], jitter=0.2),
            limit=LIMIT if options["limited"] and options["background"] else None,
            on_failure=options["on_failure"],
            compensate=self.undo(block.name) if options["undo"] == "function" else None,
            **({"abandon": True, "timeout": HOUR} if options["abandon"] else {}),
            **each,
        )
        if options["undo"] == "branch":
            undo = place.step(self.undo(block.name), id=f"undo {block.name}", background=True)
            step.on_compensation().then(undo)
        return step

    def _boundary(self, place, host, boundary):
        span, how = boundary.hours * HOUR, {"interrupt": boundary.interrupt}
        match boundary.kind:
            case "at":
                node = host.at(self.function_of(boundary, lambda ctx: timezone.now() + span), **how)
            case "after":
                node = host.after(span, **how)
            case "every":
                node = host.every(span, times=2)
            case "message":
                key = self.function_of(boundary, lambda ctx: "")
                node = host.on_message("a", match=key, **how)
            case "condition":
                holds = self.function_of(boundary, lambda ctx: ctx.variables["go"])
                node = host.on_condition(holds, **how)
            case "escalation":
                node = host.on_escalation(**how)
            case "error":
                node = host.on_error()
        return node.then(place.step(self.marker(boundary.name), id=boundary.name))

    def _branches(self, place, fork, block, join):
        for number, blocks in enumerate(block.inner):
            head = place.choice(f"{block.name}.{number}")
            fork(number).then(head)
            self._sequence(place, head, blocks).then(join)

    def _parallel(self, place, block, policy="all"):
        fork, join = place.parallel(block.name), place.join(f"{block.name} joins", policy)
        first = place.choice(f"{block.name} begins")
        first.then(fork)
        self._branches(place, lambda number: fork, block, join)
        return first, join

    def _quorum(self, place, block):
        return self._parallel(place, block, Quorum(1, rest=block.options["rest"]))

    def _choice(self, place, block):
        fork, join = place.choice(block.name), place.choice(f"{block.name} joins")
        ways = [fork.when(lambda ctx: ctx.variables["go"]), fork.otherwise()]
        self._branches(place, ways.__getitem__, block, join)
        return fork, join

    def _race(self, place, block):
        race, join = place.race(block.name), place.choice(f"{block.name} joins")
        for blocks in block.inner:
            self._sequence(place, race, blocks).then(join)
        return race, join

    def _loop(self, place, block):
        head, flag = place.choice(block.name), f"looped_{block.name}"
        test = self._sequence(place, head, block.inner[0]).then(
            place.choice(f"{block.name} again?")
        )
        test.when(f"not defined({flag})").then(place.assign(flag, {flag: "true"})).then(head)
        return head, test.otherwise().then(place.choice(f"{block.name} is over"))
