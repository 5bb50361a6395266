"""The ways in which one person is named, and taking those out of a text."""

import json
import re
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Identity:
    key: Any  # None if the user has been deleted.
    pseudonym: str
    names: set[str] = field(default_factory=set)  # Each way in which they have been named.

    def matches(self, key: Any, name: Any) -> bool:
        """Say whether a stored key and name are this person's. The name counts only with no key."""
        if key is None:
            return name in self.names
        return self.key is not None and str(key) == str(self.key)

    def without_addresses(self, text: str) -> str:
        """Replace the person's e-mail addresses with the pseudonym. That is safe in any text."""
        return self._without(text, {name for name in self.names if "@" in name}, re.IGNORECASE)

    def without_names(self, text: str, *, took_part: bool) -> str:
        """Replace the person's names in a message that the engine wrote.

        Quoted names and e-mail addresses are always replaced. A bare name may be an ordinary word,
        so it is replaced only if the person `took_part` in the family.
        """
        for name in self.names:
            text = text.replace(repr(name), repr(self.pseudonym))
        return self._without(self.without_addresses(text), self.words if took_part else set())

    @property
    def words(self) -> set[str]:
        """The person's names, except a login that is a number and might as well be an amount."""
        return {name for name in self.names if not name.isdigit()}

    @property
    def spellings(self) -> set[str]:
        """The person's names, also with JSON's escapes, which some databases store."""
        return self.names | {json.dumps(name)[1:-1] for name in self.names}

    def _without(self, text: str, names: set[str], flags: int = 0) -> str:
        """Replace each of `names`, as a whole word, with the pseudonym. Longer names go first."""
        for name in sorted(names, key=len, reverse=True):
            text = re.sub(_whole_word(name), self.pseudonym, text, flags=flags)
        return text

    def is_in(self, text: str) -> bool:
        """Say whether a text has any of the person's names as a whole word, in any case."""
        return any(re.search(_whole_word(name), text, re.IGNORECASE) for name in self.spellings)


def _whole_word(name: str) -> str:
    """Return a pattern that matches a name, but not within a longer word or e-mail address."""
    return rf"(?<![\w.@+-]){re.escape(name)}(?![\w@+-]|\.\w)"
