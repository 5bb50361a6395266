"""Choosing how a blueprint becomes a definition."""

from orchestra.definition.toolbox import Toolbox
from orchestra.designs.assembly import Assembly
from orchestra.designs.blueprint import Blueprint
from orchestra.designs.uploads.assembly import UploadAssembly


def assemble(name: str, blueprint: Blueprint, toolbox: Toolbox) -> Assembly:
    """Build a blueprint's draft: from its nodes, or from the file that it holds."""
    return (UploadAssembly if blueprint.upload else Assembly)(name, blueprint, toolbox)
