"""Three tries with growing waits, and then the dead-letter queue."""

from itertools import islice

from common import Table, connect, consume, declare, publish

RETRY: Table = {
    "x-delayed-retry-type": "all",
    "x-delayed-retry-min": 20,
    "x-delayed-retry-multiplier": 5,
    "x-delivery-limit": 2,
    "x-dead-letter-exchange": "",
    "x-dead-letter-routing-key": "failed",
}

with connect() as channel:
    declare(channel, "failed")
    declare(channel, "webhooks", RETRY)
    publish(channel, "", "webhooks", "notify the shop")

    for delivery in islice(consume(channel, "webhooks"), 3):
        print("failing to", delivery.body)
        channel.basic_nack(delivery.tag, requeue=True)

with connect() as channel:
    dead = next(consume(channel, "failed"))
    print("dead-lettered:", dead.properties.headers["x-first-death-reason"])
    channel.basic_ack(dead.tag)
