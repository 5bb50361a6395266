"""The immutable form of a workflow. Its hash is the version that an instance is pinned to."""

import hashlib
import json
from typing import Final, Literal
from uuid import UUID

from orchestra.core.graph.fields import EncodedVariables, Expr, Frozen, Name, Period, Raw, Span
from orchestra.core.graph.specs import AnySpec
from orchestra.core.values import codec

FORMAT: Final = 1
BEGIN = ":begin"
CLEANUP = ":cleanup"
RELEASE = "release-"  # No hash begins so.


class Flow(Frozen):
    source: str
    target: str
    ordinal: int = 1  # Tells apart several flows between the same two nodes.
    when: Expr | None = None
    on: Name | None = None
    default: bool = False

    @property
    def id(self) -> str:
        return flow_id(self.source, self.target, self.ordinal)

    @property
    def conditional(self) -> bool:
        return self.when is not None or self.on is not None


class Options(Frozen):
    variables: EncodedVariables = "{}"
    timeout: Period | None = None
    run_timeout: Period | None = None
    cleanup_allowance: Span | None = None

    def initial_variables(self) -> Raw:
        variables: Raw = codec.decode(json.loads(self.variables))
        return variables


class Document(Frozen):
    format: Literal[1]
    name: Name
    options: Options = Options()
    nodes: tuple[AnySpec, ...]
    flows: tuple[Flow, ...]
    # For a design's release: its version, which is no hash. Two releases may have the same graph
    # and other labels or forms, and an instance must keep those of its own.
    release: str | None = None

    def dump(self) -> Raw:
        # Leaving defaults out keeps every hash the same when a release adds an option.
        return self.model_dump(mode="json", exclude_defaults=True)

    def hash(self) -> str:
        if self.release:
            return self.release
        return hashlib.sha256(json.dumps(self.dump(), sort_keys=True).encode()).hexdigest()


def version_of_release(id: UUID) -> str:
    return f"{RELEASE}{id.hex}"


def is_release(version: str) -> bool:
    """Say whether a version is a design's release, and not one of a workflow in code."""
    return version.startswith(RELEASE)


def begin_of(scope: str | None) -> str:
    """Return the id of a scope's beginning, or of the workflow's if `scope` is None."""
    return f"{scope or ''}{BEGIN}"


def flow_id(source: str, target: str, ordinal: int) -> str:
    return f"{source}->{target}" + (f"#{ordinal}" if ordinal > 1 else "")
