"""The code of a site: a plan built as a workflow, whose functions keep a ledger and misbehave."""

from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.utils import timezone

from orchestra import ForEach, Lane, Limit, Quorum, Retry, Workflow, resource
from orchestra.exceptions import RetryLater, StepError
from orchestra.models import Resource
from tests.model import data
from tests.model.functions import function_of
from tests.model.ledger import write
from tests.model.pauses import Pauses
from tests.model.plans import Boundary

HOUR = timedelta(hours=1)
LIMIT = Limit(concurrency=2, rate=20, per="PT1M", name="service")


def broker_is_down():
    raise ConnectionError("The broker is down.")


def is_out_of_time(instance):
    """Once a cleanup's time is up, a step that is past its timeout no longer counts."""
    return instance.memo.get("waits_until", datetime.max.replace(tzinfo=UTC)) <= timezone.now()


class Site:
    def __init__(self):
        self.trouble = {}  # By step: one of the operations' `TROUBLES`.
        self.wrong_functions = []
        self.pauses = Pauses()
        self.task_options = lambda node: {}
        self.running = running = []  # The jobs whose steps have begun, in workers that are alive.
        self.too_early = too_early = []
        self.boxes = boxes = set()

        @resource("box")
        class Box:
            def acquire(self, key):
                boxes.add(key)

            def release(self, key, handle):
                owner = Resource.objects.filter(key=key).first().instance
                for job in running:
                    instance = job.token.instance
                    if instance.id == owner.pk and instance.may_use_resources:
                        too_early.extend([] if is_out_of_time(owner) else [f"{key} was released."])
                boxes.discard(key)

        self.Box = Box

    def deploy(self, plan):
        hours, lane = plan.options["hours"], plan.options["lane"]
        clocks = {"timeout": hours * HOUR, "cleanup_allowance": 5 * HOUR} if hours else {}
        variables = {"go": False, "continued": False}
        lane = Lane(1, name=lane) if lane == "shared" else lane and Lane(lane)
        flow = Workflow(plan.name, lane=lane, variables=variables, replace=True, **clocks)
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
            flow.handler(f"reads mail {part.name}")(self.mail_reader(part.name))
            flow.handler(f"witnesses {part.name}")(self.witness(part.name))
            flow.handler(f"gathers {part.name}")(self.gatherer(part.name))
            if isinstance(part, Boundary) or part.kind == "compensate":
                flow.handler(part.name)(self.marker(part.name))
            elif part.kind == "step":
                flow.handler(part.name)(self.effect(part))
                flow.handler(part.name, role="compensate")(self.undo(part.name))
                flow.handler(f"undo {part.name}")(self.undo(part.name))

    def marker(self, name):
        return lambda ctx: write(ctx, "pass", name)

    def mail_reader(self, name):
        def read(ctx):
            data.note_mail(ctx, name)
            if self.trouble.get(name) == "fails":
                raise ConnectionError("The service is down.")
            if self.trouble.get(name) == "busy":
                raise RetryLater("PT1M")

        return read

    def witness(self, name):
        return lambda ctx: data.witness(ctx, name, ctx.variables.get(f"result_{name}"))

    def gatherer(self, name):
        def gather(ctx):
            results = ctx.variables.get(f"result_{name}")
            if isinstance(results, list):
                write(ctx, "gathered", name, read=[one["by"] for one in results if one])

        return gather

    def effect(self, block):
        def step(ctx):
            self.pauses.note_run(ctx._token)
            trouble = self.trouble.get(block.name)
            if block.options["resource"]:
                ctx.acquire(self.Box)
            if trouble == "fails":
                raise ConnectionError("The service is down.")
            if trouble == "refuses":
                raise StepError("refused")
            in_a_job = not transaction.get_connection().in_atomic_block
            if trouble == "busy":
                if in_a_job:  # It has begun something, and polls for it.
                    about = {"key": ctx.idempotency_key, "reported": False, "cause": ctx.cause}
                    write(ctx, "effect", block.name, **about)
                raise RetryLater("PT1M")
            data.note_reads(ctx, block.name)
            dies = trouble == "kills" and in_a_job
            about = {"key": ctx.idempotency_key, "reported": not dies, "cause": ctx.cause}
            write(ctx, "effect", block.name, is_inline=not in_a_job, **about)
            if dies:
                raise KeyboardInterrupt
            if trouble == "hook" and not in_a_job:
                transaction.on_commit(broker_is_down)
            result = data.value(ctx.idempotency_key, ctx.locals)
            is_a_call = "." in block.name  # Its result sets no variable.
            if not (block.options.get("items") or is_a_call):
                data.witness(ctx, block.name, result)
            return result

        return step

    def undo(self, name):
        def compensation(ctx):
            if self.trouble.get(name) == "undo fails":
                raise ConnectionError("The service is down.")
            undone = {ctx._token.compensates, *ctx._token.undoing.values()}
            # A token goes on from step to step, so its id alone does not name a visit.
            if any(job.token.id in undone and job.token.node == name for job in self.running):
                self.too_early.append(f"{name} was undone while it ran.")
            data.note_reads(ctx, f"undo {name}")
            write(ctx, "undo", name, key=ctx.result and ctx.result["id"])

        return compensation

    def function_of(self, boundary, answer):
        """Make a function that notices if it is called for a node that leads elsewhere."""

        name = boundary.name  # A plain value, so that it is in the function's fingerprint.

        def function(ctx):
            flows = ctx.instance.version.document["flows"]
            [target] = [flow["target"] for flow in flows if flow["source"] == ctx._token.node]
            if target != name:
                self.wrong_functions.append(f"That of {name} was called for {target}.")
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
        onward = self._checked(place, block, node).then(place.choice(f"{block.name} is over"))
        for boundary in block.boundaries:
            branch = self._boundary(place, node, boundary)
            if boundary.interrupt:
                branch.then(onward)
        return node, onward

    def _checked(self, place, block, node):
        name = block.name
        if block.kind in ("step", "wait") and block.options.get("items"):
            return node.then(place.step(self.gatherer(name), id=f"gathers {name}"))
        if block.kind in ("task", "wait") and not block.options.get("items"):
            return node.then(place.step(self.witness(name), id=f"witnesses {name}"))
        return node

    def _node(self, place, block):
        name, options = block.name, block.options
        each = {"into": f"result_{name}"} if block.kind in ("step", "wait") else {}
        if items := options.get("items"):
            until = options["rest"] and Quorum(1, rest=options["rest"])
            over = str(list(range(items)))
            each["for_each"] = ForEach(
                over, item=f"item_{name}", concurrency=options["concurrency"], until=until
            )
        match block.kind:
            case "step":
                return self._step(place, block, each)
            case "task":
                return place.task(name, **each, **self.task_options(name))
            case "wait":
                return place.wait(name, **each)
            case "receive":
                return place.receive(name, options["message"], **each)
            case "timer":
                return place.timer(name, after=3 * HOUR)
            case "condition":
                return place.condition(name, "go")
            case "send" | "broadcast":
                mail, to_all = {"mail": repr(data.FROM_A_NODE)}, block.kind == "broadcast"
                return place.send(name, options["message"], variables=mail, broadcast=to_all)
            case "escalate":
                return place.escalate(name, "news")
            case "call":
                return place.call(name, "child", **each)
            case "function":
                nodes = {called.name: self._node(place, called) for called in block.called}
                return place.function(function_of(block, nodes), id=name, **each)
        scope = place.scope(name, **each)
        last = self._sequence(scope, scope.begin, block.inner[0])
        if items:
            last.then(scope.step(lambda ctx: data.note_reads(ctx, name), id=f"reads {name}"))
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
            abandon=options["abandon"],
            timeout=HOUR if options["abandon"] or options["timed"] else None,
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
        last = node.then(place.step(self.marker(boundary.name), id=boundary.name))
        if boundary.kind != "message":
            return last
        options = {"background": boundary.hours > 1, "retry": Retry(2)}
        reader = self.mail_reader(boundary.name)
        return last.then(place.step(reader, id=f"reads mail {boundary.name}", **options))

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
