"""A blueprint together with the design that it belongs to, and what is worked out from the two."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from django.utils.translation import gettext as _

from orchestra.definition.toolbox import Toolbox, toolbox_named
from orchestra.designs import blueprint as parts
from orchestra.designs import tables
from orchestra.designs.blueprint import Blueprint, People
from orchestra.designs.fields import Fields
from orchestra.designs.people import Directory
from orchestra.designs.shape import Shape
from orchestra.exceptions import NotFound
from orchestra.models import Design, Release


@dataclass(frozen=True)
class Setting:
    name: str
    tenant: str
    toolbox: Toolbox
    blueprint: Blueprint

    @classmethod
    def of(cls, design: Design, text: str | None = None) -> Self:
        """Read a design's draft, or else `text`. Raise `NotFound` if its toolbox has gone."""
        toolbox = find_toolbox(design.toolbox)
        return cls(design.name, design.tenant, toolbox, parts.read(text or design.draft))

    @classmethod
    def of_release(cls, release: Release) -> Self:
        return cls.of(release.design, release.blueprint)

    def having(self, blueprint: Blueprint) -> Self:
        return self if blueprint is self.blueprint else replace(self, blueprint=blueprint)

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.blueprint)

    @cached_property
    def fields(self) -> Fields:
        return Fields(self.shape, self.toolbox, self.tenant)

    @cached_property
    def directory(self) -> Directory:
        return Directory(self.toolbox, self.tenant)

    @cached_property
    def all_people(self) -> list[People]:
        found = [who for node in self.blueprint.nodes for who in node.people_settings().values()]
        for grid in map(tables.grid_of, self.blueprint.nodes):
            users, groups = tuple(grid.named("person")), tuple(grid.named("group"))
            found += [People.model_construct(users=users, groups=groups)] if users or groups else []
        return found

    @cached_property
    def named_users(self) -> dict[str, Any]:
        """By key, those of the users whom the blueprint names that it may name."""
        return self.directory.users_by_key({key for who in self.all_people for key in who.users})

    @property
    def can_watch(self) -> bool:
        """Whether a request has facts that can be edited from outside the workflow."""
        facts = self.toolbox._facts
        return any(map(facts.path_of, facts.declared))


def find_toolbox(name: str) -> Toolbox:
    if (toolbox := toolbox_named(name)) is None:
        raise NotFound(_("The site has no toolbox “%s”.") % name[:200])
    return toolbox
