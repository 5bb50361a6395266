"""Which calls an error has led to. A retry sets those aside, and keeps all the others."""

from dataclasses import dataclass, field

# Where a call was made: the place of its coroutine, and then its count within that coroutine.
# Unlike a call's number, it does not depend on the order in which other coroutines ran.
Place = tuple[int, ...]


@dataclass
class Blame:
    """How far one error has spread."""

    error: BaseException
    entry: int  # The entry of the record after which the function first had it.
    # For each coroutine that it has reached, the count of what that had begun by then.
    reached: dict[Place, int] = field(default_factory=dict)

    def covers(self, place: Place) -> bool:
        """Say whether a call was made by a coroutine, or under one, after the error reached it."""
        return any(
            place[: len(own)] == own and len(place) > len(own) and place[len(own)] >= count
            for own, count in self.reached.items()
        )


def chain_of(error: BaseException) -> list[BaseException]:
    """List an error, and then each that was being handled when the one before was raised."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return chain
