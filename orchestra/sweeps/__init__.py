"""Background rounds that look for what is due or damaged. Each is one file of one shape."""

from orchestra.sweeps.base import Sweeper
from orchestra.sweeps.batches import Batches
from orchestra.sweeps.deadlines import Deadlines
from orchestra.sweeps.lanes import Lanes
from orchestra.sweeps.leases import Leases
from orchestra.sweeps.messages import Messages
from orchestra.sweeps.resources import Resources
from orchestra.sweeps.retention import Retention
from orchestra.sweeps.schedules import Schedules
from orchestra.sweeps.stalled import Stalled
from orchestra.sweeps.terminal_tokens import TerminalTokens
from orchestra.sweeps.timeouts import Timeouts

SWEEPS: dict[str, Sweeper] = {
    sweep.name: sweep
    for sweep in (
        Timeouts(),
        Deadlines(),
        Leases(),
        Stalled(),
        TerminalTokens(),
        Resources(),
        Lanes(),
        Messages(),
        Schedules(),
        Batches(),
        Retention(),
    )
}
