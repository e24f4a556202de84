"""The caller names where the answer goes. Direct reply-to needs no queue."""

import pika

from common import connect, consume, declare

REPLY_TO = "amq.rabbitmq.reply-to"

with connect() as service, connect() as caller:
    declare(service, "upper")

    answers: list[bytes] = []
    caller.basic_consume(REPLY_TO, lambda _channel, _method, _properties, body: answers.append(body), auto_ack=True)
    call = pika.BasicProperties(reply_to=REPLY_TO, correlation_id="1", expiration="30000")
    caller.basic_publish("", "upper", "badger", call)

    request = next(consume(service, "upper"))
    answer = pika.BasicProperties(correlation_id=request.properties.correlation_id)
    service.basic_publish("", request.properties.reply_to, request.body.upper(), answer)
    service.basic_ack(request.tag)

    caller.connection.process_data_events(time_limit=30)
    print("the answer is", answers[0].decode() if answers else "missing")
