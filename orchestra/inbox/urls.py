from django.urls import path

from orchestra.inbox import links, lists, tasks

app_name = "orchestra"
urlpatterns = [
    path("", lists.MyTasks.as_view(), name="tasks"),
    path("tasks/<uuid:pk>/", tasks.TaskView.as_view(), name="task"),
    path("requests/", lists.MyRequests.as_view(), name="requests"),
    path("requests/<uuid:pk>/", lists.MyRequest.as_view(), name="request"),
    path("links/<path:key>/", links.answer, name="link"),
]
