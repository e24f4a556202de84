// The queue drops a publisher's resends. amqplib has no transactions, so the worker
// gives its output the key of its input, and a second run of the step is dropped too.
import { consume, declare, publish, withChannel } from './common.js';

await withChannel(async (channel) => {
  const deduplicating = { 'x-message-deduplication': true, 'x-cache-ttl': 600_000 };
  await declare(channel, 'payments', deduplicating);
  await declare(channel, 'receipts', deduplicating);
  for (let n = 0; n < 2; n++) { // as if the first confirm was lost
    await publish(channel, '', 'payments', 'payment 7', { 'x-deduplication-header': 'payment-7' });
  }
  console.log(`payments: ${(await channel.checkQueue('payments')).messageCount}`);
});

for (const dies of [true, false]) {
  await withChannel(async (worker) => {
    const next = await consume(worker, 'payments');
    const delivery = await next();
    const key = delivery.properties.headers['x-deduplication-header'];
    await publish(worker, '', 'receipts', delivery.content, { 'x-deduplication-header': key });
    if (dies) return;
    worker.ack(delivery);
    console.log(`receipts: ${(await worker.checkQueue('receipts')).messageCount}`);
  });
}
