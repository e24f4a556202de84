// The API words its refusals as RabbitMQ does, Erlang terms included, for the programs that
// compare them. This words them for a person.

export const badLogin = 'The login is not valid.';

const whole = new Map([
  ['Not Found', 'It does not exist, or no longer.'],
  ['Not_Authorized', badLogin],
  ['vhost_not_found', 'The vhost does not exist.'],
  ['exchange_not_found', 'The exchange does not exist.'],
  ['queue_not_found', 'The queue does not exist.'],
  ['user_not_found', 'The user does not exist.'],
  ['vhost_or_user_not_found', 'The vhost or the user does not exist.'],
  ['Not management user', 'This user has no tag that lets it use the console.'],
  ['Not administrator user', 'Only an administrator may do this.'],
  ['Not policymaker user', 'This needs the tag policymaker.'],
  ['Not monitor user', 'This needs the tag monitoring.'],
]);

const types = { longstr: 'text', bool: 'true or false', long: 'a whole number', double: 'a fraction', array: 'a list', table: 'an object', void: 'null' };
const type = (name) => Object.hasOwn(types, name) ? types[name] : name;

// Each is a pattern and what takes its place, in this order.
const parts = [
  [/<<("(?:[^"\\]|\\.)*")>>/g, '$1'],
  [/<<>>/g, '""'],
  [/^invalid arg ('.*?') for (.*) of queue type rabbit_(\w+)_queue$/s, 'A queue of type $3 does not take $1.'],
  [/^invalid arg /, 'Wrong value of '],
  [/\binequivalent arg /, 'another value of '],
  [/ of type '\w+'/g, ''],
  [/: "((?:expected|it|a|unsupported|priorities) [^"]*)"$/, ': $1'],
  [/expected integer, got (\w+)$/, (_, name) => `it must be a whole number, not ${type(name)}`],
  [/\{unacceptable_type,(\w+)\}/, (_, name) => `it cannot be ${type(name)}`],
  [/\{unacceptable_type_in_header,"(\w+)",(\w+)\}/, (_, header, name) => `the header ${header} must be a list, not ${type(name)}`],
  [/x-match field type (\w+) .*expected longstr$/s, (_, name) => `x-match: it must be text, not ${type(name)}`],
  [/\{value_negative,(-\d+)\}/, '$1 is negative'],
  [/\{value_zero,0\}/, 'it must be more than 0'],
  [/\{(?:value_too_large|max_value_exceeded),(\d+)\}/, '$1 is too large'],
  [/invalid_overflow$/, 'write drop-head, reject-publish or reject-publish-dlx'],
  [/invalid_dlx_strategy$/, 'write at-most-once or at-least-once'],
  [/invalid_queue_locator_arg$/, 'write client-local or balanced'],
  [/invalid_max_age$/, 'write a number and s, m, h, D, M or Y, such as 7D'],
  [/routing_key_but_no_dlx_defined$/, 'it needs x-dead-letter-exchange'],
];

export const inPlainWords = (reason) =>
  whole.get(reason) ?? parts.reduce((text, [pattern, plain]) => text.replace(pattern, plain), String(reason));
