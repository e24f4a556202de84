// rhea: AMQP 1.0's types and bodies, outcomes, credit with drain, and a dynamic queue.
'use strict';
const assert = require('node:assert/strict');
const { on, once } = require('node:events');
const rhea = require('rhea');

const name = process.env.JOB_NAME;
const url = new URL(process.env.AMQP_URL);

// inbox returns a function that gives the receiver's next delivery.
function inbox(receiver) {
  const events = on(receiver, 'message');
  return async () => (await events.next()).value[0];
}

async function openSender(connection, options) {
  const sender = connection.open_sender(options);
  await once(sender, 'sendable');
  return sender;
}

async function outcome(sender, message, expected) {
  const settled = once(sender, expected);
  sender.send(message);
  await settled;
}

async function main() {
  const connection = rhea.connect({
    host: url.hostname, port: Number(url.port), username: url.username, password: url.password, reconnect: false, idle_time_out: 20000,
  });
  await once(connection, 'connection_open');
  const owner = connection.open_receiver({ source: { dynamic: true, capabilities: ['temporary-queue'] }, credit_window: 0 });
  await once(owner, 'receiver_open');
  const queue = owner.source.address;

  const sender = await openSender(connection, queue);
  const bodies = ['text', { nested: [1, -300, 2.5, true, null] }, rhea.message.data_section(Buffer.alloc(300000, 7)), rhea.message.sequence_section([1, 'a'])];
  const properties = { durable: true, subject: 's', message_id: 7, creation_time: new Date(1700000000123), application_properties: { n: 1, 'é': 'ü' } };
  for (const body of bodies) await outcome(sender, { ...properties, body }, 'accepted');
  await outcome(await openSender(connection, '/exchanges/amq.direct/' + name), { body: 'lost' }, 'released');
  await outcome(await openSender(connection, { target: {} }), { to: '/exchanges/' + name, body: 'lost' }, 'rejected');

  const receiver = connection.open_receiver({ source: queue, credit_window: 0, autoaccept: false });
  const next = inbox(receiver);
  receiver.add_credit(1);
  (await next()).delivery.release();
  await openSender(connection, queue); // the release has arrived once this is answered
  receiver.add_credit(10);
  for (const body of bodies) {
    const { message, delivery } = await next();
    assert.deepEqual(message.body, body);
    for (const [key, value] of Object.entries(properties)) assert.deepEqual(message[key], value);
    assert.equal(message.first_acquirer, body !== bodies[0]);
    delivery.accept();
  }
  receiver.drain_credit();
  await once(receiver, 'receiver_drained');
  assert.equal(receiver.credit, 0);

  if (connection.properties.platform.includes('settmq')) {
    for (const n of [1, 2]) await outcome(sender, { body: n, application_properties: { n } }, 'accepted');
    const chosen = connection.open_receiver({ source: { address: queue, filter: rhea.filter.selector('n > 1') } });
    assert.equal((await inbox(chosen)()).message.body, 2);
    chosen.close();
    await once(chosen, 'receiver_close');
  }

  const gone = once(receiver, 'receiver_error');
  connection.on('sender_error', () => {});
  owner.close();
  await gone;
  assert.equal(receiver.error.condition, 'amqp:resource-deleted');
  connection.close();
  await once(connection, 'connection_close');
  console.log('ok');
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
