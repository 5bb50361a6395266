"""Random programs as plain data, and the function that interprets one.

Each statement has a place, such as "0.2/1.0", which no other statement or round of a loop has.
"""

from contextlib import suppress
from datetime import timedelta

from hypothesis import strategies as st

from orchestra import Workflow
from orchestra.exceptions import StepError
from tests.testapp.models import Note

CALLS = ["inline", "background", "background", "wait", "sleep", "receive", "set"]
FAILING = ["inline refusal", "background refusal"]


def programs(*, with_races):
    """Without races, the result is the same in whichever order the calls finish."""
    calls = st.sampled_from(CALLS + FAILING if with_races else CALLS).map(lambda kind: (kind,))

    def compounds(statements):
        block = st.lists(statements, min_size=1, max_size=3)
        members = st.lists(block, min_size=2, max_size=3)
        kinds = [
            st.tuples(st.just("loop"), block),
            st.tuples(st.just("if"), block, block),
            st.tuples(st.just("all"), members),
            st.tuples(st.just("start"), block, block, st.just(True)),
            st.tuples(st.just("try"), block, block, block),
        ]
        if with_races:
            kinds += [st.tuples(st.just("first"), members)] * 2
            kinds.append(st.tuples(st.just("start"), block, block, st.just(False)))
        return st.one_of(kinds)

    return st.lists(st.recursive(calls, compounds, max_leaves=8), min_size=1, max_size=3)


def expected(block, at=""):
    """Work out the result of a program that has no race, with no engine."""
    results = []
    for number, (kind, *parts) in enumerate(block):
        place = f"{at}{number}"
        if kind == "loop":
            results.append([expected(parts[0], f"{place}/{round}.") for round in range(2)])
        elif kind == "if":
            results.append(expected(parts[len(str(results)) % 2], f"{place}."))
        elif kind == "all":
            results.append([expected(one, f"{place}/{n}.") for n, one in enumerate(parts[0])])
        elif kind == "start":
            results.append([expected(parts[1], f"{place}/1."), expected(parts[0], f"{place}/0.")])
        elif kind == "try":
            results.append(expected(parts[0], f"{place}/0."))
        else:
            results.append(None if kind in ("sleep", "set") else place)
    return results


class Site:
    """A workflow whose function runs a program. `log` is what its latest execution has seen."""

    def __init__(self, program):
        self.log = []
        flow = Workflow("w", replace=True)
        self.nodes = {
            "inline": flow.step(effect, id="inline"),
            "background": flow.step(effect, id="background", background=True),
            "inline refusal": flow.step(refuse, id="inline refusal"),
            "background refusal": flow.step(refuse, id="background refusal", background=True),
            "wait": flow.wait("wait"),
        }

        @flow.function(into="result")
        async def main(ctx):
            self.log = log = []
            with suppress(StepError):
                return await Execution(ctx, self.nodes, log).block(program, "")
            return "refused"

        flow.begin.then(main)


def effect(ctx, place):
    Note.objects.create(text=place)
    return place


def refuse(ctx, place):
    raise StepError("refused", place)


class Execution:
    def __init__(self, ctx, nodes, log):
        self.ctx, self.nodes, self.log = ctx, nodes, log

    async def block(self, statements, at):
        results = []
        for number, (kind, *parts) in enumerate(statements):
            place = f"{at}{number}"
            if kind == "if":
                results.append(await self.block(parts[len(str(results)) % 2], f"{place}."))
            elif parts:
                results.append(await getattr(self, f"_{kind}")(place, *parts))
            elif kind == "set":
                results.append(self.ctx.set(last=place))
            else:
                results.append(await self._take(kind, place))
        return results

    def _call(self, kind, place):
        if kind == "sleep":
            return self.ctx.sleep(
                timedelta(seconds=int(place.replace(".", "").replace("/", "")) % 997 + 1)
            )
        if kind == "receive":
            return self.ctx.receive("said", key=place)
        if kind == "wait":
            return self.ctx.ask(self.nodes[kind], place=place)
        return self.ctx.run(self.nodes[kind], place)

    async def _take(self, kind, place):
        result = await self._call(kind, place)
        result = result.place if kind in ("wait", "receive") else result
        assert result == (None if kind == "sleep" else place), "It got another call's result."
        self.log.append((kind, place))
        return result

    async def _loop(self, place, body):
        return [await self.block(body, f"{place}/{round}.") for round in range(2)]

    async def _all(self, place, members):
        return await self.ctx.all(self.block(one, f"{place}/{n}.") for n, one in enumerate(members))

    async def _first(self, place, members):
        """A member that is one step or one sleep is given as a call, and not as a coroutine."""
        rivals = [
            self._call(one[0][0], f"{place}/{n}.0")
            if one in ([("background",)], [("sleep",)])
            else self.block(one, f"{place}/{n}.")
            for n, one in enumerate(members)
        ]
        return list(await self.ctx.first(*rivals))

    async def _start(self, place, beside, body, is_awaited):
        handle = self.ctx.start(self.block(beside, f"{place}/0."))
        result = await self.block(body, f"{place}/1.")
        return [result, await handle if is_awaited else None]

    async def _try(self, place, body, on_error, at_last):
        self.log.append(("try", place))
        try:
            return await self.block(body, f"{place}/0.")
        except StepError:
            return await self.block(on_error, f"{place}/1.")
        finally:
            await self._take("inline", f"{place} finally")
            await self.block(at_last, f"{place}/2.")
