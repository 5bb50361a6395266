"""A workflow that calls a design, so that a worker decides which release to start."""

from orchestra import Workflow

flow = Workflow("caller")
flow.begin.then(flow.call("call", "leave"))
