"""What follows a turn once it has committed. `queue.FOLLOW_UPS` lists it in order."""
