// Signs in at an OAuth 2 issuer. The broker trades the code and keeps the tokens, and this tab
// keeps what ties the issuer's answer to the request that it made.
import { post } from './api.js';

const address = () => new URL('.', location.href).href;

export async function beginSignIn(audience) {
  const { url, state, verifier } = await post('login/begin', { audience, console: address() });
  sessionStorage.setItem('sign-in', JSON.stringify({ audience, state, verifier, hash: location.hash }));
  location.assign(url);
}

function take(key) {
  const value = sessionStorage.getItem(key);
  sessionStorage.removeItem(key);
  return value;
}

// Does nothing unless the browser has just come back from the issuer.
export async function finishSignIn() {
  const search = take('callback');
  if (search === null) return;
  const answer = new URLSearchParams(search);
  const begun = JSON.parse(take('sign-in'));
  if (begun?.hash) history.replaceState(null, '', begun.hash);
  if (!begun || answer.get('state') !== begun.state) throw new Error('That sign-in did not begin in this tab. Try again.');
  if (answer.has('error')) throw new Error(`The issuer refused: ${answer.get('error_description') ?? answer.get('error')}`);
  await post('login/finish', {
    audience: begun.audience, verifier: begun.verifier, console: address(), code: answer.get('code'), iss: answer.get('iss'),
  });
}
