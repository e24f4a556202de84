"""A delayed exchange keeps a message for its x-delay, and routes it then."""

from common import connect, consume, declare, publish

with connect() as channel:
    declare(channel, "reminders")
    channel.exchange_declare("later", "x-delayed-message", durable=True, arguments={"x-delayed-type": "direct"})
    channel.queue_bind("reminders", "later", "remind")
    publish(channel, "later", "remind", "in a fortnight", {"x-delay": 14 * 24 * 3600 * 1000})
    publish(channel, "later", "remind", "in a moment", {"x-delay": 100})

    delivery = next(consume(channel, "reminders"))
    print("due:", delivery.body)
    channel.basic_ack(delivery.tag)
