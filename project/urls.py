from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path
from django.views.generic import RedirectView

from project.purchasing.views import PurchaseList
from project.support.views import chat

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="orchestra:tasks")),
    path("login/", LoginView.as_view(template_name="orchestra/login.html"), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("admin/", admin.site.urls),
    path("inbox/", include("orchestra.inbox.urls")),
    path("api/", include("orchestra.api.urls")),
    path("expenses/", include("project.expenses.urls")),
    path("purchases/", PurchaseList.as_view(), name="purchases"),
    path("support/", chat, name="support"),
]
