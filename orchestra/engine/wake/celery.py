"""Hints as Celery tasks."""

from orchestra.engine.wake.breaker import SOCKET_TIMEOUT, Breaker
from orchestra.extras import required_imports

with required_imports(extra="celery"):
    from celery import current_app
    from kombu.pools import producers

TASK = "orchestra.tasks.work"


def send(queues: list[str], breaker: Breaker, after: float | None = None) -> None:
    """Send a `work` task for each entry of `queues`, to run `after` some seconds if given.

    In Celery's eager mode, the task is instead run here and now, once for each queue.
    """
    app = current_app._get_current_object()  # The proxy would name another app in another thread.
    if app.conf.task_always_eager:
        for queue in dict.fromkeys(queues):
            app.tasks[TASK].apply([queue])
        return

    def publish() -> None:
        impatient = {"socket_timeout": SOCKET_TIMEOUT, "socket_connect_timeout": SOCKET_TIMEOUT}
        connection = app.connection_for_write(
            connect_timeout=SOCKET_TIMEOUT, transport_options={"max_retries": 0, **impatient}
        )
        with producers[connection].acquire(block=True, timeout=SOCKET_TIMEOUT) as producer:
            for queue in queues:
                route = {} if queue == "default" else {"queue": queue}
                options = {"retry": False, "ignore_result": True, "expires": 600, **route}
                app.send_task(TASK, [queue], producer=producer, countdown=after, **options)

    breaker.call(publish)
