"""Forms that were drawn for another engine, as Django forms.

A reader (`camunda`, `flowable` or `inline`) turns a file into `components`. Each time the form is
made, `settling` works out which of them are shown and what they hold, and `form` gives each of
those a Django field.
"""

from orchestra.formats.forms.files import FormFile, read_inline, read_json
from orchestra.formats.forms.folders import FormFolder
from orchestra.formats.forms.form import AnalystsForm

__all__ = ["AnalystsForm", "FormFile", "FormFolder", "read_inline", "read_json"]
