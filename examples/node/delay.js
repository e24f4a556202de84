// A delayed exchange keeps a message for its x-delay, and routes it then.
import { consume, declare, publish, withChannel } from './common.js';

await withChannel(async (channel) => {
  await declare(channel, 'reminders');
  await channel.assertExchange('later', 'x-delayed-message', { durable: true, arguments: { 'x-delayed-type': 'direct' } });
  await channel.bindQueue('reminders', 'later', 'remind');
  await publish(channel, 'later', 'remind', 'in a fortnight', { 'x-delay': 14 * 24 * 3600 * 1000 });
  await publish(channel, 'later', 'remind', 'in a moment', { 'x-delay': 100 });

  const next = await consume(channel, 'reminders');
  const delivery = await next();
  console.log(`due: ${delivery.content}`);
  channel.ack(delivery);
});
