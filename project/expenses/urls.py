from django.urls import path
from django.views.generic import RedirectView

from project.expenses.views import ExpenseDetail, ExpenseList

to_the_form = RedirectView.as_view(pattern_name="orchestra:start")

urlpatterns = [
    path("", ExpenseList.as_view(), name="expenses"),
    path("<int:pk>/", ExpenseDetail.as_view(), name="expense"),
    path("new/", to_the_form, {"workflow": "expense"}, name="file-expense"),
]
