"""What a block means, said with callbacks. It knows nothing of tokens, flows or graphs."""

from collections import Counter

from tests.core.kernel.blocks import taken


class Region:
    """A part of a run that can be cancelled as one."""

    def __init__(self, parent=None, counters=None):
        self.chain = [self, *(parent.chain if parent else [])]
        self.counters = parent.counters if counters is None else counters


class Reference:
    def __init__(self, block):
        self.trace, self.waits, self.closing, self.finished = [], [], [], False
        self.scope(
            Region(counters=Counter()),
            lambda inner, done: self.run(block, inner, done),
            self.finish,
        )
        self.settle()

    def finish(self):
        self.finished = True

    def waiting(self):
        return sorted(self.waits, key=lambda wait: wait[0])

    def answer(self, index):
        wait = self.waiting()[index]
        self.waits.remove(wait)
        wait[2]()
        self.settle()

    def settle(self):
        """Leave, from the inside out, each scope that is through and has nothing waiting in it."""
        while idle := [s for s in self.closing if not any(s[0] in w[1].chain for w in self.waits)]:
            scope = max(idle, key=lambda scope: len(scope[0].chain))
            self.closing.remove(scope)
            scope[1]()

    def scope(self, region, body, done):
        body(region, lambda: self.closing.append((region, done)))

    def cancel(self, region):
        self.waits = [wait for wait in self.waits if region not in wait[1].chain]
        self.closing = [scope for scope in self.closing if region not in scope[0].chain]

    def park(self, id, region, then):
        self.waits.append((id, region, then))

    def run(self, block, region, done):
        kind, id, parts, *options = block

        def after(n, then):
            calls = iter(range(1, 99))
            return lambda: next(calls) == n and then()

        def part(index, where, then):
            return lambda: self.run(parts[index], where, then)

        if kind == "step":
            self.trace.append(id)
            done()
        elif kind == "wait":
            self.park(id, region, done)
        elif kind == "sequence":
            for index in reversed(range(len(parts))):
                done = part(index, region, done)
            done()
        elif kind in ("parallel", "choice", "inclusive"):
            chosen = taken(kind, *options, len(parts)) if options else range(len(parts))
            joined = after(len(chosen), done)
            for index in chosen:
                part(index, region, joined)()
        elif kind == "race":
            rivals = Region(region)
            for index in range(len(parts)):
                self.park(
                    f"{id}.{index}",
                    rivals,
                    lambda i=index: (self.cancel(rivals), part(i, region, done)()),
                )
        elif kind == "quorum":
            voters = Region(region)
            met = after(
                options[0], lambda: (options[1] == "cancel" and self.cancel(voters), done())
            )
            for index in range(len(parts)):
                self.park(f"{id}.{index}", voters, part(index, voters, met))
        elif kind == "loop":

            def again():
                region.counters[id] += 1
                self.run(block, region, done) if region.counters[id] % options[0] else done()

            part(0, region, again)()
        elif kind == "each":
            left, finished = list(range(options[0])), after(options[0], done)

            def begin():
                if left:
                    left.pop()
                    self.scope(
                        Region(region),
                        lambda r, end: self.park(f"{id}.0", r, part(0, r, end)),
                        lambda: (begin(), finished()),
                    )

            for _ in range(options[1]):
                begin()
            if not options[0]:
                done()
        elif kind == "call":
            self.scope(Region(region, Counter()), lambda r, end: part(0, r, end)(), done)
        else:
            whole = Region(region)
            inner = Region(whole)
            escape = done if kind == "terminate" else part(1, region, done)
            # A timeout watches from outside; the wait that leads to an end is one of the branches.
            self.park(
                f"{id}.0",
                whole if kind == "timeout" else inner,
                lambda: (self.cancel(whole), escape()),
            )
            self.scope(
                inner, lambda r, end: part(0, r, end)(), lambda: (self.cancel(whole), done())
            )
