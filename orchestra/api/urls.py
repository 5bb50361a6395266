from django.urls import path

from orchestra.api import incidents, instances, schema, tasks, waits

app_name = "orchestra-api"
urlpatterns = [
    path("instances/", instances.Instances.as_view(), name="instances"),
    path("instances/<uuid:id>/", instances.OneInstance.as_view(), name="instance"),
    path("instances/<uuid:id>/cancel/", instances.Cancel.as_view(), name="cancel"),
    path("tokens/<uuid:id>/signal/", waits.Signal.as_view(), name="signal"),
    path("messages/", waits.Send.as_view(), name="send"),
    path("tasks/", tasks.Tasks.as_view(), name="tasks"),
    path("tasks/<uuid:id>/", tasks.OneTask.as_view(), name="task"),
    path("tasks/<uuid:id>/claim/", tasks.Claim.as_view(), name="claim"),
    path("tasks/<uuid:id>/unclaim/", tasks.Unclaim.as_view(), name="unclaim"),
    path("tasks/<uuid:id>/complete/", tasks.Complete.as_view(), name="complete"),
    path("incidents/", incidents.Incidents.as_view(), name="incidents"),
    path("incidents/<uuid:id>/", incidents.OneIncident.as_view(), name="incident"),
    path("incidents/<uuid:id>/retry/", incidents.Retry.as_view(), name="retry"),
    path("incidents/<uuid:id>/skip/", incidents.Skip.as_view(), name="skip"),
    path("incidents/<uuid:id>/cancel-branch/", incidents.Drop.as_view(), name="cancel-branch"),
    path("incidents/<uuid:id>/fail/", incidents.Fail.as_view(), name="fail"),
    path("schema/", schema.Schema.as_view(), name="schema"),
]
