"""pika: confirms, returns, field types, dead-lettering, errors and direct reply-to."""

import datetime
import decimal
import os
from collections.abc import Callable
from typing import TypeVar

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.exceptions import ChannelClosedByBroker, NackError, UnroutableError

NAME = os.environ["JOB_NAME"]

E = TypeVar("E", bound=Exception)
Delivery = tuple[pika.spec.Basic.Deliver, pika.BasicProperties, bytes]


def check(what: str, got: object, want: object) -> None:
    if got != want:
        raise AssertionError(f"{what}: got {got!r}, want {want!r}")


def raised(kind: type[E], call: Callable[..., object], *args: object, **kwargs: object) -> E:
    try:
        call(*args, **kwargs)
    except kind as error:
        return error
    raise AssertionError(f"{call.__name__} did not raise {kind.__name__}")


def receive(channel: BlockingChannel, queue: str) -> Delivery:
    delivery: Delivery = next(channel.consume(queue, inactivity_timeout=20))
    check(f"a delivery from {queue}", delivery[0] is not None, True)
    channel.cancel()
    return delivery


with pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])) as connection:
    channel = connection.channel()
    channel.confirm_delivery()
    channel.exchange_declare(NAME, "topic", auto_delete=True)
    dead = channel.queue_declare("", exclusive=True).method.queue
    channel.queue_declare(
        NAME,
        exclusive=True,
        arguments={
            "x-max-length": 1,
            "x-overflow": "reject-publish",
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": dead,
        },
    )
    channel.queue_bind(NAME, NAME, "orders.*")

    headers = {
        "text": "é",
        "small": -7,
        "large": 2**40,
        "flag": True,
        "nothing": None,
        "bytes": b"\xff\x00",
        "price": decimal.Decimal("1.25"),
        "when": datetime.datetime(2020, 1, 2, 3, 4, 5),  # noqa: DTZ001 (pika 1.2 reads timestamps with no zone)
        "list": [1, "two"],
        "table": {"inner": 3},
    }
    body = os.urandom(300_000)
    channel.basic_publish(NAME, "orders.new", body, pika.BasicProperties(headers=headers, delivery_mode=2))
    raised(NackError, channel.basic_publish, NAME, "orders.new", b"one too many")
    returned = raised(UnroutableError, channel.basic_publish, NAME, "other", b"lost", mandatory=True).messages[0]
    check("return", (returned.method.reply_code, returned.body), (312, b"lost"))

    method, properties, got = receive(channel, NAME)
    check("body intact", got == body, True)
    check("headers", properties.headers, headers)
    channel.basic_reject(method.delivery_tag, requeue=False)
    method, properties = receive(channel, dead)[:2]
    death = properties.headers["x-death"][0]
    check(
        "x-death",
        [death[key] for key in ("reason", "queue", "count", "routing-keys")],
        ["rejected", NAME, 1, ["orders.new"]],
    )
    channel.basic_ack(method.delivery_tag)

    error = raised(ChannelClosedByBroker, connection.channel().queue_declare, NAME + ".missing", passive=True)
    check("missing queue", error.reply_code, 404)

    caller = connection.channel()
    replies: list[tuple[str, bytes]] = []
    caller.basic_consume(
        "amq.rabbitmq.reply-to", lambda _c, _m, p, b: replies.append((p.correlation_id, b)), auto_ack=True
    )
    caller.basic_publish("", dead, b"ping", pika.BasicProperties(reply_to="amq.rabbitmq.reply-to", correlation_id="7"))
    request = receive(channel, dead)[1]
    channel.basic_publish("", request.reply_to, b"pong", pika.BasicProperties(correlation_id=request.correlation_id))
    for _ in range(200):
        if not replies:
            connection.process_data_events(0.1)
    check("replies", replies, [("7", b"pong")])

print("ok")
