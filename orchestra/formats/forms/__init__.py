"""Forms that were drawn for another engine, as Django forms.

A reader (`camunda`, `flowable` or `inline`) turns a file into `components`. Each time the form is
made, `settling` works out which of them are shown and what they hold, and `form` gives each of
those a Django field.

The engine and the inbox import this package at start-up to recognise such a form, so it must not
import the readers. `files` and `folders` are the way in to those.
"""

from orchestra.formats.forms.form import AnalystsForm

__all__ = ["AnalystsForm"]
