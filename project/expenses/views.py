from django.contrib.auth.mixins import LoginRequiredMixin
from django.db.models import QuerySet
from django.views.generic import DetailView, ListView

from project.expenses.models import Expense


class VisibleClaims(LoginRequiredMixin):
    """The panel guards its tasks and its story. Who may see the claim is the site's business."""

    def get_queryset(self) -> QuerySet[Expense]:
        user = self.request.user  # type: ignore[attr-defined]
        claims = Expense.objects.select_related("owner").order_by("-pk")
        is_a_reviewer = user.groups.filter(name__in=["managers", "directors"]).exists()
        return claims if is_a_reviewer else claims.filter(owner=user)


class ExpenseList(VisibleClaims, ListView):  # type: ignore[type-arg]
    paginate_by = 25


class ExpenseDetail(VisibleClaims, DetailView):  # type: ignore[type-arg]
    pass
