"""Working out which components are shown, which can be changed, and what each holds.

Those depend on each other. A condition reads answers, and an answer counts only if its field is
shown and can be changed. So this starts from the variables alone, and goes through the form, taking
in the answers of the fields that are open by then, until nothing changes. An answer can therefore
never open its own field.

A field is open if it is shown and can be changed. To place a component is to work out its state and
its value for one pass over the form.
"""

from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from orchestra.formats.forms.components import (
    Component,
    Computed,
    Group,
    Input,
    Keyed,
    Kind,
    Repeated,
)
from orchestra.formats.forms.conversions import MISSING, Path, set_at, value_at
from orchestra.formats.forms.fields import Converter
from orchestra.formats.forms.formulas import Scope
from orchestra.formats.forms.limits import MAX_PLACED, MAX_ROUNDS, MAX_ROWS, Budget, Unworkable
from orchestra.formats.forms.submissions import Submission


@dataclass(frozen=True)
class Place:
    """Where a component's value lives, and whether the component is hidden, locked or disabled."""

    scope: Scope
    source: Path = ()  # Its path in the variables, in which a row has its original number.
    target: Path = ()  # Its path in the results, in which a row has its present position.
    is_hidden: bool = False
    is_locked: bool = False
    is_disabled: bool = False
    is_cleared: bool = False  # It is hidden, and submitting the form empties its variable.

    @property
    def name(self) -> str:
        return ".".join(map(str, self.source))

    @property
    def is_open(self) -> bool:
        """Whether the user can answer here."""
        return not (self.is_hidden or self.is_locked)

    @property
    def is_stored(self) -> bool:
        """Whether submitting the form writes this value to the variables."""
        return not (self.is_hidden or self.is_disabled)

    def of(self, component: Component) -> "Place":
        """Give the place of a component that is directly inside this one."""
        place = replace(self, is_hidden=self.is_hidden or component.hide(self.scope) is True)
        if not isinstance(component, Keyed):
            return place
        is_disabled = self.is_disabled or component.disabled(self.scope) is True
        is_locked = self.is_locked or is_disabled or component.read_only(self.scope) is True
        return replace(
            place,
            source=self.source + component.key,
            target=self.target + component.key,
            is_locked=is_locked,
            is_disabled=is_disabled,
            is_cleared=place.is_hidden and component.is_cleared_when_hidden and not is_locked,
        )


@dataclass
class Placed:
    """A component in its place. One in a list is placed once for each row."""

    component: Component
    place: Place
    name: str = ""
    start: Any = None  # Its variable, or else its default. For a list, its rows as they start.
    answer: Any = MISSING  # As a browser would send it.
    value: Any = None  # As it would be stored.
    mistake: ValidationError | None = None  # The answer is not even of the right shape.
    children: list["Placed"] = field(default_factory=list)
    rows: dict[int, list["Placed"]] = field(default_factory=dict)


def everything_in(tree: list[Placed]) -> Iterator[Placed]:
    for placed in tree:
        yield placed
        for inner in (placed.children, *placed.rows.values()):
            yield from everything_in(inner)


def settle(
    components: tuple[Component, ...],
    variables: Mapping[str, Any],
    submission: Submission,
    budget: Budget,
) -> list[Placed]:
    """Return the tree of placed components, for the variables and the submitted answers.

    The form is settled with no answers first, so that only fields that are open take an answer.
    """
    settler = _Settler(components, variables, budget, submission.secret_names)
    settler.settle(Submission({}, {}))
    return settler.settle(submission)


class _Settler:
    def __init__(
        self,
        components: tuple[Component, ...],
        variables: Mapping[str, Any],
        budget: Budget,
        secret_names: Collection[str],
    ) -> None:
        self.components = components
        self.variables = variables
        self.values = deepcopy(dict(variables))  # What expressions read.
        scope = Scope(self.values, this=self.values, budget=budget, secret_names=secret_names)
        self.root = Place(scope)
        self.random_values: dict[str, Any] = {}  # The values of expressions that are random.
        self.shown: dict[str, Component] = {}  # The input that is shown for each field name.
        # Which rows each list in `values` holds. They are kept from one round to the next, so
        # that a condition can read a field further down its row.
        self.numbers: dict[Path, tuple[Path, list[int]]] = {}

    def settle(self, submission: Submission) -> list[Placed]:
        """Place all components again and again, until one pass gives the same as the one before."""
        self.submission = submission
        before = None
        for _round in range(MAX_ROUNDS):
            self.count = 0
            self.shown_before, self.shown = self.shown, {}
            tree = self._place_all(self.components, self.root)
            state = [
                (placed.name, placed.place.is_open, placed.place.is_hidden, placed.value)
                for placed in everything_in(tree)
            ]
            if state == before:
                return tree
            before = state
        raise Unworkable("Its conditions and expressions keep changing each other.")

    def _place_all(self, components: tuple[Component, ...], outer: Place) -> list[Placed]:
        self.count += len(components)
        if self.count > MAX_PLACED:
            raise Unworkable(f"With all of its rows, it has more than {MAX_PLACED:,} components.")
        return [self._place(component, outer) for component in components]

    def _place(self, component: Component, outer: Place) -> Placed:
        """Work out, for this pass, a component's state and value, and those of any inside it.

        `outer` is the place of the group, row or form that holds the component.
        """
        outer.scope.budget.check()
        if isinstance(component, Input):
            return self._place_input(component, outer)
        if isinstance(component, Computed):
            return self._place_computed(component, outer)
        place = outer.of(component)
        if isinstance(component, Repeated):
            return self._place_list(component, place)
        inner = component.components if isinstance(component, Group) else ()
        return Placed(component, place, children=self._place_all(inner, place))

    def _place_input(self, component: Input, outer: Place) -> Placed:
        """Place an input, and take its answer if it is open. Write its value for others to read.

        Of several inputs with the same name, only the first that is not hidden is shown.
        """
        source, target = outer.source + component.key, outer.target + component.key
        name = component.name or ".".join(map(str, source))
        if name in self.shown:
            return Placed(component, replace(outer, is_hidden=True), name)
        start = value_at(self.variables, source)
        # Put back below if this input is hidden and another with its name was shown last round.
        held = value_at(self.values, target)
        if start is MISSING:
            set_at(self.values, target, None)  # A default may read its own variable.
            start = component.default(outer.scope)
        # The field's own conditions read the value that it starts with, and never its answer.
        # `outer` stands in as the place until those conditions have been evaluated.
        placed = Placed(component, outer, name, start)
        placed.value = self._starting_value(component, outer.scope, start)
        set_at(self.values, target, deepcopy(placed.value))
        placed.place = outer.of(component)
        if not placed.place.is_hidden:
            self.shown[name] = component
        elif self.shown_before.get(name, component) is not component and held is not MISSING:
            set_at(self.values, target, held)  # It is the turn of a later field with this key.
        elif placed.place.is_cleared:
            set_at(self.values, target, None)
        if placed.place.is_open:
            self._take_answer(placed, Converter(component, outer.scope, start))
            set_at(self.values, target, deepcopy(placed.value))
        return placed

    def _starting_value(self, component: Input, scope: Scope, start: Any) -> Any:
        """Convert a variable or a default to the field's type, or keep it if that fails."""
        if component.kind is Kind.FILE:
            return start
        converter = Converter(component, scope, start)
        try:
            return converter.as_variable(converter.field().clean(converter.as_posted(start)))
        except ValidationError:
            return start

    def _take_answer(self, placed: Placed, converter: Converter) -> None:
        """Set the input's `answer` and `value` from the submission, if it has an answer for it."""
        if converter.component.kind is Kind.FILE:
            if files := self.submission.uploads(placed.name):
                names = [file.name for file in files]
                placed.answer = files
                placed.value = names if converter.takes_many_files else names[-1]
            return
        # A secret that comes back as its mask is unchanged only if there was a value to mask.
        is_stored = placed.start not in (None, "")
        answer = self.submission.answer(placed.name, converter.component.kind, is_stored=is_stored)
        if answer is MISSING:
            return
        placed.value = converter.as_variable(None)
        try:
            placed.answer = converter.as_posted(answer)
            placed.value = converter.as_variable(converter.field().clean(placed.answer))
        except ValidationError as error:
            if placed.answer is MISSING:  # Any other error is one that its field will raise.
                placed.mistake = error

    def _place_computed(self, component: Computed, outer: Place) -> Placed:
        """Place a computed value, evaluating its formula unless it is hidden."""
        stored = value_at(self.variables, outer.source + component.key)
        value = None if stored is MISSING else stored
        # The formula reads the stored variable, and not its own result from the last round.
        set_at(self.values, outer.target + component.key, deepcopy(value))
        place = outer.of(component)
        if not place.is_hidden:
            value = component.formula(place.scope)
            if value != component.formula(place.scope):  # Such as a UUID, which would not settle.
                value = self.random_values.setdefault(place.name, value)
            set_at(self.values, place.target, deepcopy(value))
        return Placed(component, place, place.name, value=value)

    def _place_list(self, component: Repeated, place: Place) -> Placed:
        """Place a repeated group, with its components placed once for each row."""
        stored = value_at(self.variables, place.source)
        fits = isinstance(stored, list) and all(isinstance(row, dict) for row in stored)
        if place.is_locked and stored is not MISSING and not fits:
            place = replace(place, is_disabled=True)  # Storing its rows would change it.
        placed = Placed(component, place, place.name)
        if place.is_hidden:
            self._forget_lists_in(place.target)
            is_empty = stored is MISSING or place.is_cleared
            set_at(self.values, place.target, [] if is_empty else deepcopy(stored))
            return placed
        numbers = self._row_numbers(placed, component, stored if isinstance(stored, list) else None)
        starts = [value_at(stored, (number,)) for number in numbers]
        placed.start = [row if isinstance(row, dict) else {} for row in starts]
        rows = value_at(self.values, place.target)
        # Rebuild the rows only if they changed, since they hold the last round's values.
        if self.numbers.get(place.target) != (place.source, numbers) or rows is MISSING:
            self._forget_lists_in(place.target)
            self.numbers[place.target] = (place.source, numbers)
            rows = deepcopy(placed.start)
            set_at(self.values, place.target, rows)
        for position, number in enumerate(numbers):
            in_row = replace(
                place,
                scope=place.scope.in_row(rows[position], position + 1),
                source=(*place.source, number),
                target=(*place.target, position),
            )
            placed.rows[number] = self._place_all(component.components, in_row)
        return placed

    def _forget_lists_in(self, target: Path) -> None:
        """Drop the remembered rows of the list at `target`, and of all lists nested in it."""
        for inner in [path for path in self.numbers if path[: len(target)] == target]:
            del self.numbers[inner]

    def _row_numbers(
        self, placed: Placed, component: Repeated, stored: list[Any] | None
    ) -> list[int]:
        """Return the numbers of the rows to show: those submitted, or else the initial ones.

        A submission that is no list, or that resizes a fixed list, is recorded in `placed.mistake`.
        """
        initial = list(range(component.initial_rows if stored is None else len(stored)))
        if len(initial) > MAX_ROWS:
            raise Unworkable(f"The list {placed.name!r} has more than {MAX_ROWS} rows.")
        if placed.place.is_locked:
            return initial
        numbers = self.submission.rows(placed.name, initial, len(stored or ()))
        if numbers is None:
            message = _("Give a list, with an object for each row.")
        elif numbers != initial and not component.can_resize:
            message = _("Rows cannot be added to this list, or removed from it.")
        else:
            placed.answer = MISSING if numbers == initial else numbers
            return numbers
        placed.mistake = ValidationError(message, code="invalid")
        return initial
