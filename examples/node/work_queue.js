// Workers share a queue, and each takes a task only when it is free.
import { consume, declare, publish, withChannel } from './common.js';

await withChannel(async (channel) => {
  await declare(channel, 'tasks');
  for (const task of ['video', 'thumbnail']) await publish(channel, '', 'tasks', task);

  await channel.prefetch(1);
  const next = await consume(channel, 'tasks');
  for (;;) {
    const delivery = await next();
    console.log(`working on ${delivery.content}`);
    channel.ack(delivery);
    if (`${delivery.content}` === 'thumbnail') break; // a real worker carries on
  }
});
