from django.urls import path

from project.expenses import views

urlpatterns = [path("new/", views.file_expense, name="file-expense")]
