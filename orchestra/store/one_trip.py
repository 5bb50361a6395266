"""A worker's whole round in one round trip to PostgreSQL: commit some turns, and lease more jobs.

The trip has up to four statements, which commit together. The first locks the roots, if they are
free and unchanged. The second writes the turns. The third locks the next jobs, among them any that
those turns have just made. The fourth leases those jobs, and reads their instances. A worker that
is running functions adds a fifth, which reads the tokens beside each call.

No statement can wait for Python to read the result of an earlier one. So each leaves its result in
a setting that lasts until the transaction ends, and the later statements read that setting.

The lease is a shortcut for the usual case, in which the oldest job goes first. If anything is
paused, or a ready job has a priority, a tenant or a limit, or the next jobs include a poison job,
the trip leases nothing, and the caller must use `fetching.fetch_jobs`.
"""

from datetime import datetime
from functools import cache
from uuid import UUID

from django.utils import timezone

from orchestra import conf
from orchestra.core.kernel import partitions
from orchestra.core.kernel.delta import Delta
from orchestra.core.kernel.vocabulary import LIVE_TOKEN, Role
from orchestra.models import Event, Instance, Pause, Token
from orchestra.store import leases, loading, plan, rows
from orchestra.store.database import CHUNK, GuardMissed, owns_transaction
from orchestra.store.fetches import Fetched, FetchOptions
from orchestra.store.sql import vendors
from orchestra.store.sql.statements import as_one_statement
from orchestra.store.sql.table import Statement, as_array, as_json, table
from orchestra.store.transitions import StatusTransitions, fits_one_statement

_UNCHANGED = "current_setting('orchestra.unchanged')::bool"
_CHOSEN = "current_setting('orchestra.chosen')::uuid[]"
_TOKEN_COLUMNS = ("instance_id", *rows.TOKEN_COLUMNS)


def is_possible(using: str) -> bool:
    # A write can be made conditional only if its rows are sent as JSON, as a user's key may not be.
    return vendors.can_send_several(using) and table(Event, using).takes_json


def can_write(delta: Delta) -> bool:
    """Say whether a delta is small enough, and has only writes that the one statement makes."""
    return fits_one_statement(delta) and not delta.sent


def fetch(using: str, options: FetchOptions) -> Fetched | None:
    """Lease the oldest due jobs. Return None if the shortcut does not apply just now."""
    begin = f"SELECT set_config('orchestra.unchanged', 'true', true), {vendors.PLAN_BY_INDEX}"
    return _send(using, [(begin, [])], options)


def commit_and_fetch(
    using: str, delta: Delta, sequences: dict[UUID, int], options: FetchOptions | None
) -> Fetched | None:
    """Write the delta of some families, and then do as `fetch` does, if there are `options`.

    `sequences` has, by id, the sequence number with which each root was read. If any root has
    changed since or is locked, this raises `GuardMissed`, and has neither written nor leased.
    """
    lock = _lock_unchanged(using), [len(sequences), as_array(sequences), as_json(sequences)]
    write = as_one_statement(using, plan.writes_for(delta), only_if=_UNCHANGED)
    has_calls = any(token.role is Role.CALL for token in delta.tokens.values())
    return _send(using, [lock, write], options, expects_calls=has_calls)


def lease(using: str, ids: list[UUID], fetched: Fetched) -> int:
    """Lease jobs that a full fetch has chosen and locked, add them to `fetched`, and count them."""
    choose = "SELECT set_config('orchestra.chosen', %s::text, true)", [as_array(ids)]
    _, leased = StatusTransitions(using).send([choose, _lease_at(using, timezone.now())])
    _read(using, leased, fetched)
    return len(leased)


def _send(
    using: str, first: list[Statement], options: FetchOptions | None, *, expects_calls: bool = False
) -> Fetched | None:
    """Send some statements, followed by the two that lease jobs, and return those jobs."""
    statements = [*first, *(_leasing(using, options) if options else ())]
    max_tokens = loading.USUAL_TOKENS * options.max_jobs if options and expects_calls else 0
    if max_tokens:
        statements.append((_beside_calls(using), [max_tokens]))
    if not owns_transaction(using):  # The planner's settings would outlast the trip.
        statements.append((f"SELECT {vendors.PLAN_AS_USUAL}", []))
    results = StatusTransitions(using).send(statements)
    if results[0][0][0] != "true":
        raise GuardMissed("Another turn came first; nothing was written.")
    if options is None:
        return None
    [(_, is_usual, last_due_at)], leased = results[len(first) : len(first) + 2]
    if not is_usual:
        return None
    fetched = Fetched(took_the_shortcut=True, last_due_at=last_due_at)
    _read(using, leased, fetched)
    if max_tokens and len(beside := results[len(first) + 2]) < max_tokens:
        fetched.clusters = table(Token, using).read(_TOKEN_COLUMNS, beside)
    # Jobs from before `due_since` have not been looked for.
    fetched.may_have_more = len(leased) == min(options.max_jobs, CHUNK) or bool(options.due_since)
    return fetched


def _leasing(using: str, options: FetchOptions) -> list[Statement]:
    """Return the statement that chooses and locks the next jobs, and the one that leases them."""
    now = timezone.now()
    queue = [] if options.queue is None else [options.queue]
    since = options.due_since or "-infinity"
    choose = _choose(using, by_queue=bool(queue))
    limit = min(options.max_jobs, CHUNK)
    return [(choose, [now, since, limit, *queue]), _lease_at(using, now)]


def _lease_at(using: str, now: datetime) -> Statement:
    return _lease(using), [now, now + conf.duration("LEASE"), now]


@cache
def _lock_unchanged(using: str) -> str:
    return f"""SELECT set_config('orchestra.unchanged', (count(*) = %s::int)::text, true),
        {vendors.PLAN_BY_INDEX}
    FROM (
        SELECT FROM {table(Instance, using).name}
        WHERE id = ANY(%s::uuid[]) AND sequence = (%s::jsonb ->> id::text)::bigint
        {vendors.for_update(using, skip=True)}
    ) unchanged"""


@cache
def _choose(using: str, *, by_queue: bool) -> str:
    """Return the SQL that locks the next jobs: first offloaded turns, then the oldest others.

    It selects whether the shortcut applies, and the due time of the last job that is not such a
    turn.
    """
    tokens = table(Token, using).name
    ready = "status = 'ready' AND paused = false"
    in_queue = f"{ready} AND queue = (SELECT queue FROM asked)" if by_queue else ready

    def oldest(condition: str) -> str:
        return f"""SELECT * FROM (
            SELECT id, line, due_at, (memo ->> 'lapses')::int AS lapses FROM {tokens}
            WHERE {condition} AND due_at <= (SELECT now FROM asked)
            ORDER BY line, due_at LIMIT (SELECT jobs FROM asked)
            {vendors.for_update(using, skip=True)}
        ) oldest"""

    return f"""WITH asked AS MATERIALIZED (
        SELECT %s::timestamptz AS now, %s::timestamptz AS since, %s::int AS jobs
        {", %s::text AS queue" if by_queue else ""}
    ), usual AS MATERIALIZED (
        SELECT NOT EXISTS (SELECT FROM {table(Pause, using).name}) AND (
            SELECT line FROM {tokens}
            WHERE {in_queue}
            AND line > '{partitions.OFFLOADED}' AND line < '{partitions.EXTERNAL}'
            ORDER BY line LIMIT 1
        ) IS NULL AS is_usual
    ), chosen AS (
        SELECT * FROM (
            {oldest(f"{ready} AND line = '{partitions.OFFLOADED}'")}
            UNION ALL
            {oldest(f"{in_queue} AND line IS NULL AND due_at >= (SELECT since FROM asked)")}
        ) due
        WHERE {_UNCHANGED} AND (SELECT is_usual FROM usual)
        LIMIT (SELECT jobs FROM asked)
    ), summary AS (
        SELECT array_agg(id) AS ids, coalesce(max(lapses), 0) < {leases.POISON_LAPSES} AS is_safe,
            max(due_at) FILTER (WHERE line IS NULL) AS last_due_at
        FROM chosen
    )
    SELECT set_config(
            'orchestra.chosen', coalesce(CASE WHEN is_safe THEN ids END, '{{}}')::text, true
        ),
        is_safe AND (SELECT is_usual FROM usual), last_due_at
    FROM summary"""


@cache
def _lease(using: str) -> str:
    """Return the SQL that leases the chosen jobs, as `leases.grant` does, and selects their rows.

    A job at the top level comes with its instance, and with whether it is the only live token
    there. The first job always has its instance, since a for-each's items tend to come together.
    All that is read after the job was locked, and so is no older than the job's own row.
    """
    tokens = table(Token, using)
    instances = table(Instance, using)
    timeout = "(memo -> 'timeout' ->> '$timedelta')::bigint * interval '1 microsecond'"
    live, _ = tokens.where({"status__in": LIVE_TOKEN})
    return f"""WITH leased AS (UPDATE {tokens.name} SET status = 'running', fence = fence + 1,
            attempts = attempts + (waits_for = 'worker')::int, claimed_at = %s::timestamptz,
            due_at = LEAST(%s::timestamptz, %s::timestamptz + {timeout})
        WHERE id = ANY({_CHOSEN}) AND (status = 'ready') IS TRUE
        RETURNING {tokens.column_list(*_TOKEN_COLUMNS)})
    SELECT array_position((SELECT {_CHOSEN}), leased.id), leased.*, instance.*
    FROM leased LEFT JOIN LATERAL (
        SELECT {instances.column_list(*rows.INSTANCE_COLUMNS)}, id = leased.cluster AND (
            SELECT id FROM {tokens.name}
            WHERE cluster = leased.cluster AND ({live}) IS TRUE AND id <> leased.id LIMIT 1
        ) IS NULL
        FROM {instances.name} WHERE id = leased.instance_id
        AND (leased.cluster = leased.instance_id OR leased.id = (SELECT ({_CHOSEN})[1])) OFFSET 0
    ) instance ON true"""


@cache
def _beside_calls(using: str) -> str:
    """Return the SQL that selects the live top-level tokens of the leased calls' instances."""
    tokens = table(Token, using)
    live, _ = tokens.where({"status__in": LIVE_TOKEN})
    return f"""SELECT {tokens.column_list(*_TOKEN_COLUMNS)} FROM {tokens.name}
    WHERE cluster = ANY(ARRAY(
        SELECT cluster FROM {tokens.name}
        WHERE id = ANY({_CHOSEN}) AND role = '{Role.CALL}' AND cluster = instance_id
    )) AND ({live}) IS TRUE LIMIT %s::int"""


def _read(using: str, leased: list[tuple[object, ...]], fetched: Fetched) -> None:
    """Add the rows that `_lease` selects to `fetched`, in the order in which they were chosen."""
    leased.sort()
    end = 1 + len(_TOKEN_COLUMNS)
    tokens = table(Token, using).read(_TOKEN_COLUMNS, [row[1:end] for row in leased])
    # For most items of a for-each, the rest of the row is null.
    with_instance = [row for row in leased if row[-1] is not None]
    names = rows.INSTANCE_COLUMNS
    instances = table(Instance, using).read(names, [row[end:-1] for row in with_instance])
    fetched.jobs += [(leases.held_on(token), token) for token in tokens]
    fetched.instances |= {instance["id"]: instance for instance in instances}
    fetched.sole_tokens |= {
        token["id"] for token, row in zip(tokens, leased, strict=True) if row[-1]
    }
