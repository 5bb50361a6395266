"""BPMN 2.0 as a second way to write a document."""

from orchestra.bpmn.loading import load, read_all, survey

__all__ = ["load", "read_all", "survey"]
