"""The notice that a stand-in has been named."""

from functools import cached_property

from orchestra.models.delegation import Delegation
from orchestra.reading.notices.base import Context, News, url_of
from orchestra.store.database import alias
from orchestra.words import in_words, name_of


class StandIn(News):
    """Both users are told, unless they named it themselves. It lapses if the arrangement ends."""

    template = "stand_in"

    @cached_property
    def _delegation(self) -> Delegation | None:
        delegations = Delegation.objects.using(alias()).not_over()
        return delegations.filter(pk=self.details["delegation"]).first()

    def audience(self) -> set[str]:
        if (delegation := self._delegation) is None:
            return set()
        return {str(delegation.user_id), str(delegation.to_id)} - {str(delegation.created_by_id)}

    def context(self) -> Context:
        delegation = self._delegation
        assert delegation
        return {
            "absent": name_of(delegation.user),
            "stand_in": name_of(delegation.to),
            "start": in_words(delegation.start),
            "end": in_words(delegation.end),
            "url": url_of("orchestra:stand-in"),
        }
