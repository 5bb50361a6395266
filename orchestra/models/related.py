"""The types of reverse relations, which a type checker cannot infer without Django's plugin.

Each is typed as the queryset whose methods its manager has. Only type checkers import this module.
"""

from orchestra.models.base import EngineQuerySet
from orchestra.models.batch import BatchItem
from orchestra.models.candidate import Candidate
from orchestra.models.design import DesignEvent, Release
from orchestra.models.event import Event
from orchestra.models.incident import IncidentQuerySet
from orchestra.models.instance import InstanceQuerySet
from orchestra.models.resource import ResourceQuerySet
from orchestra.models.task import TaskQuerySet
from orchestra.models.token import TokenQuerySet

BatchItems = EngineQuerySet[BatchItem]
Candidates = EngineQuerySet[Candidate]
DesignEvents = EngineQuerySet[DesignEvent]
Events = EngineQuerySet[Event]
Incidents = IncidentQuerySet
Instances = InstanceQuerySet
Releases = EngineQuerySet[Release]
Resources = ResourceQuerySet
Tasks = TaskQuerySet
Tokens = TokenQuerySet
