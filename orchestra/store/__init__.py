"""Locking, loading and writing rows. Every write goes through `transitions.StatusTransitions`.

A turn's changes are written together, as `plan` lays them out and `legal_moves` allows. Each change
that is made outside a turn has a name and a guard, in the file for its table:

    instances   insert, insert_with_keys, free_unique_key
    fetching    fetch_jobs
    one_trip    fetch, commit_and_fetch, lease
    leases      extend, extend_by, note_progress, give_back
    limits      lock, save, note_begun, forget_unused
    messages    keep, mark_delivered, note_receiver, note_error, note_workflow, hold, keep_until,
                expire, mark_discarded, erase_copy
    pauses      record, remove, put_back, and setting jobs aside in a fetch
    polls       record, stamp
    workers     the methods of Registration, record_visit, forget_silent
    batches     record, note_result, stop, finish, erase
    resources   record, report, lease, released, postpone
    lanes       lock, next_to_admit, put_first
    delegations add, revoke
    notices     add, copy_for_notifiers, lease, save, erase, note_worker
    strays      close
    retention   purge, finish, erase
    uploads     record, release, drop_records, delete_released
    erasure     the methods of Erasure
    seals       Chain.append, and the cursor of its sweep
    designs     insert, replace_draft, put_aside, add_release, activate, retire, record, erase
    versions    store, describe_deployed
    sweeps      cursor, record_run, and the marks of schedules
"""
