"""Background rounds that look for what is due or damaged. Each is one file of one shape."""

from orchestra.workers.sweeps.base import AnySweeper
from orchestra.workers.sweeps.batches import Batches
from orchestra.workers.sweeps.changes import Changes
from orchestra.workers.sweeps.deadlines import Deadlines
from orchestra.workers.sweeps.lanes import Lanes
from orchestra.workers.sweeps.leases import Leases
from orchestra.workers.sweeps.messages import Messages
from orchestra.workers.sweeps.notices import Notices
from orchestra.workers.sweeps.resources import Resources
from orchestra.workers.sweeps.retention import Retention
from orchestra.workers.sweeps.schedules import Schedules
from orchestra.workers.sweeps.seals import Seals
from orchestra.workers.sweeps.stalled import Stalled
from orchestra.workers.sweeps.terminal_tokens import TerminalTokens
from orchestra.workers.sweeps.timeouts import Timeouts

# Each sweep needs an entry in `beat.PERIODS`, from which the worker, Celery's schedule and the
# health checks learn how often the sweep runs.
SWEEPS: dict[str, AnySweeper] = {
    sweep.name: sweep
    for sweep in (
        Timeouts(),
        Deadlines(),
        Leases(),
        Changes(),
        Stalled(),
        TerminalTokens(),
        Resources(),
        Lanes(),
        Messages(),
        Schedules(),
        Batches(),
        Seals(),
        Retention(),
        Notices(),  # It is last, to deliver what the others cause and to hold none of them up.
    )
}
