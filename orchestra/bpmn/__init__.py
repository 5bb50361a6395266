"""BPMN 2.0 as a second way to write a document."""

from orchestra.bpmn.loading import load, sketches, survey

__all__ = ["load", "sketches", "survey"]
