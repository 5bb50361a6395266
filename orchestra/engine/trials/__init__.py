"""Trying a design's draft on the real engine, in a transaction that is rolled back.

script    the answers of a trial, which a page carries and a saved trial stores
player    playing a script, turn by turn
prompts   what a trial waits for, and `results` for the forms that stand in for the site's code
host      the kernel's host, which runs no step and reaches no other instance
sandbox   what keeps a trial from leaving a trace
saved     saving trials, and running them before a design is published
"""
