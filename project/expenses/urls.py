from django.urls import path
from django.views.generic import RedirectView

to_the_form = RedirectView.as_view(pattern_name="orchestra:start")

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="orchestra:requests")),
    path("new/", to_the_form, {"workflow": "expense"}, name="file-expense"),
]
