"""What the recipes share: a channel with confirms, and short forms of three calls."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import pika
from pika.adapters.blocking_connection import BlockingChannel

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@127.0.0.1:5672")

Table = Mapping[str, str | int]


class Delivery(NamedTuple):
    tag: int
    properties: pika.BasicProperties
    body: str


@contextmanager
def connect(prefetch: int = 10, confirms: bool = True) -> Iterator[BlockingChannel]:
    """Open a channel on a new connection, which is closed when the block ends."""
    with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=prefetch)
        if confirms:
            channel.confirm_delivery()
        yield channel


def declare(channel: BlockingChannel, queue: str, arguments: Table | None = None) -> None:
    """Declare a durable queue."""
    channel.queue_declare(queue, durable=True, arguments=arguments)


def publish(channel: BlockingChannel, exchange: str, key: str, body: str, headers: Table | None = None) -> None:
    """Send a persistent message. With confirms on, this returns once the broker has confirmed it."""
    channel.basic_publish(exchange, key, body, pika.BasicProperties(delivery_mode=2, headers=headers))


def consume(channel: BlockingChannel, queue: str, arguments: Table | None = None) -> Iterator[Delivery]:
    """Yield deliveries, which have to be acknowledged. pika allows one such consumer on a channel."""
    for method, properties, body in channel.consume(queue, arguments=arguments):
        yield Delivery(method.delivery_tag, properties, body.decode())
