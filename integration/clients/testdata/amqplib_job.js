// amqplib: narrow integers, headers routing, priorities, prefetch, TTL and cancel notification.
'use strict';
const assert = require('node:assert/strict');
const { once } = require('node:events');
const amqp = require('amqplib');

const name = process.env.JOB_NAME;

// take consumes and acks count messages.
async function take(channel, queue, count) {
  const messages = [];
  let done;
  const taken = new Promise((resolve) => { done = resolve; });
  const { consumerTag } = await channel.consume(queue, (message) => {
    channel.ack(message);
    if (messages.push(message) === count) done();
  });
  await taken;
  await channel.cancel(consumerTag);
  return messages;
}

async function main() {
  const connection = await amqp.connect(process.env.AMQP_URL);
  const channel = await connection.createConfirmChannel();
  await channel.assertExchange(name, 'headers', { durable: false, autoDelete: true });
  await channel.checkExchange(name);
  const { queue } = await channel.assertQueue('', { exclusive: true, maxLength: 1000, maxPriority: 5 });
  await channel.bindQueue(queue, name, '', { 'x-match': 'all', kind: 'job', size: 7 });

  const headers = { kind: 'job', size: { '!': 'long', value: 7 }, ratio: 0.5, nested: { list: [1, 300, 70000, 'x'] } };
  for (let n = 0; n < 200; n++) channel.publish(name, '', Buffer.from(`${n}`), { headers, persistent: true });
  channel.publish(name, '', Buffer.from('urgent'), { headers, priority: 5 });
  const returned = once(channel, 'return');
  channel.publish(name, '', Buffer.from('lost'), { headers: { kind: 'job', size: 8 }, mandatory: true });
  await channel.waitForConfirms();
  assert.equal((await returned)[0].fields.replyText, 'NO_ROUTE');

  await channel.prefetch(10);
  const messages = await take(channel, queue, 201);
  assert.deepEqual(messages.map((m) => `${m.content}`), ['urgent', ...Array.from({ length: 200 }, (_, n) => `${n}`)]);
  assert.deepEqual(messages[0].properties.headers, { ...headers, size: 7 });

  const delay = await channel.assertQueue('', {
    exclusive: true, messageTtl: 200, deadLetterExchange: '', deadLetterRoutingKey: queue,
  });
  channel.sendToQueue(delay.queue, Buffer.from('later'));
  const [expired] = await take(channel, queue, 1);
  const [death] = expired.properties.headers['x-death'];
  assert.deepEqual([death.reason, death.queue, death.count], ['expired', delay.queue, 1]);

  const other = await connection.createChannel();
  const closed = once(other, 'error');
  await assert.rejects(other.assertExchange(name, 'fanout'), { code: 406 });
  await closed;

  let notify;
  const cancelled = new Promise((resolve) => { notify = resolve; });
  await channel.consume(queue, notify);
  await channel.deleteQueue(queue);
  assert.equal(await cancelled, null);

  await connection.close();
  console.log('ok');
}

setTimeout(() => { throw new Error('timed out'); }, 60_000).unref();
main();
