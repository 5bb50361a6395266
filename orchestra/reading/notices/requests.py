"""Notices about a request as a whole."""

from functools import cached_property
from typing import Any

from django.utils.text import Truncator

from orchestra.definition.catalogue import catalogue
from orchestra.engine.facts.descriptions import fill_in
from orchestra.reading.narration import people, standing, story
from orchestra.reading.notices.base import Context, News, about, url_of
from orchestra.store import news, participants, recipients

MAX_HEADLINE = 120


class Comment(News):
    template = "comment"

    def audience(self) -> set[str]:
        return recipients.of_request(self.instance) - {str(self.event.actor_id)}

    def context(self) -> Context:
        event = self.event
        return about(self.instance) | {
            "author": people.actor_of(event),
            "text": event.data["text"],
            "files": len(event.data["files"]),
            "url": url_of("orchestra:request", self.instance.pk),
        }


class Ending(News):
    """A request has ended. The user who sent its start form is told how."""

    template = "finished"

    def audience(self) -> set[str]:
        starter = self.instance.started_by
        return (
            {str(starter.pk)}
            if starter and participants.includes(self.instance, starter)
            else set()
        )

    def context(self) -> Context:
        request = self.instance
        context = about(request) | {
            "result": standing.ending(request).state,
            "last_word": story.what_led_to(request, self.event),
            "url": url_of("orchestra:request", request.pk),
        }
        # The result is that of a decision, so the request is named as its decider saw it.
        decision = request.events.filter(kind="task_completed").last()
        if decision and (seen := decision.data.get("seen", {}).get("subject")):
            context["title"] = " ".join(seen.split())
        return context


class Notification(News):
    """The text of a `notify` node. Only a participant is also told which request it is about."""

    template = "notify"

    def audience(self) -> set[str]:
        return set(self.details["to"])

    def context(self) -> Context:
        instance = self.instance
        node = self.event.node
        text = self.details["text"]
        # Today's code has the translations, but after a deploy it may have another text.
        if text == news.text_of(instance.workflow, instance.version_id, node):
            text = instance._node(node).description
        text = fill_in(
            text, self.details["variables"], catalogue.for_instance(instance)
        ).text.strip()
        headline = Truncator(text.partition("\n")[0]).chars(MAX_HEADLINE)
        url = url_of("orchestra:request", instance.root_id)
        return about(instance.root) | {
            "instance": instance,
            "text": text,
            "headline": headline or "…",
            "url": url,
        }

    def context_for(self, user: Any) -> Context:
        context = super().context_for(user)
        if str(user.pk) in self._participants:
            return context
        return {name: context[name] for name in ("text", "headline")}

    @cached_property
    def _participants(self) -> set[str]:
        return recipients.of_request(self.instance.root)
