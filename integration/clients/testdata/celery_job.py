"""A Celery worker and its caller: results, countdown, retry and remote control."""

import os
import subprocess
import sys
import time

from celery import Celery, Task
from kombu import Exchange, Queue

NAME = os.environ["JOB_NAME"]
PATIENCE = 40

app = Celery("celery_job", broker=os.environ["AMQP_URL"], backend="rpc://")
app.conf.update(
    task_default_queue=NAME,
    control_exchange=NAME,
    event_exchange=NAME + ".events",
    task_acks_late=True,
    worker_prefetch_multiplier=1,
    broker_transport_options={"confirm_publish": True},
)


@app.task(name="add")
def add(a: int, b: int) -> int:
    return a + b


@app.task(name="clock")
def clock() -> float:
    return time.time()


@app.task(name="flaky", bind=True, max_retries=2)
def flaky(self: Task) -> int:
    if self.request.retries < 2:
        raise self.retry(countdown=0.1)
    return int(self.request.retries)


@app.task(name="fail")
def fail() -> None:
    raise ValueError("as planned")


def check(what: str, got: object, want: object) -> None:
    if got != want:
        raise AssertionError(f"{what}: got {got!r}, want {want!r}")


def call_tasks() -> None:
    results = [add.delay(n, n) for n in range(20)]
    check("results", [r.get(PATIENCE) for r in results], list(range(0, 40, 2)))
    check("retries", flaky.delay().get(PATIENCE), 2)
    check("failure", repr(fail.delay().get(PATIENCE, propagate=False)), "ValueError('as planned')")

    sent = time.time()
    check("countdown kept", clock.apply_async(countdown=1).get(PATIENCE) >= sent + 0.99, True)

    # The worker holds tasks that are not yet due without acking them, and makes
    # room by raising its prefetch. If the broker ignores that, the worker starves.
    for _ in range(3):
        clock.apply_async(countdown=3600)
    check("task behind countdowns", add.delay(1, 2).get(PATIENCE), 3)

    replies = app.control.ping(timeout=PATIENCE, limit=1)
    check("ping", replies, [{f"worker@{NAME}": {"ok": "pong"}}])


def clean_up() -> None:
    with app.connection_for_write() as connection:
        channel = connection.channel()
        for queue in (NAME, app.backend.oid):
            Queue(queue)(channel).delete()
        for exchange in (NAME, f"{NAME}.events", f"{NAME}.pidbox", f"reply.{NAME}.pidbox"):
            Exchange(exchange)(channel).delete()


if __name__ == "__main__":
    worker = subprocess.Popen(
        [
            sys.executable,
            "-B",
            "-m",
            "celery",
            "--quiet",
            "--app=celery_job",
            "worker",
            "--pool=prefork",
            "--concurrency=1",
            "--task-events",
            f"--hostname=worker@{NAME}",
        ]
    )
    try:
        call_tasks()
    finally:
        worker.terminate()
        try:
            worker.wait(20)
        finally:
            worker.kill()
            clean_up()
    check("worker's exit status", worker.returncode, 0)
    print("ok")
