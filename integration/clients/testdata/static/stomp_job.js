/* global StompJs */
// stomp.js in a page of its own origin. The title says how the job has gone.
const settings = new URLSearchParams(location.search);
const name = settings.get('name');

function check(what, got, want) {
  if (String(got) !== String(want)) throw new Error(`${what}: got ${String(got).slice(0, 200)}, want ${String(want).slice(0, 200)}`);
}

function connect(connectHeaders, more = {}) {
  return new Promise((resolve, reject) => {
    const client = new StompJs.Client({
      brokerURL: settings.get('url'), connectHeaders, reconnectDelay: 0, ...more,
      onConnect: () => resolve(client),
      onStompError: (frame) => reject(new Error(frame.body)),
      onWebSocketClose: () => reject(new Error('closed with no reason')),
    });
    client.activate();
  });
}

function inbox() {
  const arrived = [], waiting = [];
  return {
    put: (m) => waiting.length ? waiting.shift()(m) : arrived.push(m),
    next: () => arrived.length ? Promise.resolve(arrived.shift()) : new Promise((resolve) => waiting.push(resolve)),
  };
}

const receipt = (client, id, send) => new Promise((resolve) => {
  client.watchForReceipt(id, resolve);
  send({ receipt: id });
});

async function job() {
  const ours = settings.has('ours');
  for (const login of ours ? [{}, { login: 'guest', passcode: 'guest' }] : []) {
    const outcome = await connect(login).then(() => 'let in', (error) => error.message);
    check('a login as guest is refused', outcome.includes('another origin'), true);
  }
  const login = { login: settings.get('login'), passcode: settings.get('passcode') };
  const asker = await connect(login, { splitLargeFrames: true }), worker = await connect(login);
  check('the version', `${worker.connectedVersion} ${worker.webSocket.protocol}`, '1.2 v12.stomp');

  const work = inbox(), replies = inbox(), news = inbox(), destination = `/queue/${name}`;
  asker.onUnhandledMessage = replies.put;
  const question = 'grüße '.repeat(30_000), expiring = { 'x-expires': '60000' };
  await receipt(asker, 'stored', (headers) => asker.publish({
    destination, body: question, headers: { ...headers, ...expiring, persistent: 'true', note: 'a:b\nc', 'reply-to': '/temp-queue/replies' },
  }));
  worker.subscribe(destination, work.put, { ...expiring, ack: 'client-individual', 'prefetch-count': '1' });
  (await work.next()).nack();
  const request = await work.next();
  check('the request', [request.body, request.headers.note, request.headers.redelivered], [question, 'a:b\nc', true]);
  const transaction = worker.begin();
  worker.publish({ destination: request.headers['reply-to'], body: 'answer', headers: { transaction: transaction.id } });
  request.ack({ transaction: transaction.id });
  transaction.commit();
  check('the reply', (await replies.next()).body, 'answer');

  await receipt(worker, 'subscribed', (headers) => worker.subscribe(`/topic/${name}.#`, news.put, headers));
  for (let i = 0; i < 500; i++) asker.publish({ destination: `/topic/${name}.n`, body: String(i) });
  for (let i = 0; i < 500; i++) check('the news', (await news.next()).body, i);
  if (ours) { // RabbitMQ sends bytes as text, on which the browser closes the socket
    asker.publish({ destination: `/topic/${name}`, binaryBody: Uint8Array.of(0, 255, 128) });
    check('bytes', (await news.next()).binaryBody, [0, 255, 128]);
  }
  await Promise.all([asker.deactivate(), worker.deactivate()]);
}

job().then(() => { document.title = 'ok'; }, (error) => { document.title = `failed: ${error.message}`; });
