from django.db import models


class Entry(models.Model):
    """One run of a step, written by the step. An inline one commits only with its transition."""

    instance = models.UUIDField()
    node = models.CharField(max_length=200)
    key = models.CharField(max_length=100)
    background = models.BooleanField()
    fence = models.IntegerField()
    crowd = models.IntegerField()  # How many instances were past the queue of a lane.
    # Of a job: where it waited, and when its lease began.
    queue = models.CharField(max_length=200)
    workflow = models.CharField(max_length=200)
    leased_at = models.DateTimeField(null=True)
    undoes = models.BooleanField()

    def __str__(self):
        return f"{self.node} of {self.instance}"


class Outage(models.Model):
    """A span of time throughout which a queue or a workflow was paused."""

    kind = models.CharField(max_length=20)
    name = models.CharField(max_length=200)
    start = models.DateTimeField()
    end = models.DateTimeField()

    def __str__(self):
        return f"{self.kind} {self.name}"


class Booking(models.Model):
    """Something that a trip booked, or with `undone`, one run of its compensation."""

    instance = models.UUIDField()
    what = models.CharField(max_length=20)
    key = models.CharField(max_length=100)
    undone = models.BooleanField()

    def __str__(self):
        return f"{self.what} of {self.instance}"


class Reading(models.Model):
    """What a step of a subscription read. A handler is not told what it should have read."""

    number = models.IntegerField()
    key = models.CharField(max_length=100)
    given = models.CharField(max_length=100)
    read = models.CharField(max_length=100)

    def __str__(self):
        return f"{self.read} for {self.given}"


class Stride(models.Model):
    """One run of a step that an errand's function has called."""

    instance = models.UUIDField()
    name = models.CharField(max_length=20)
    key = models.CharField(max_length=100)

    def __str__(self):
        return f"{self.name} of {self.instance}"
