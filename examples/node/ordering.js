// An order's next event goes out only when its last is acknowledged. Other orders go past.
import { consume, declare, publish, withChannel } from './common.js';

await withChannel(async (channel) => {
  await declare(channel, 'orders', { 'x-message-group-header': 'order' });
  await publish(channel, '', 'orders', '7 created', { order: 7 });
  await publish(channel, '', 'orders', '7 paid', { order: 7 });
  await publish(channel, '', 'orders', '8 created', { order: 8 });

  const next = await consume(channel, 'orders');
  const [first, second] = [await next(), await next()];
  console.log(`at once: ${first.content}, ${second.content}`);
  channel.ack(first);
  console.log(`after the ack: ${(await next()).content}`);
  channel.ackAll();
});
