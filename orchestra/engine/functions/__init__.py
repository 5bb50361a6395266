"""The driver of `@flow.function`. It runs the Python, and tells the kernel what that decided.

driver      the ways in, and the functions that a process keeps suspended
run         one execution of a function, which reads its record and notes what is new
comparison  how a replay's calls differ from the record
errors      what a failed call raises in the function, and the fault of an error that gets out
context     the function's `ctx`
scheduling  calls, coroutines and groups of them, with their cancellation
blame       which calls an error has led to, for a retry to set aside
arguments   a call's arguments as text, with their digest and preview
lines       where in its source a function is
guard       what keeps a function from the database
"""
