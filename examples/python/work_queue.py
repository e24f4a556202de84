"""Workers share a queue, and each takes a task only when it is free."""

from common import connect, consume, declare, publish

with connect(prefetch=1) as channel:
    declare(channel, "tasks")
    for task in ("video", "thumbnail"):
        publish(channel, "", "tasks", task)

    for delivery in consume(channel, "tasks"):
        print("working on", delivery.body)
        channel.basic_ack(delivery.tag)
        if delivery.body == "thumbnail":
            break  # a real worker carries on
