"""Using the console as an operator does."""

import html
import re

from django.urls import reverse

from tests.inbox.visiting import words

ROOT = "/admin/orchestra/"


def repair_url(row, name):
    return reverse(f"admin:orchestra_{row._meta.model_name}_repair", args=[row.pk, name])


def page_of(row):
    return f"{ROOT}{row._meta.model_name}/{row.pk}/change/"


def hidden_fields(response):
    found = {}
    for name, value in re.findall(r'type="hidden" name="([^"]+)" value="([^"]*)"', response.text):
        found.setdefault(name, []).append(html.unescape(value))
    return found


def choose_all(client, url, action):
    """Select every row of a list and an action, and give the page that asks to confirm it."""
    first = client.get(url).context["cl"].result_list[0]
    form = {"action": action, "select_across": 1, "_selected_action": first.pk, "index": 0}
    return client.post(url, form)


def confirm(client, page, **fields):
    """Press the button of a confirmation page, and give the words of the page that follows."""
    url = html.unescape(re.search(r'action="([^"]*)" class="orchestra-confirm"', page.text)[1])
    form = hidden_fields(page) | {"confirmed": "yes", **fields}
    return words(client.post(url, form, follow=True))


def listed(client, url):
    response = client.get(html.unescape(url))
    assert response.status_code == 200, url
    return set(response.context["cl"].queryset)


def offered(client, row):
    return set(re.findall(r"/repair/(\w+)/", client.get(page_of(row)).text))
