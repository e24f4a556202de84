# Bunny: exchange bindings, confirms, returns, requeueing and a quorum queue's delivery limit.
require "bunny"
require "timeout"

NAME = ENV.fetch("JOB_NAME")

def check(what, got, want)
  raise "#{what}: got #{got.inspect}, want #{want.inspect}" unless got == want
end

def take(inbox)
  Timeout.timeout(20) { inbox.pop }
end

connection = Bunny.new(ENV.fetch("AMQP_URL"), automatically_recover: false).start
begin
  channel = connection.create_channel
  channel.confirm_select
  front = channel.direct("#{NAME}.front", auto_delete: true)
  back = channel.fanout("#{NAME}.back", auto_delete: true)
  back.bind(front, routing_key: "work")
  dead = channel.queue("", exclusive: true)
  work = channel.queue(NAME, durable: true, arguments: {
    "x-queue-type" => "quorum", "x-delivery-limit" => 2,
    "x-dead-letter-exchange" => "", "x-dead-letter-routing-key" => dead.name
  }).bind(back)

  returns = Queue.new
  front.on_return { |info, _, body| returns << [info.reply_code, body] }
  headers = { "text" => "a", "number" => 2**40, "ratio" => 0.5, "flag" => false, "when" => Time.at(1_600_000_000) }
  front.publish("poison", routing_key: "work", persistent: true, headers: headers, message_id: "1")
  front.publish("lost", routing_key: "other", mandatory: true)
  check "confirms", channel.wait_for_confirms, true
  check "return", take(returns), [312, "lost"]

  attempts = Queue.new
  channel.prefetch(1)
  work.subscribe(manual_ack: true) do |info, properties, _|
    attempts << [info.redelivered?, properties.headers["x-delivery-count"]]
    channel.reject(info.delivery_tag, true)
  end
  check "attempts", Array.new(3) { take(attempts) }, [[false, nil], [true, 1], [true, 2]]

  letters = Queue.new
  dead.subscribe { |_, properties, body| letters << [properties, body] }
  properties, body = take(letters)
  check "dead letter", [body, properties.message_id], %w[poison 1]
  check "headers", properties.headers.slice(*headers.keys), headers
  check "reason", properties.headers["x-first-death-reason"], "delivery_limit"

  check "queue_exists?", [NAME, "#{NAME}.missing"].map { |name| connection.queue_exists?(name) }, [true, false]
ensure
  connection.create_channel.queue_delete(NAME)
  connection.close
end
puts "ok"
