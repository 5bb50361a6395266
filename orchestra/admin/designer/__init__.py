"""The pages on which a workflow is designed. All but `designs` are loaded at their first use.

designs     the list, and the address of each page
editing     one request's design: who may do what to it, and saving its draft
editor      the diagram with its side panel, and `adding` for the panel of a flow's +
panels      the form of a node's panel, which is made of `sections`, `picking` and `rows`
form_builder  a node's form with its preview, and `question_panel` for the cards
creating    new designs, copies, import and export
trying      trying a draft, with `trial_forms`, and the saved trials
publishing  publishing, and the releases
"""
