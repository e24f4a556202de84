"""Each subscriber binds a queue of its own, and gets a copy of what matches."""

from itertools import islice

from common import connect, consume, declare, publish

with connect() as channel:
    declare(channel, "audit")
    declare(channel, "shipping")
    channel.exchange_declare("events", "topic", durable=True)
    channel.queue_bind("audit", "events", "#")
    channel.queue_bind("shipping", "events", "order.paid")
    publish(channel, "events", "order.created", "7 created")
    publish(channel, "events", "order.paid", "7 paid")

for queue, count in (("audit", 2), ("shipping", 1)):
    with connect() as subscriber:
        for delivery in islice(consume(subscriber, queue), count):
            print(queue, "got", delivery.body)
            subscriber.basic_ack(delivery.tag)
