<?php
// php-amqplib: AMQPLAIN login, batch publishing, confirms, returns, transactions and recover.
require 'PhpAmqpLib/autoload.php';

use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Exception\AMQPProtocolChannelException;
use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;

const PATIENCE = 20;

function check(string $what, $got, $want): void
{
    if ($got !== $want) {
        throw new Exception("$what: got " . json_encode($got) . ', want ' . json_encode($want));
    }
}

$name = getenv('JOB_NAME');
$url = array_map('rawurldecode', parse_url(getenv('AMQP_URL')));
$connection = new AMQPStreamConnection(
    $url['host'], $url['port'], $url['user'], $url['pass'], substr($url['path'], 1),
    connection_timeout: PATIENCE, read_write_timeout: PATIENCE, channel_rpc_timeout: PATIENCE
);
$channel = $connection->channel();
$channel->exchange_declare($name, 'direct');
[$queue] = $channel->queue_declare('', exclusive: true, arguments: new AMQPTable(['x-message-ttl' => 2 ** 33]));
$channel->queue_bind($queue, $name, 'work');

$acked = 0;
$returned = [];
$channel->confirm_select();
$channel->set_ack_handler(function () use (&$acked) { $acked++; });
$channel->set_return_listener(function ($code, $text) use (&$returned) { $returned[] = [$code, $text]; });
$headers = ['flag' => true, 'list' => [1, 'two'], 'number' => -7, 'table' => ['inner' => 2 ** 40]];
foreach (range(1, 50) as $n) {
    $message = new AMQPMessage("$n", ['delivery_mode' => 2, 'application_headers' => new AMQPTable($headers)]);
    $channel->batch_basic_publish($message, $name, 'work');
}
$channel->publish_batch();
$channel->basic_publish(new AMQPMessage('lost'), $name, 'other', true);
$channel->wait_for_pending_acks_returns(PATIENCE);
check('confirms and returns', [$acked, $returned], [51, [[312, 'NO_ROUTE']]]);

$first = $channel->basic_get($queue);
check('headers', $first->get('application_headers')->getNativeData(), $headers);
$channel->basic_recover(true);

$tx = $connection->channel();
$tx->tx_select();
$tx->basic_publish(new AMQPMessage('rolled back'), $name, 'work');
$tx->tx_rollback();
$tx->basic_publish(new AMQPMessage('51'), $name, 'work');
$tx->tx_commit();

$bodies = $redelivered = [];
$channel->basic_qos(0, 5, false);
$channel->basic_consume($queue, callback: function (AMQPMessage $message) use (&$bodies, &$redelivered) {
    $bodies[] = $message->body;
    if ($message->isRedelivered()) {
        $redelivered[] = $message->body;
    }
    $message->ack();
});
while (count($bodies) < 51) {
    $channel->wait(timeout: PATIENCE);
}
check('bodies', $bodies, array_map('strval', range(1, 51)));
check('redelivered', $redelivered, ['1']);

$code = null;
try {
    $connection->channel()->queue_declare("amq.$name");
} catch (AMQPProtocolChannelException $error) {
    $code = $error->getCode();
}
check('reserved name', $code, 403);

$connection->close();
echo "ok\n";
