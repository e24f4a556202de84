// MQTT.js, over TCP and WebSocket. It uses only what RabbitMQ has too.
const assert = require('node:assert/strict');
const { on } = require('node:events');
const mqtt = require('mqtt');

const { MQTT_ADDR, WEB_MQTT_URL, JOB_NAME } = process.env;

// The listener is there before the CONNACK, behind which a kept session's messages come at once.
async function connect(url, options) {
  const client = mqtt.connect(url, { reconnectPeriod: 0, ...options });
  const messages = on(client, 'message');
  const connack = await new Promise((resolve, reject) => client.once('connect', resolve).once('error', reject));
  const next = async () => {
    const [topic, payload, packet] = (await messages.next()).value;
    return { topic, payload, properties: packet.properties };
  };
  return { client, connack, next };
}

async function job(url, protocolVersion, name) {
  const kept = { protocolVersion, clientId: name, clean: false, properties: { sessionExpiryInterval: 600 } };
  let device = await connect(url, { ...kept, will: { topic: `${name}/will`, payload: 'gone', qos: 1 } });
  await device.client.subscribeAsync(`${name}/commands/+`, { qos: 1 });
  const server = await connect(`mqtt://${MQTT_ADDR}`, { protocolVersion: 5 });
  await server.client.subscribeAsync([`${name}/will`, `${name}/answers`], { qos: 1 });

  device.client.stream.destroy();
  assert.equal((await server.next()).payload.toString(), 'gone');
  const payloads = [Buffer.from([0, 255, 13, 10]), Buffer.alloc(300_000, 'x'), Buffer.alloc(0)];
  const properties = { responseTopic: `${name}/answers`, correlationData: Buffer.from('7'), userProperties: { unit: '°C' } };
  for (const [i, payload] of payloads.entries()) {
    await server.client.publishAsync(`${name}/commands/${i}`, payload, { qos: 1, properties });
  }

  device = await connect(url, kept);
  assert.equal(device.connack.sessionPresent, true);
  for (const [i, payload] of payloads.entries()) {
    const message = await device.next();
    assert.equal(message.topic, `${name}/commands/${i}`);
    assert.ok(message.payload.equals(payload));
    if (protocolVersion === 5) {
      assert.equal(message.properties.userProperties.unit, '°C');
      const { responseTopic, correlationData } = message.properties;
      await device.client.publishAsync(responseTopic, 'done', { qos: 1, properties: { correlationData } });
      assert.equal((await server.next()).properties.correlationData.toString(), '7');
    }
  }
  await device.client.endAsync();
  await (await connect(url, { protocolVersion, clientId: name })).client.endAsync();
  await server.client.endAsync();
}

async function main() {
  for (const [transport, url] of [['tcp', `mqtt://${MQTT_ADDR}`], ['web', WEB_MQTT_URL]]) {
    for (const version of [4, 5]) {
      await job(url, version, `${JOB_NAME}-${transport}${version}`);
    }
  }
  console.log('ok');
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
