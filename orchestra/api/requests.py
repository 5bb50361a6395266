"""Routes for requests, which need no permission: a user sees those in which they take part.

A request is a family of instances as the inbox shows it. Its story is its history and comments,
told for participants, and its standing says where it is now.
"""

from typing import Any

from django.http import Http404
from django.http.response import HttpResponseBase
from django.urls import reverse
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from orchestra import engine
from orchestra.api.base import PagedRoute, Route, paged, results
from orchestra.api.conventions import JSONParser, Moment
from orchestra.api.fields import FieldOut, Strict, Values, describe_fields, text
from orchestra.engine.verbs import requests
from orchestra.engine.verbs.comments import MAX_TEXT
from orchestra.exceptions import Conflict
from orchestra.models import Instance
from orchestra.reading.inbox import archives, request_details, startable
from orchestra.reading.narration import outlook, story, subjects
from orchestra.reading.narration.answers import Attachment
from orchestra.reading.narration.standing import Standing, standings


class AttachmentOut(serializers.Serializer):
    name = serializers.CharField()
    url = serializers.SerializerMethodField()

    def get_url(self, file: Attachment) -> str:
        place = [self.context["view"].shown.pk, file.event, file.number]
        return reverse("orchestra-api:file", args=place)


class AnswerOut(serializers.Serializer):
    label = serializers.CharField()
    value = serializers.CharField()
    old = serializers.CharField(allow_null=True)
    files = AttachmentOut(many=True)


class EntryOut(serializers.Serializer):
    at = Moment()
    kind = serializers.CharField()
    text = serializers.CharField()
    comment = serializers.CharField()
    answers = AnswerOut(many=True)
    seen = AnswerOut(many=True, help_text="The facts as they were at a decision.")
    files = AttachmentOut(many=True)


class SeatOut(serializers.Serializer):
    who = serializers.CharField()
    state = serializers.CharField()
    item = serializers.CharField()
    due_at = Moment(allow_null=True)


class StageOut(serializers.Serializer):
    label = serializers.CharField()
    needs = serializers.CharField()
    seats = SeatOut(many=True)
    next = serializers.ListField(child=serializers.CharField())


class RequestOut(serializers.Serializer):
    id = serializers.UUIDField()
    workflow = serializers.CharField()
    status = serializers.CharField()
    about = serializers.CharField()
    standing = serializers.CharField(help_text="Where it stands, in a sentence.")
    own_tasks = serializers.ListField(child=serializers.UUIDField())
    created_at = Moment()
    ended_at = Moment(allow_null=True)


class RequestInFull(RequestOut):
    may_withdraw = serializers.BooleanField()
    details = AnswerOut(many=True)
    stages = StageOut(many=True)
    story = EntryOut(many=True)
    earlier = serializers.IntegerField(allow_null=True, help_text="`before`, for older entries.")


class RequestFilter(serializers.Serializer):
    q = text()
    show = serializers.ChoiceField(["all", "open", "finished"], required=False)
    page = serializers.IntegerField(min_value=1, max_value=999, required=False)


class StoryFilter(serializers.Serializer):
    before = serializers.IntegerField(min_value=1, max_value=10**17, required=False)


class CommentIn(Strict):
    text = text(MAX_TEXT)
    files = serializers.ListField(child=serializers.FileField(), required=False)


class StartFormOut(serializers.Serializer):
    workflow = serializers.CharField()
    label = serializers.CharField()
    form = FieldOut(many=True)


class StartFormIn(Strict):
    data = Values(required=False)


def _in_brief(standing: Standing) -> dict[str, Any]:
    """Return the fields of `RequestOut` for a request."""
    instance = standing.instance
    return {
        **{name: getattr(instance, name) for name in ("id", "workflow", "status")},
        "about": subjects.title_of(instance),
        "standing": standing.sentence,
        "own_tasks": [task.pk for task in standing.own_tasks],
        "created_at": instance.created_at,
        "ended_at": instance.ended_at,
    }


class Requests(PagedRoute):
    """List the requests that you have made, newest first."""

    serializer_class = paged(RequestOut)
    query = RequestFilter

    def get(self, request: Request) -> Response:
        archive = archives.Requests(request, self.query_arguments())
        page = archive.page()
        return self.answer_page(archive, page, [_in_brief(row.standing) for row in page.rows])


class RequestRoute(Route):
    model = Instance
    serializer_class = RequestInFull
    shown: Instance

    def show(self, id: Any, before: int | None = None) -> Response:
        """Respond with a request in full. `before` chooses an earlier page of its story."""
        user = self.request.user
        # `AttachmentOut.get_url` reads `shown`, to put the request's id in each file's URL.
        self.shown = instance = request_details.find(self.request, id)
        [standing] = standings([instance], user, instance.tenant)
        told = story.story_of(instance, user, before)
        in_full = {
            "may_withdraw": requests.may_withdraw(instance, user),
            "details": request_details.details_of(instance, user),
            "stages": outlook.stages(instance),
            "story": told.entries,
            "earlier": told.earlier,
        }
        return self.answer(_in_brief(standing) | in_full)


class OneRequest(RequestRoute):
    """Read a request in which you take part, with its story."""

    query = StoryFilter

    def get(self, request: Request, id: Any) -> Response:
        return self.show(id, self.query_arguments().get("before"))


class Comment(RequestRoute):
    """Add to a request's story. To attach `files`, post it as multipart."""

    takes = CommentIn
    creates = True
    parser_classes = [JSONParser, MultiPartParser]

    def post(self, request: Request, id: Any) -> Response:
        instance = request_details.find(request, id)
        key = request.headers.get("Idempotency-Key")
        engine.comment(instance, **{"text": "", **self.body_arguments()}, idempotency_key=key)
        return self.show(id)


class Withdraw(RequestRoute):
    """Withdraw a request that you have made."""

    def post(self, request: Request, id: Any) -> Response:
        instance = request_details.find(request, id)
        requests.withdraw(instance, request.user, self.body_arguments().get("reason", ""))
        return self.show(id)


class File(RequestRoute):
    """Download a file of a request."""

    gives_a_file = True

    def get(self, request: Request, id: Any, event: int, number: int) -> HttpResponseBase:
        return request_details.download(
            request_details.find(request, id), request.user, event, number
        )


class StartForms(Route):
    """List the requests that you can make, with the fields of each one's form."""

    serializer_class = results(StartFormOut)

    def get(self, request: Request) -> Response:
        self.query_arguments()  # It refuses any filter.
        tenant = startable.tenant_for(request)
        offers = [
            {
                "workflow": name,
                "label": str(definition.label),
                "form": describe_fields(requests.start_form(definition, request.user, tenant)),
            }
            for name, definition in startable.offered(request).items()
        ]
        return self.answer({"results": offers})


class SendStartForm(RequestRoute):
    """Make a request. To send files, post the form's fields as multipart."""

    takes = StartFormIn
    creates = True
    parser_classes = [JSONParser, MultiPartParser]

    def post(self, request: Request, workflow: str) -> Response:
        if (definition := startable.offered(request).get(workflow)) is None:
            raise Http404
        # Files can come only in a multipart body, whose fields are then the form's own.
        is_multipart = request.content_type.startswith("multipart/")
        data = request.POST if is_multipart else self.body_arguments().get("data", {})
        once = request.headers.get("Idempotency-Key", "")
        tenant = startable.tenant_for(request)
        sent = requests.send_form(definition, request.user, tenant, data, request.FILES, once)
        # The key has started a request before. Only the same data counts as a repeat.
        if not sent.is_the_same:
            raise Conflict("That Idempotency-Key has been used with other data.")
        return self.show(sent.instance.pk)
