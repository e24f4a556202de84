// What the recipes share: a channel with confirms, and short forms of three calls.
import { EventEmitter, on } from 'node:events';
import amqp from 'amqplib';

const url = process.env.AMQP_URL ?? 'amqp://guest:guest@127.0.0.1:5672';

// withChannel runs work on a channel of a new connection, and then closes both.
export async function withChannel(work) {
  const connection = await amqp.connect(url);
  try {
    const channel = await connection.createConfirmChannel();
    await channel.prefetch(10);
    await work(channel);
    await channel.close(); // closing only the connection can overtake the last acks
  } finally {
    await connection.close();
  }
}

// declare declares a durable queue.
export function declare(channel, queue, args) {
  return channel.assertQueue(queue, { durable: true, arguments: args });
}

// publish sends a persistent message, and resolves once the broker has confirmed it.
export function publish(channel, exchange, key, body, headers) {
  channel.publish(exchange, key, Buffer.from(body), { persistent: true, headers });
  return channel.waitForConfirms();
}

// consume starts a consumer that has to acknowledge. It returns a function that waits for the next delivery.
export async function consume(channel, queue, args) {
  const arrivals = new EventEmitter();
  const deliveries = on(arrivals, 'delivery');
  await channel.consume(queue, (delivery) => {
    if (delivery) arrivals.emit('delivery', delivery);
    else arrivals.emit('error', new Error(`the broker cancelled the consumer of ${queue}`));
  }, { arguments: args });
  return async () => (await deliveries.next()).value[0];
}
