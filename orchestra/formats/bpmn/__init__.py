"""Reading a BPMN 2.0 file into a draft workflow, and writing a workflow as such a file."""

from orchestra.formats.bpmn.loading import Findings, load, read_all, survey

__all__ = ["Findings", "load", "read_all", "survey"]
