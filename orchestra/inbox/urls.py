from django.urls import path

from orchestra.inbox import (
    approvers,
    handing_over,
    links,
    lists,
    panel_posts,
    requests,
    several,
    stand_ins,
    starting,
    tasks,
)

app_name = "orchestra"
urlpatterns = [
    path("", lists.MyTasks.as_view(), name="tasks"),
    path("next/", lists.NextTask.as_view(), name="next"),
    path("decide/", several.DecideSeveral.as_view(), name="decide"),
    path("decided/", lists.MyDecisions.as_view(), name="decided"),
    path("tasks/<uuid:pk>/", tasks.TaskView.as_view(), name="task"),
    path("tasks/<uuid:pk>/hand-over/", handing_over.HandOver.as_view(), name="hand-over"),
    path("tasks/<uuid:pk>/add-approver/", approvers.AddApprover.as_view(), name="add-approver"),
    path("tasks/<uuid:pk>/panel/", panel_posts.PanelTask.as_view(), name="panel"),
    path("requests/", lists.MyRequests.as_view(), name="requests"),
    path("requests/<uuid:pk>/", requests.MyRequest.as_view(), name="request"),
    path(
        "requests/<uuid:pk>/files/<int:event>/<int:number>/",
        requests.Download.as_view(),
        name="file",
    ),
    path("new/", starting.NewRequest.as_view(), name="new"),
    path("new/<path:workflow>/", starting.StartRequest.as_view(), name="start"),
    path("stand-in/", stand_ins.StandIn.as_view(), name="stand-in"),
    path("links/<path:key>/", links.answer, name="link"),
]
