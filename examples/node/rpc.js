// The caller names where the answer goes. Direct reply-to needs no queue.
import { EventEmitter, once } from 'node:events';
import { declare, withChannel } from './common.js';

const replyTo = 'amq.rabbitmq.reply-to';

await withChannel(async (service) => {
  await declare(service, 'upper');
  await service.consume('upper', (request) => {
    const { replyTo, correlationId } = request.properties;
    service.sendToQueue(replyTo, Buffer.from(`${request.content}`.toUpperCase()), { correlationId });
    service.ack(request);
  });

  await withChannel(async (caller) => {
    const replies = new EventEmitter();
    await caller.consume(replyTo, (reply) => replies.emit(reply.properties.correlationId, reply), { noAck: true });
    caller.sendToQueue('upper', Buffer.from('badger'), { replyTo, correlationId: '1', expiration: 30_000 });
    const [answer] = await once(replies, '1', { signal: AbortSignal.timeout(30_000) });
    console.log(`the answer is ${answer.content}`);
  });
});
