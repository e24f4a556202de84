"""Qpid Proton: AMQP 1.0's types, a narrow session window, outcomes and local transactions."""

import os
import uuid
from collections.abc import Callable
from urllib.parse import urlsplit

from proton import Delivery, Message, char, decimal32, int32, symbol, timestamp, ulong
from proton.handlers import TransactionHandler
from proton.reactor import AtMostOnce, Selector, Transaction
from proton.utils import BlockingConnection, BlockingReceiver, LinkDetached

NAME = os.environ["JOB_NAME"]
URL = urlsplit(os.environ["AMQP_URL"])
QUEUE = f"/queues/{NAME}"
PATIENCE = 60


def check(what: str, got: object, want: object) -> None:
    if got != want:
        raise AssertionError(f"{what}: got {got!r}, want {want!r}")


def connect() -> BlockingConnection:
    return BlockingConnection(
        f"amqp://{URL.hostname}:{URL.port}",
        timeout=PATIENCE,
        user=URL.username,
        password=URL.password,
        allowed_mechs="PLAIN",
        max_frame_size=4096,
    )


class Paired(AtMostOnce):
    def apply(self, link: BlockingReceiver) -> None:
        super().apply(link)
        link.properties = {symbol("paired"): True}
        (link.source if link.is_sender else link.target).address = "me"


def manager(connection: BlockingConnection) -> Callable[[str, str, object], Message]:
    replies = connection.create_receiver("/management", credit=9, name="pair", options=Paired())
    requests = connection.create_sender("/management", name="pair", options=Paired())

    def ask(method: str, target: str, body: object) -> Message:
        requests.send(Message(subject=method, address=target, reply_to="$me", body=body))
        return replies.receive()

    return ask


def check_types(connection: BlockingConnection) -> None:
    values = {
        "char": char("é"),
        "decimal": decimal32(7),
        "int": int32(-1),
        "time": timestamp(1700000000123),
        "ulong": ulong(2**64 - 1),
        "uuid": uuid.uuid4(),
    }
    sent = Message(durable=True, id=uuid.uuid4(), correlation_id=b"\xff", group_id="g", properties=values)
    sent.body = [values, None]
    sender = connection.create_sender(QUEUE, name="types")
    sender.send(sent)
    receiver = connection.create_receiver(QUEUE, credit=1, name="types")
    for first in (True, False):
        got = receiver.receive()
        for field in ("id", "correlation_id", "group_id", "properties", "body"):
            check(field, getattr(got, field), getattr(sent, field))
        check("first-acquirer", got.first_acquirer, first)
        receiver.settle(Delivery.MODIFIED if first else Delivery.ACCEPTED)
    receiver.close()
    sender.close()

    try:
        connection.create_sender(f"{QUEUE}-missing")
    except LinkDetached as refusal:
        check("a missing queue", refusal.condition, "amqp:not-found")
    else:
        raise AssertionError("a missing queue was found")


def check_narrow_window(connection: BlockingConnection) -> None:
    sender = connection.create_sender(QUEUE, name="window")
    bodies = [bytes([n]) * 10_000 for n in range(50)]
    for body in bodies:
        sender.send(Message(body=body, inferred=True))
    narrow = connect()
    session = narrow.conn.session()
    session.incoming_capacity = 4 * 4096  # frames enough for one message and a part of the next
    session.open()
    narrow.conn._session_policy = type("Fixed", (), {"session": lambda *_: session})()
    receiver = narrow.create_receiver(QUEUE, credit=100)
    for body in bodies:
        check("a body", receiver.receive().body == body, True)
        receiver.accept()
    receiver.close()
    narrow.close()


class Steps(TransactionHandler):
    def __init__(self) -> None:
        self.last = ""

    def on_transaction_declared(self, _: object) -> None:
        self.last = "declared"

    def on_transaction_committed(self, _: object) -> None:
        self.last = "committed"

    def on_transaction_aborted(self, _: object) -> None:
        self.last = "aborted"


def check_transactions(connection: BlockingConnection) -> None:
    steps = Steps()

    def declare(settle_first: bool) -> Transaction:
        transaction = connection.container.declare_transaction(connection.conn, steps, settle_first)
        connection.wait(lambda: steps.last == "declared")
        return transaction

    sender = connection.create_sender(QUEUE, name="transacted")
    receiver = connection.create_receiver(QUEUE, credit=5, name="transacted")
    for settle_first in (False, True):
        sender.send(Message(body="input", durable=True))
        for commit in (False, True):
            check("the input", receiver.receive().body, "input")
            transaction = declare(settle_first)
            transaction.accept(receiver.fetcher.unsettled.popleft())
            transaction.send(sender.link, Message(body=f"output {commit}", durable=True))
            connection.wait(lambda: sender.link.queued == 0)
            transaction.discharge(not commit)
            connection.wait(lambda: steps.last != "declared")
            check("the discharge", steps.last, "committed" if commit else "aborted")
        check("the output", receiver.receive().body, "output True")
        receiver.accept()
    receiver.close()

    for colour in ("red", "blue"):
        sender.send(Message(body=colour, properties={"colour": colour}))
    for colour in ("blue", "red"):
        chosen = connection.create_receiver(QUEUE, options=Selector(f"colour = '{colour}'"))
        check("the chosen message", chosen.receive().body, colour)
        chosen.accept()
        chosen.close()


def main() -> None:
    connection = connect()
    ask = manager(connection)
    # Proton cannot send the null body that RabbitMQ wants with a delete, so the queue expires.
    queue = {"arguments": {"x-expires": PATIENCE * 1000}}
    check("the declare", ask("PUT", QUEUE, queue).subject, "201")
    check_types(connection)
    check_narrow_window(connection)
    if "settmq" in connection.conn.remote_properties[symbol("platform")]:
        check_transactions(connection)
    check("what is left", ask("PUT", QUEUE, queue).body["message_count"], 0)
    connection.close()
    print("ok")


main()
