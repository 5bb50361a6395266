"""Token movement. Given a trigger and the time, it decides in memory and returns a delta.

Nothing here imports Django: user code and stored rows are reached through `Host` alone.
"""
