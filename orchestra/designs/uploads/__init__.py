"""Designs whose draft is an analyst's BPMN file, with its decision tables and forms.

The blueprint keeps the files as they are, and the ordinary BPMN reader gives the graph. So nothing
is converted. The blueprint's nodes are an outline of the file, which holds what the author has set.

bundle    sorting the files that were chosen into an `Upload`
reading   reading an `Upload`, with ids that a blueprint can have
outline   a node for each element, and keeping its settings when a newer file comes
assembly  laying those settings over what was read
problems  what a file may not do in a design, and `loops` for the loops that never wait
unknowns  the variables for which a trial has to ask
drawing   the diagram, as the analyst drew it
"""
