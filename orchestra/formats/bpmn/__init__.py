"""BPMN 2.0 as a second way to write a document."""

from orchestra.formats.bpmn.loading import Findings, load, read_all, survey

__all__ = ["Findings", "load", "read_all", "survey"]
