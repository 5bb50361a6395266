"""Block-structured workflows as nested tuples `(kind, id, *parts)`, and their graphs."""

from itertools import count

from hypothesis import strategies as st

from orchestra import ForEach, Quorum, Workflow


def _compound(inner):
    some, small = st.lists(inner, min_size=2, max_size=3), st.integers(1, 3)
    return st.one_of(
        st.tuples(st.just("sequence"), some),
        st.tuples(st.just("parallel"), some),
        st.tuples(st.just("race"), some),
        st.tuples(st.just("choice"), some, st.integers(0, 7)),
        st.tuples(st.just("inclusive"), some, st.integers(0, 7)),
        st.tuples(
            st.just("quorum"), some, st.integers(1, 2), st.sampled_from(["cancel", "ignore"])
        ),
        st.tuples(st.just("loop"), st.tuples(inner), small),
        st.tuples(st.just("each"), st.tuples(inner), st.integers(0, 3), small),
        st.tuples(st.just("call"), st.tuples(inner)),
        st.tuples(st.sampled_from(["timeout", "error", "terminate"]), st.tuples(inner, inner)),
    )


def _numbered(shape, ids):
    kind, *rest = shape
    id = f"{kind}{next(ids)}"
    return (kind, id, [_numbered(part, ids) for part in rest[0]] if rest else [], *rest[1:])


_leaves = st.sampled_from([("step",), ("wait",)])
blocks = st.recursive(_leaves, _compound, max_leaves=9).map(lambda shape: _numbered(shape, count()))


def taken(kind, mask, width):
    """Which flows a gateway's constant conditions choose. The last flow is its default."""
    chosen = [i for i in range(width - 1) if mask >> i & 1]
    return (chosen[:1] if kind == "choice" else chosen) or [width - 1]


def build(block, name="w", trace=None):
    flow = Workflow(name, replace=True)
    first, _ = Builder(trace if trace is not None else []).add(flow, block)
    flow.begin.then(first)
    return flow


class Builder:
    def __init__(self, trace):
        self.trace = trace

    def add(self, f, block):
        """Return the block's first and last nodes."""
        kind, id, parts, *options = block
        start, end = f.choice(f"{id}.in"), f.choice(f"{id}.out")
        getattr(self, kind)(f, id, start, parts, *options).then(end)
        return start, end

    def chain(self, f, source, part):
        first, last = self.add(f, part)
        source.then(first)
        return last

    def step(self, f, id, start, parts):
        return start.then(f.step(lambda ctx: self.trace.append(id), id=id))

    def wait(self, f, id, start, parts):
        return start.then(f.wait(id))

    def sequence(self, f, id, start, parts):
        for part in parts:
            start = self.chain(f, start, part)
        return start

    def branches(self, f, sources, parts, join):
        for source, part in zip(sources, parts, strict=True):
            self.chain(f, source, part).then(join)
        return join

    def parallel(self, f, id, start, parts):
        fork = start.then(f.parallel(id))
        return self.branches(f, [fork] * len(parts), parts, f.parallel(f"{id}.join"))

    def choice(self, f, id, start, parts, mask, kind="choice"):
        fork = start.then(getattr(f, kind)(id))
        flows = [fork.when(str(bool(mask >> i & 1))) for i in range(len(parts) - 1)]
        return self.branches(f, [*flows, fork.otherwise()], parts, getattr(f, kind)(f"{id}.join"))

    def inclusive(self, *block):
        return self.choice(*block, kind="inclusive")

    def race(self, f, id, start, parts):
        race = start.then(f.race(id))
        waits = [race.then(f.wait(f"{id}.{i}")) for i in range(len(parts))]
        return self.branches(f, waits, parts, f.choice(f"{id}.join"))

    def quorum(self, f, id, start, parts, n, rest):
        fork = start.then(f.parallel(id))
        waits = [fork.then(f.wait(f"{id}.{i}")) for i in range(len(parts))]
        return self.branches(f, waits, parts, f.join(f"{id}.join", Quorum(n, rest=rest)))

    def loop(self, f, id, start, parts, times):
        tally = f.step(lambda ctx: {id: ctx.variables.get(id, 0) + 1}, id=id)
        self.chain(f, start, parts[0]).then(tally).when(f"{id} % {times} != 0").then(start)
        return tally.otherwise()

    def each(self, f, id, start, parts, items, concurrency):
        scope = f.scope(id, for_each=ForEach(str([0] * items), concurrency=concurrency))
        self.chain(scope, scope.begin.then(scope.wait(f"{id}.0")), parts[0])
        return start.then(scope)

    def call(self, f, id, start, parts):
        return start.then(f.call(id, build(parts[0], id, self.trace)))

    def timeout(self, f, id, start, parts):
        return self.guarded(f, id, start, parts, lambda scope: scope.after("P1D", id=f"{id}.0"))

    def error(self, f, id, start, parts, **ending):
        def escape(scope):
            wait = scope.begin.then(scope.wait(f"{id}.0"))
            wait.then(scope.end(f"{id}.end", **ending or {"error": id}))
            return scope.on_error(id)

        return self.guarded(f, id, start, parts, escape)

    def terminate(self, *block):
        return self.error(*block, terminate=True)

    def guarded(self, f, id, start, parts, escape):
        scope, join = start.then(f.scope(id)), f.choice(f"{id}.join")
        self.chain(scope, scope.begin, parts[0])
        self.chain(f, escape(scope), parts[1]).then(join)
        return scope.then(join)
