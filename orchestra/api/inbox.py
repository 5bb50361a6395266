"""The caller's own inbox: their list, their past decisions and their stand-in.

A stand-in is a colleague who may act on an absent user's tasks. A delegation records that.
"""

from typing import Any

from rest_framework import serializers
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from orchestra import engine
from orchestra.api.base import PagedRoute, Route, paged, results
from orchestra.api.conventions import Day, Moment
from orchestra.api.fields import Reason, Strict, Values, text
from orchestra.api.tasks import TaskOut
from orchestra.core.values.mistakes import show
from orchestra.engine.facts.revisions import MAX_LENGTH
from orchestra.engine.verbs.delegations import end_delegation
from orchestra.exceptions import InvalidInput
from orchestra.models import Task
from orchestra.reading.commits import NonAtomicMixin
from orchestra.reading.inbox import archives, colleagues, deciding, worklist
from orchestra.reading.inbox.delegations import current_delegations, delegations_about


class SearchFilter(serializers.Serializer):
    q = text()
    page = serializers.IntegerField(min_value=1, max_value=999, required=False)


class InboxFilter(SearchFilter):
    workflow = text()
    show = serializers.ChoiceField(worklist.SHOWS, required=False)
    sort = serializers.ChoiceField(worklist.SORTS, required=False)


class DecidedFilter(SearchFilter):
    outcome = text(help_text=f'With "{archives.NO_OUTCOME}", the tasks that had none.')
    since = Day(required=False, help_text="The first day.")
    until = Day(required=False, help_text="The last day.")


class CountsOut(serializers.Serializer):
    all = serializers.IntegerField()
    overdue = serializers.IntegerField()
    mine = serializers.IntegerField()
    by_workflow = serializers.DictField(child=serializers.IntegerField())
    are_partial = serializers.BooleanField(help_text="There are more tasks than were counted.")


class DecidedTaskOut(TaskOut):
    decided_by = serializers.SerializerMethodField(help_text="The stand-in who did it for you.")

    class Meta(TaskOut.Meta):
        ref_name = "OrchestraDecidedTask"
        fields = [*TaskOut.Meta.fields, "decided_by"]

    def get_decided_by(self, task: Task) -> str | None:
        return self.context["view"].stand_ins.get(task) or None


class DecideIn(Strict):
    tasks = serializers.ListField(child=serializers.UUIDField(), max_length=deciding.MAX_AT_ONCE)
    outcome = text(allow_null=True)
    revisions = serializers.DictField(
        child=text(MAX_LENGTH), required=False, help_text="Each task's, as it was shown, by its id."
    )
    data = Values(required=False, help_text="For the form of each task, such as a reason.")


class DecisionOut(serializers.Serializer):
    id = serializers.UUIDField()
    is_done = serializers.BooleanField()
    why_not = serializers.CharField()


class WhoseStandIn(Reason):
    user = text(255, help_text="A login name. By default, the caller.")


class StandInIn(WhoseStandIn):
    to = text(255, required=True, allow_blank=False)
    start = Moment(required=False, allow_null=True)
    end = Moment(required=False, allow_null=True)


class EndStandInIn(WhoseStandIn):
    id = serializers.UUIDField(required=False, help_text="One arrangement. By default, all end.")


class StandInOut(serializers.Serializer):
    id = serializers.UUIDField()
    user = serializers.CharField(source="user.get_username")
    to = serializers.CharField(source="to.get_username")
    start = Moment()
    end = Moment(allow_null=True)


class Inbox(PagedRoute):
    """Search, filter, sort and count the tasks that you can act on."""

    serializer_class = paged(TaskOut, counts=CountsOut())
    query = InboxFilter

    def get(self, request: Request) -> Response:
        tasks = worklist.Worklist(request, self.query_arguments())
        page = tasks.page()
        return self.answer_page(tasks, page, [row.task for row in page.rows], counts=tasks.counts)


class Decided(PagedRoute):
    """List the tasks that you or your stand-ins have completed, the latest first."""

    serializer_class = paged(DecidedTaskOut)
    query = DecidedFilter
    stand_ins: dict[Task, str]  # For `DecidedTaskOut`.

    def get(self, request: Request) -> Response:
        archive = archives.Decisions(request, self.query_arguments())
        if errors := archive.days.errors:
            raise serializers.ValidationError({name: list(errors[name]) for name in errors})
        page = archive.page()
        self.stand_ins = {row.task: row.decided_by for row in page.rows}
        return self.answer_page(archive, page, [row.task for row in page.rows])


class Decide(NonAtomicMixin, Route):
    """Complete several tasks with the same answer. Each succeeds or not on its own."""

    serializer_class = results(DecisionOut)
    takes = DecideIn

    def post(self, request: Request) -> Response:
        given = self.body_arguments()
        ids = {str(id): id for id in given["tasks"]}
        if strays := given.get("revisions", {}).keys() - ids.keys():
            raise InvalidInput(f"revisions has {show(min(strays))}, which is not among the tasks.")
        shown = {ids[id]: revision for id, revision in given.get("revisions", {}).items()}
        outcome = given.get("outcome") or None
        decided = deciding.decide_each(request, given["tasks"], outcome, shown, given.get("data"))
        return self.answer({"results": decided})


class StandInRoute(Route):
    serializer_class = results(StandInOut)

    def show(self) -> Response:
        """Respond with the caller's current and future delegations."""
        return self.answer({"results": current_delegations(self.request.user)})

    def absent_user(self, given: dict[str, Any]) -> Any:
        """Return the user who is stood in for: the one that `given` names, or else the caller.

        This removes `user` from `given`.
        """
        name = given.pop("user", "")
        return colleagues.find(self.request, name) if name else self.request.user


class StandIn(StandInRoute):
    """List the stand-ins that concern you, or name one."""

    takes = StandInIn

    def get(self, request: Request) -> Response:
        self.query_arguments()  # It refuses any filter.
        return self.show()

    def post(self, request: Request) -> Response:
        given = self.body_arguments()
        engine.delegate(self.absent_user(given), colleagues.find(request, given.pop("to")), **given)
        return self.show()


class EndStandIn(StandInRoute):
    """End all of a user's arrangements with stand-ins, or one of them."""

    takes = EndStandInIn

    def post(self, request: Request) -> Response:
        given = self.body_arguments()
        if id := given.pop("id", None):
            listed = delegations_about(request.user)
            if given.get("user"):
                listed = listed.filter(user=self.absent_user(given).pk)
            end_delegation(
                get_object_or_404(listed, pk=id), by=request.user, reason=given.get("reason", "")
            )
        else:
            engine.undelegate(self.absent_user(given), **given)
        return self.show()
