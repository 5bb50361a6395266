from django.urls import path

from orchestra.extras import required_imports

with required_imports(extra="api"):
    from orchestra.api import (
        external,
        history,
        inbox,
        incidents,
        instances,
        leavers,
        requests,
        schema,
        tasks,
        waits,
    )


# The clients of these routes add no slash at the end.
_TASK = "external-task/<uuid:id>_<int:fence>"

app_name = "orchestra-api"
urlpatterns = [
    path("instances/", instances.Instances.as_view(), name="instances"),
    path("instances/<uuid:id>/", instances.OneInstance.as_view(), name="instance"),
    path("instances/<uuid:id>/cancel/", instances.Cancel.as_view(), name="cancel"),
    path("instances/<uuid:id>/history/", history.History.as_view(), name="history"),
    path("instances/<uuid:id>/proof/", history.Proof.as_view(), name="proof"),
    path("tokens/<uuid:id>/signal/", waits.Signal.as_view(), name="signal"),
    path("tokens/<uuid:id>/fire/", waits.Fire.as_view(), name="fire"),
    path("tokens/<uuid:id>/reschedule/", waits.RescheduleTimer.as_view(), name="reschedule-timer"),
    path("messages/", waits.Send.as_view(), name="send"),
    path("tasks/", tasks.Tasks.as_view(), name="tasks"),
    path("tasks/hand-over/", leavers.HandOver.as_view(), name="hand-over"),
    path("tasks/<uuid:id>/", tasks.OneTask.as_view(), name="task"),
    path("tasks/<uuid:id>/claim/", tasks.Claim.as_view(), name="claim"),
    path("tasks/<uuid:id>/unclaim/", tasks.Unclaim.as_view(), name="unclaim"),
    path("tasks/<uuid:id>/complete/", tasks.Complete.as_view(), name="complete"),
    path("tasks/<uuid:id>/draft/", tasks.SaveDraft.as_view(), name="draft"),
    path("tasks/<uuid:id>/assign/", tasks.Assign.as_view(), name="assign"),
    path("tasks/<uuid:id>/add-approver/", tasks.AddApprover.as_view(), name="add-approver"),
    path("tasks/<uuid:id>/reschedule/", tasks.RescheduleTask.as_view(), name="reschedule-task"),
    path("inbox/", inbox.Inbox.as_view(), name="inbox"),
    path("inbox/decide/", inbox.Decide.as_view(), name="decide"),
    path("inbox/decided/", inbox.Decided.as_view(), name="decided"),
    path("inbox/stand-in/", inbox.StandIn.as_view(), name="stand-in"),
    path("inbox/stand-in/end/", inbox.EndStandIn.as_view(), name="end-stand-in"),
    path("requests/", requests.Requests.as_view(), name="requests"),
    path("requests/<uuid:id>/", requests.OneRequest.as_view(), name="request"),
    path("requests/<uuid:id>/comments/", requests.Comment.as_view(), name="comment"),
    path("requests/<uuid:id>/withdraw/", requests.Withdraw.as_view(), name="withdraw"),
    path(
        "requests/<uuid:id>/files/<int:event>/<int:number>/", requests.File.as_view(), name="file"
    ),
    path("forms/", requests.StartForms.as_view(), name="forms"),
    path("forms/<path:workflow>/", requests.SendStartForm.as_view(), name="send-form"),
    path("incidents/", incidents.Incidents.as_view(), name="incidents"),
    path("incidents/<uuid:id>/", incidents.OneIncident.as_view(), name="incident"),
    path("incidents/<uuid:id>/retry/", incidents.Retry.as_view(), name="retry"),
    path("incidents/<uuid:id>/skip/", incidents.Skip.as_view(), name="skip"),
    path("incidents/<uuid:id>/cancel-branch/", incidents.Drop.as_view(), name="cancel-branch"),
    path("incidents/<uuid:id>/fail/", incidents.Fail.as_view(), name="fail"),
    path("external-task/fetchAndLock", external.FetchAndLock.as_view(), name="external-fetch"),
    path(f"{_TASK}/complete", external.CompleteExternal.as_view(), name="external-complete"),
    path(f"{_TASK}/failure", external.FailExternal.as_view(), name="external-failure"),
    path(f"{_TASK}/bpmnError", external.RaiseError.as_view(), name="external-error"),
    path(f"{_TASK}/extendLock", external.ExtendLock.as_view(), name="external-extend"),
    path(f"{_TASK}/lock", external.Relock.as_view(), name="external-lock"),
    path(f"{_TASK}/unlock", external.Unlock.as_view(), name="external-unlock"),
    path("external-task", external.NoSuchOperation.as_view(), name="external-list"),
    path("external-task/<path:rest>", external.NoSuchOperation.as_view(), name="external-other"),
    path("schema/", schema.Schema.as_view(), name="schema"),
]
