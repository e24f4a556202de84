"""An order's next event goes out only when its last is acknowledged. Other orders go past."""

from common import connect, consume, declare, publish

with connect() as channel:
    declare(channel, "orders", {"x-message-group-header": "order"})
    publish(channel, "", "orders", "7 created", {"order": 7})
    publish(channel, "", "orders", "7 paid", {"order": 7})
    publish(channel, "", "orders", "8 created", {"order": 8})

    deliveries = consume(channel, "orders")
    first, second = next(deliveries), next(deliveries)
    print(f"at once: {first.body}, {second.body}")
    channel.basic_ack(first.tag)
    third = next(deliveries)
    print("after the ack:", third.body)
    channel.basic_ack(third.tag, multiple=True)
