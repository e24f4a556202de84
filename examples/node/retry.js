// Three tries with growing waits, and then the dead-letter queue.
import { consume, declare, publish, withChannel } from './common.js';

await withChannel(async (channel) => {
  await declare(channel, 'failed');
  await declare(channel, 'webhooks', {
    'x-delayed-retry-type': 'all', 'x-delayed-retry-min': 20, 'x-delayed-retry-multiplier': 5,
    'x-delivery-limit': 2, 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'failed',
  });
  await publish(channel, '', 'webhooks', 'notify the shop');

  const next = await consume(channel, 'webhooks');
  for (let tries = 0; tries < 3; tries++) {
    const delivery = await next();
    console.log(`failing to ${delivery.content}`);
    channel.nack(delivery); // requeues by default
  }

  const nextDead = await consume(channel, 'failed');
  const dead = await nextDead();
  console.log(`dead-lettered: ${dead.properties.headers['x-first-death-reason']}`);
  channel.ack(dead);
});
