"""Workflows that are designed in the admin. Only `source` is loaded by a site that has none.

blueprint   what a draft or a release says, and `shape` for how its nodes are connected
edits       pure functions from a blueprint to a blueprint, and `patterns` to begin from
fields      the facts and variables that can exist at a node
conditions  rows of field, comparison and value, as an expression and in words
people      whom a design may name, and finding them for an instance
forms       the forms that an author builds, which are Camunda Forms, and `questions` for their
            fields, `visibility` for when one is shown, `roster` for whom one for a person offers,
            `form_edits` and `form_checks`
tables      the decision tables that an author fills in, which are DMN
assembly    turning a blueprint into a definition, by way of `building`
problems    what an author must or should put right, and `shared_checks` for what uploads share
wording     a node's settings in words, and `difference` for what a draft changes
migrating   whether a live request has the values that another release needs
drawing     the diagram, as its author sees it
drafts      creating designs, and saving their drafts
files       export and import, and `exports` for BPMN
uploads     a draft that is an analyst's BPMN file
source      the catalogue's second source
"""
