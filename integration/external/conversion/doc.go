// Package conversion sends every property of each of the four protocols to a consumer of each,
// and compares what arrives with the table in testdata.
//
// With AMQP_URL, MQTT_URL and STOMP_ADDR set it does so on RabbitMQ, which is where the table
// comes from.
package conversion
