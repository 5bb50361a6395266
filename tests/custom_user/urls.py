from django.contrib import admin
from django.urls import include, path

urlpatterns = [
    path("admin/", admin.site.urls),
    path("inbox/", include("orchestra.inbox.urls")),
    path("api/", include("orchestra.api.urls")),
]
