// A stream keeps its messages. A group carries on where it was, and anybody can read from the start.
import { consume, declare, publish, withChannel } from './common.js';

await withChannel(async (channel) => {
  await declare(channel, 'ledger', { 'x-queue-type': 'stream', 'x-max-age': '30D' });
  for (const entry of ['+10', '-3']) await publish(channel, '', 'ledger', entry);
});

for (let run = 0; run < 2; run++) {
  await withChannel(async (channel) => {
    const next = await consume(channel, 'ledger', { 'x-stream-group': 'billing' });
    const delivery = await next();
    console.log(`billing got ${delivery.content}`);
    channel.ack(delivery);
  });
}

await withChannel(async (channel) => {
  const history = await consume(channel, 'ledger', { 'x-stream-offset': 'first' });
  for (let n = 0; n < 2; n++) {
    const delivery = await history();
    console.log(`offset ${delivery.properties.headers['x-stream-offset']}: ${delivery.content}`);
    channel.ack(delivery);
  }
});
