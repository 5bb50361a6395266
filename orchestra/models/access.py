"""Who may act on a task, as conditions on tasks. Lists and verbs use these, and so agree.

A task's `Candidate` rows each have a `kind`. "users", "groups", "permission" and "anyone" say whom
the task is offered to, and "exclude" bars a user. "claimant" is a user who holds the task by a
claim and not by an assignment. A claim lapses when the task is no longer offered to its claimant.
"held_for" is the absent user for whom a stand-in has claimed the task. "approver" is a user who has
a vote of their own in the task's round of an approval, and so stands in for nobody on the task.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from operator import or_
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import Exists, OuterRef, Q, QuerySet, Value

from orchestra.models import eligibility
from orchestra.models.candidate import Candidate
from orchestra.models.delegation import Delegation
from orchestra.models.fields import AsGiven

Users = QuerySet[Any]


class Access:
    """Builds the `Q` conditions on tasks that say what one user may do.

    An absent user is one for whom this user stands in. None of the conditions asks whether a task
    is open, unless its method says so.
    """

    def __init__(self, user: Any, tenants: Iterable[str] | None, using: str | None) -> None:
        """Prepare to build conditions for `user`.

        With `tenants`, only tasks of those tenants match, and only if the user is a member.

        With `using`, that database is first asked whom the user stands in for. Most users stand in
        for nobody, and their conditions are then a fraction of the size.
        """
        self.user = user
        self._using = using
        self._key = str(user.pk)
        self._users = None if tenants is None else {t: eligibility.active_users(t) for t in tenants}

    @cached_property
    def _absent(self) -> list[Any]:
        """The primary keys of the users for whom this user stands in now, in any tenant."""
        delegations = Delegation.objects.using(self._using).in_force(eligibility.active_users())
        return list(delegations.filter(to=self.user.pk).values_list("user", flat=True))

    @property
    def _stands_in_for_nobody(self) -> bool:
        """Whether the user is known to stand in for nobody. Without `using`, that is not known."""
        return self._using is not None and not self._absent

    def may_act(self) -> Q:
        """Match the tasks that the user may claim or complete, in person or as a stand-in."""
        return self._allowed(lambda users: self._own() | self._standing_in(users))

    def may_act_in_parts(self) -> list[Q]:
        """Return three conditions that together match the open tasks that `may_act` matches.

        An index can serve each of them.
        """
        allowed, ways = self._ways_to_act()
        return [allowed & way for way in ways]

    def may_act_on_any_of_many(self) -> Q:
        """Match the same open tasks as `may_act`, without a subquery that runs for each task."""
        allowed, ways = self._ways_to_act()
        return allowed & reduce(or_, ways)

    def _ways_to_act(self) -> tuple[Q, list[Q]]:
        """Return a condition that must always hold, and three of which one must hold.

        The three are: the user or an absent user holds the task; a stand-in holds the task for one
        of those users; the task is unclaimed and is offered to one of those users.
        """
        assert self._using
        me, absent, using = self.user.pk, self._absent, self._using
        names = eligibility.names_each([me, *absent], using)
        # A superuser has every permission, and `names_each` leaves that out.
        if getattr(self.user, "is_superuser", False):
            names[me] |= Q(kind="permission")
        tenants = self._tenants_of_each([me, *absent], using)
        # A claim counts only while the task is still offered to its claimant.
        lapsed = _lapsed_claims(me, names[me])
        holds = Q(~Q(pk__in=lapsed), assignee=me)
        held_for = Q(~Q(task__in=lapsed), kind="held_for", value=self._key)
        offered = names[me]
        for id in absent:
            has_own_vote = Q(kind="approver", value=self._key)
            excluded = _live_rows(Q(kind="exclude", value=str(id)) | has_own_vote)
            # Both say that the task is open to a stand-in for this user, and is in their tenant.
            # `theirs` is a condition on tasks, and `row_is_theirs` on `Candidate` rows.
            theirs = ~Q(pk__in=excluded)
            row_is_theirs = ~Q(task__in=excluded)
            # If the absent user is in all of the user's tenants, `allowed` below is enough.
            if not tenants[me] <= tenants[id]:
                theirs &= Q(instance__tenant__in=tenants[id])
                row_is_theirs &= Q(task__instance__tenant__in=tenants[id])
            as_superuser = Q(kind="permission") & eligibility.is_superuser(id)
            lapsed = _lapsed_claims(id, names[id] | as_superuser)
            holds |= Q(~Q(pk__in=lapsed), assignee=id) & theirs
            held_for |= Q(~Q(task__in=lapsed), kind="held_for", value=str(id)) & row_is_theirs
            offered |= names[id] & row_is_theirs
        allowed = ~self._excluded()
        # On a site with `TENANT_USERS`, a user acts only within their own tenants.
        if self._users is not None:
            allowed &= Q(instance__tenant__in=tenants[me])
        return allowed, [
            holds & Q(~Q(pk__in=_live_rows(kind="held_for")), status="claimed"),
            Q(status="claimed", pk__in=_live_rows(held_for)),
            Q(status="open", pk__in=_live_rows(offered)),
        ]

    def _tenants_of_each(self, ids: Sequence[Any], using: str) -> dict[Any, set[str]]:
        """Map each of these users' keys to the tenants of which that user is an active member."""
        found: dict[Any, set[str]] = {id: set() for id in ids}
        for tenant, users in (self._users or {}).items():
            for id in users.using(using).filter(pk__in=ids).values_list("pk", flat=True):
                found[id].add(tenant)
        return found

    def may_act_alone(self) -> Q:
        """Match the tasks on which the user may act in person, and not only as a stand-in."""
        return self._allowed(lambda users: self._own())

    def may_act_for(self, delegation: Delegation) -> Q:
        """Match the tasks on which the user may act as the stand-in of one delegation."""
        return self._allowed(lambda users: self._standing_in(users, pk=delegation.pk))

    def is_offered(self) -> Q:
        """Match the tasks that are offered to the user or an absent user, whoever holds them."""
        return self._allowed(lambda users: self._named() | self._named_through_a_delegation(users))

    def knows(self) -> Q:
        """Match the tasks that the user has, had or is offered, whoever holds them now."""

        def rule(users: Users) -> Q:
            offered = self._named() | self._named_through_a_delegation(users)
            return self._had() | (~self._excluded() & (offered | self._held_by_absent(users)))

        return self._within_tenants(rule)

    def takes_part(self, is_open: Q) -> Q:
        """Match the tasks that make the user a participant of their request.

        Those are the tasks that the user has or had, and the open tasks that name the user. A task
        that is offered to anyone names nobody.
        """

        def rule(users: Users) -> Q:
            named = self._named(~Q(kind="anyone"))
            named |= self._named_through_a_delegation(users, by_name=True)
            named |= self._held_by_absent(users)
            return self._had() | (is_open & ~self._excluded() & named)

        return self._within_tenants(rule)

    def _allowed(self, rule: Callable[[Users], Q]) -> Q:
        """Apply a rule within the user's tenants, to the tasks that do not exclude the user."""
        return ~self._excluded() & self._within_tenants(rule)

    def _within_tenants(self, rule: Callable[[Users], Q]) -> Q:
        """Apply a rule to each tenant's tasks. The rule is given that tenant's active users."""
        if self._users is None:
            return rule(eligibility.active_users())
        # This matches nothing, whereas an empty `Q()` would match every task.
        match = Q(pk__in=[])
        for tenant, users in self._users.items():
            is_member = Exists(users.filter(pk=self.user.pk))
            match |= Q(is_member, instance__tenant=tenant) & rule(users)
        return match

    def _excluded(self) -> Q:
        return Q(_has_row(kind="exclude", value=self._key))

    def _had(self) -> Q:
        """Match the tasks that the user holds, has held or has completed."""
        held = _has_row(kind__in=Candidate.HOLDER_KINDS, value=self._key)
        return Q(assignee=self.user.pk) | Q(completed_by=self.user.pk) | Q(held)

    def _named(self, *kinds: Q) -> Q:
        """Match the tasks whose candidates include the user, by name, group or permission."""
        return Q(_has_row(eligibility.names_user(self.user), *kinds))

    def _own(self) -> Q:
        """Match the tasks that the user holds, or could claim, in person."""
        # A task that the user claimed as a stand-in is matched by `_standing_in` instead.
        holds = Q(~_has_row(kind="held_for"), assignee=self.user.pk)
        holds |= Q(_has_row(kind="held_for", value=self._key))
        # Only an assignment gives a task to someone who is not, or no longer, a candidate.
        is_assigned = holds & Q(~_has_row(kind="claimant", value=self._key))
        return is_assigned | ((holds | Q(assignee=None)) & self._named())

    def _standing_in(self, users: Users, **which: Any) -> Q:
        """Match the tasks that an absent user holds or could claim. `which` filters delegations."""
        offered = Q(assignee=None) & self._named_through_a_delegation(users, **which)
        return offered | self._held_by_absent(users, **which)

    def _held_by_absent(self, users: Users, **which: Any) -> Q:
        """Match the tasks that an absent user holds, by an assignment or an unlapsed claim."""
        if self._stands_in_for_nobody:
            return Q(pk__in=[])
        key = AsGiven(OuterRef("user_key"))
        holds = Q(~_outer_task_has_row(kind="held_for"), user=OuterRef("assignee"))
        holds |= Q(_outer_task_has_row(kind="held_for", value=key))
        # The hold stands if it is an assignment, or a claim by someone who is still a candidate.
        stands = Q(~_outer_task_has_row(kind="claimant", value=key)) | _names_the_absent_user()
        as_superuser = eligibility.is_superuser(OuterRef("user"))
        stands |= Q(_outer_task_has_row(kind="permission")) & as_superuser
        return Q(Exists(self._delegations(users).filter(holds, stands, **which)))

    def _named_through_a_delegation(self, users: Users, by_name: bool = False, **which: Any) -> Q:
        """Match the tasks whose candidates include an absent user.

        With `by_name`, an offer to anyone does not count.
        """
        if self._stands_in_for_nobody:
            return Q(pk__in=[])
        named = _names_the_absent_user(by_name=by_name)
        return Q(Exists(self._delegations(users).filter(named, **which)))

    def _delegations(self, users: Users) -> QuerySet[Delegation]:
        """Return a subquery of the user's delegations from users whom the task does not exclude.

        None counts on a task in whose round the user is an approver.
        """
        absent_is_excluded = Q(kind="exclude", value=AsGiven(OuterRef("user_key")))
        excluded = _outer_task_has_row(absent_is_excluded | Q(kind="approver", value=self._key))
        return Delegation.objects.in_force(users).filter(~excluded, to=self.user.pk)


def _has_row(*conditions: Q, **lookups: Any) -> Exists:
    """Match the tasks that have a `Candidate` row with these conditions."""
    return Exists(Candidate.objects.filter(*conditions, task=OuterRef("pk"), **lookups))


def _outer_task_has_row(*conditions: Q, **lookups: Any) -> Exists:
    """Do what `_has_row` does, from within a subquery on delegations."""
    task = OuterRef(OuterRef("pk"))
    return Exists(Candidate.objects.filter(*conditions, task=task, **lookups))


def _names_the_absent_user(*, by_name: bool = False) -> Q:
    """Match the delegations whose absent user is a candidate of the outer query's task.

    Being a superuser does not count. With `by_name`, neither does an offer to anyone.

    The query goes through the user's groups and looks for a candidate row for each. If it went
    through the rows, PostgreSQL would expect to read the groups again for each row, and would
    compile the query at great length.
    """
    directly = Q(kind="users", value=AsGiven(OuterRef("user_key")))
    match = Q(_outer_task_has_row(directly if by_name else directly | Q(kind="anyone")))
    absent = get_user_model()._base_manager.filter(pk=OuterRef("user"))
    # The task is three queries out: past the membership, and past the delegation.
    task = OuterRef(OuterRef(OuterRef("pk")))
    for kind, named in eligibility.memberships(absent):
        rows = Candidate.objects.filter(task=task, kind=kind, value=OuterRef("orchestra_name"))
        match |= Q(Exists(named.filter(Exists(rows))))
    return match


def _lapsed_claims(id: Any, names_them: Q) -> QuerySet[Any, Any]:
    """Return a subquery of the open tasks that user `id` claimed and is no longer offered.

    `names_them` matches the `Candidate` rows that include that user.
    """
    still_offered = Exists(Candidate.objects.filter(names_them, task=OuterRef("task")))
    return _live_rows(Q(~still_offered), kind="claimant", value=str(id))


def _live_rows(*conditions: Q, **lookups: Any) -> QuerySet[Any, Any]:
    """Return a subquery of the ids of the open tasks that have such a `Candidate` row."""
    # A bare True would be written with no comparison, for which SQLite uses no index.
    return Candidate.objects.filter(*conditions, live=Value(True), **lookups).values("task")
