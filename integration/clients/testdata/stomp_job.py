"""stomp.py, in each version: receipts, acks, transactions, topics, replies and errors."""

import os
import queue

import stomp
from stomp.utils import Frame

HOST, PORT = os.environ["STOMP_ADDR"].rsplit(":", 1)
EXPIRING = {"x-expires": 60_000}


def check(what: str, got: object, want: object) -> None:
    if got != want:
        raise AssertionError(f"{what}: got {got!r}, want {want!r}")


class Client:
    def __init__(self, version: str) -> None:
        self.version = version
        self.messages: queue.Queue[Frame] = queue.Queue()
        self.answers: queue.Queue[Frame] = queue.Queue()
        address = [(HOST, int(PORT))]
        if version == "1.0":
            self.connection = stomp.Connection10(address, auto_decode=False)
        else:
            kind = stomp.Connection11 if version == "1.1" else stomp.Connection12
            self.connection = kind(address, auto_decode=False, vhost="/", heartbeats=(30_000, 30_000))
        self.connection.set_listener("", self)
        self.connection.connect("guest", "guest", wait=True)

    def on_message(self, frame: Frame) -> None:
        self.messages.put(frame)

    def on_receipt(self, frame: Frame) -> None:
        self.answers.put(frame)

    def on_error(self, frame: Frame) -> None:
        self.answers.put(frame)

    def answered(self, receipt: str) -> None:
        check("the answer", self.answers.get(timeout=30).headers.get("receipt-id"), receipt)

    def receive(self, body: bytes) -> Frame:
        frame = self.messages.get(timeout=30)
        check("the body", frame.body, body)
        return frame

    def name_of(self, frame: Frame) -> list[str]:
        if self.version == "1.2":
            return [frame.headers["ack"]]
        return [frame.headers["message-id"]] + ([frame.headers["subscription"]] if self.version == "1.1" else [])


def play(version: str) -> None:
    name = f"{os.environ['JOB_NAME']}-{version}"
    work = f"/queue/{name}"
    asker, worker = Client(version), Client(version)
    a, w = asker.connection, worker.connection

    note = "grüße" if version == "1.0" else "grüße: a\\b\nc"
    headers = {"persistent": "true", "note": note, "reply-to": "/temp-queue/answers", **EXPIRING}
    a.send(work, b"\x00\xff", headers=headers, receipt="stored")
    asker.answered("stored")
    w.subscribe(work, id="work", ack="client", headers={"prefetch-count": 1, **EXPIRING})
    request = worker.receive(b"\x00\xff")
    check("a header", request.headers["note"], note)
    if version != "1.0":
        w.nack(*worker.name_of(request))
        request = worker.receive(b"\x00\xff")
        check("redelivered", request.headers["redelivered"], "true")

    for body, end in [("aborted", w.abort), ("committed", w.commit)]:
        transaction = w.begin()
        w.send(request.headers["reply-to"], body, transaction=transaction)
        w.ack(*worker.name_of(request), transaction=transaction)
        end(transaction)
    check("the reply's subscription", asker.receive(b"committed").headers["subscription"], "/temp-queue/answers")
    a.send(work, "next")
    w.ack(*worker.name_of(worker.receive(b"next")))

    w.subscribe(f"/topic/{name}.*", id="news", receipt="subscribed")
    worker.answered("subscribed")
    a.send(f"/topic/{name}.today", "x" * 300_000)
    check("the destination", worker.receive(b"x" * 300_000).headers["destination"], f"/topic/{name}.today")

    w.disconnect(receipt="bye")
    a.subscribe(f"/amq/queue/{name}-missing", id="missing")
    check("the error", asker.answers.get(timeout=30).headers["message"], "not_found")


for each in ("1.0", "1.1", "1.2"):
    play(each)
print("ok")
