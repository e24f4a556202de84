"""The queue drops a publisher's resends, and a worker takes its input and gives its output in one transaction."""

from common import connect, consume, declare, publish

with connect() as channel, connect(confirms=False) as worker:
    declare(channel, "receipts")
    declare(channel, "payments", {"x-message-deduplication": True, "x-cache-ttl": 600_000})
    for _ in range(2):  # as if the first confirm was lost
        publish(channel, "", "payments", "payment 7", {"x-deduplication-header": "payment-7"})
    print("payments:", channel.queue_declare("payments", passive=True).method.message_count)

    worker.tx_select()
    delivery = next(consume(worker, "payments"))
    publish(worker, "", "receipts", delivery.body)
    worker.basic_ack(delivery.tag)
    worker.tx_commit()
    print("receipts:", channel.queue_declare("receipts", passive=True).method.message_count)
