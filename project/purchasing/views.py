from typing import Any

from django.contrib.auth.mixins import LoginRequiredMixin
from django.db.models import Case, Q, QuerySet, Value, When
from django.views.generic import ListView

from orchestra.inbox import with_stage
from project.purchasing.models import Purchase

STAGES = {
    "Being written": Q(workflow_node__in=["items", "revise"]),
    "In approval": Q(workflow_node="approval"),
    "With the supplier": Q(workflow_node="confirm"),
    "Ordered": Q(workflow_node="ordered"),
    "Rejected": Q(workflow_node="rejected"),
    "Withdrawn": Q(workflow_status="cancelled"),
}


class PurchaseList(LoginRequiredMixin, ListView):  # type: ignore[type-arg]
    """Everyone's purchases for finance, and their own for everyone else."""

    template_name = "purchasing/list.html"
    paginate_by = 25

    def get_queryset(self) -> QuerySet[Any]:
        purchases = Purchase.objects.select_related("requester", "supplier").order_by("-pk")
        if not self.request.user.has_perm("purchasing.view_purchase"):
            purchases = purchases.filter(requester=self.request.user.pk)
        stage = Case(*(When(test, then=Value(name)) for name, test in STAGES.items()))
        staged: QuerySet[Any] = with_stage(purchases, "purchase").annotate(stage=stage)
        wanted = self.request.GET.get("stage")
        return staged.filter(STAGES[wanted]) if wanted in STAGES else staged

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(stages=STAGES, **context)
