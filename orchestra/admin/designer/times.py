"""The two inputs of a length of time in a panel."""

from collections.abc import Callable

from django.utils.translation import gettext as _

from orchestra.admin.designer.panels import Panel, Section, select
from orchestra.designs.blueprint import MAX_AMOUNT, Time
from orchestra.formats.forms import numbers


def time_inputs(
    panel: Panel, section: Section, name: str, label: str, *, required: bool = False
) -> Callable[[], Time | None]:
    """Add the inputs for one of a node's times, and return a function that reads them."""
    time: Time | None = getattr(panel.node, name)
    number = numbers.IntegerField(label=label, min_value=1, max_value=MAX_AMOUNT, required=required)
    amount = panel.input(name, number, time and time.amount)
    units = {
        "working_days": _("working days"),
        "working_hours": _("working hours"),
        "days": _("days"),
        "hours": _("hours"),
        "minutes": _("minutes"),
    }
    initial = time.unit if time else "working_days"
    chosen = select(_("Unit of “%s”") % label, units)
    unit = panel.input(f"{name}_unit", chosen, initial, hides_label=True)
    section.row(amount, unit)
    return lambda: Time(amount=amount.value, unit=unit.value) if amount.value else None
