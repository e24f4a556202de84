// Each subscriber binds a queue of its own, and gets a copy of what matches.
import { consume, declare, publish, withChannel } from './common.js';

await withChannel(async (channel) => {
  await declare(channel, 'audit');
  await declare(channel, 'shipping');
  await channel.assertExchange('events', 'topic', { durable: true });
  await channel.bindQueue('audit', 'events', '#');
  await channel.bindQueue('shipping', 'events', 'order.paid');
  await publish(channel, 'events', 'order.created', '7 created');
  await publish(channel, 'events', 'order.paid', '7 paid');

  for (const [queue, count] of [['audit', 2], ['shipping', 1]]) {
    const next = await consume(channel, queue);
    for (let n = 0; n < count; n++) {
      const delivery = await next();
      console.log(`${queue} got ${delivery.content}`);
      channel.ack(delivery);
    }
  }
});
