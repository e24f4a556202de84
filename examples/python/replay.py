"""A stream keeps its messages. A group carries on where it was, and anybody can read from the start."""

from itertools import islice

from common import connect, consume, declare, publish

with connect() as channel:
    declare(channel, "ledger", {"x-queue-type": "stream", "x-max-age": "30D"})
    for entry in ("+10", "-3"):
        publish(channel, "", "ledger", entry)

for _ in range(2):
    with connect(prefetch=1) as channel:
        delivery = next(consume(channel, "ledger", {"x-stream-group": "billing"}))
        print("billing got", delivery.body)
        channel.basic_ack(delivery.tag)

with connect() as channel:
    history = consume(channel, "ledger", {"x-stream-offset": "first"})
    for delivery in islice(history, 2):
        print(f"offset {delivery.properties.headers['x-stream-offset']}: {delivery.body}")
        channel.basic_ack(delivery.tag)
