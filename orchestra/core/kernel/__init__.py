"""Token movement. Given a trigger and the time, it decides in memory and returns a delta.

Nothing here imports Django: user code and stored rows are reached through `Host` alone.

Start at `decide`. It applies one of the `triggers`, and `loop` then takes each ready token through
a `visit`, in which `nodes` does the node's work and `routing` follows its flows. The terms are
defined in docs/internals/glossary.md.
"""
