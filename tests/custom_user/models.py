from uuid import uuid4

from django.contrib.auth.models import AbstractBaseUser, PermissionsMixin
from django.db import models


class Person(AbstractBaseUser, PermissionsMixin):
    id = models.UUIDField(primary_key=True, default=uuid4)
    address = models.EmailField(unique=True)
    is_staff = True

    USERNAME_FIELD = EMAIL_FIELD = "address"


class Country(models.Model):
    code = models.CharField(max_length=20, primary_key=True)

    def __str__(self):
        return self.code
