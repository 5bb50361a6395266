"""Settings that are safe to deploy. The demo's own are in `project.demo.settings`."""

import os
import secrets
from pathlib import Path
from urllib.parse import quote

import dj_database_url

import orchestra.beat

LOCAL = Path(os.environ.get("SITE_DATA", Path(__file__).resolve().parent / ".local"))
LOCAL.mkdir(mode=0o700, parents=True, exist_ok=True)

# Without a key of your own, sessions and links last only as long as the process.
SECRET_KEY = os.environ.get("SECRET_KEY") or secrets.token_urlsafe(50)
DEBUG = False
ALLOWED_HOSTS = os.environ.get("ALLOWED_HOSTS", "127.0.0.1,localhost").split(",")


def database(filename: str) -> dj_database_url.DBConfig:
    url = os.environ.get("DATABASE_URL") or f"sqlite:///{quote(str(LOCAL / filename))}"
    config = dj_database_url.parse(url, conn_max_age=60, conn_health_checks=True)
    if config["ENGINE"].endswith("sqlite3"):
        config["OPTIONS"] = {
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            "init_command": "PRAGMA journal_mode=WAL",
        }
    return config


DATABASES = {"default": database("site.sqlite3")}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "orchestra",
    "project.dunning",
    "project.expenses",
    "project.onboarding",
    "project.orders",
    "project.purchasing",
    "project.reports",
    "project.support",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "orchestra.inbox.middleware.LapsedSessionMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [Path(__file__).resolve().parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
ROOT_URLCONF = "project.urls"
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "orchestra:tasks"
MEDIA_ROOT = LOCAL / "media"
SCRATCH_ROOT = LOCAL / "scratch"
STATIC_URL = "static/"
TIME_ZONE = "UTC"
USE_TZ = True

# Optional: with REDIS_URL, set ORCHESTRA_WAKE to "celery" or "redis". Or to "postgres".
ORCHESTRA: dict[str, object] = {"WAKE": os.environ.get("ORCHESTRA_WAKE") or None}
SITE_URL = os.environ.get("SITE_URL") or "http://127.0.0.1:8000"
if os.environ.get("SITE_URL"):
    ORCHESTRA |= {"EMAIL": True, "SITE_URL": SITE_URL}
CELERY_BEAT_SCHEDULE = orchestra.beat.schedule()
CELERY_BROKER_URL = os.environ.get("REDIS_URL", "redis://127.0.0.1:6379/0")
if ORCHESTRA["WAKE"] in ("celery", "redis"):
    CACHES = {
        "default": {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": CELERY_BROKER_URL}
    }
    ORCHESTRA["REDIS_CACHE"] = "default"
