import pytest

from orchestra import engine
from tests.helpers import DAY, HOUR, fresh

pytestmark = pytest.mark.django_db


@pytest.fixture
def service(page):
    service = page.stand_in("videos.service", "submit", "stop", "url_if_ready")
    service.submit.return_value = "job 1"
    service.stop.return_value = service.url_if_ready.return_value = None
    page.run("videos/workflows.py")
    return service


@pytest.fixture
def instance(service, workflows):
    return engine.start("conversion", variables={"video": "a.mov"})


def test_it_asks_less_and_less_often_until_the_video_is_ready(page, service, instance, workflows):
    workflows.advance(seconds=70)
    assert service.url_if_ready.call_count == 4
    service.url_if_ready.return_value = "a.mp4"
    workflows.advance(seconds=80)
    assert fresh(instance).variables["url"] == "a.mp4"
    page.assert_every_block_ran()


def test_a_cancel_stops_the_job(service, instance, workflows):
    workflows.drain()
    engine.cancel(instance)
    workflows.drain()
    service.stop.assert_called_once_with("job 1")


@pytest.mark.slow
def test_it_gives_up_after_a_day(service, instance, workflows):
    workflows.advance(DAY + HOUR)
    assert fresh(instance).end_node == "gave up"
    service.stop.assert_called_once_with("job 1")
