// Package mqtt tests MQTT through Eclipse Paho's clients for Go, against a broker in memory.
//
// With MQTT_URL set, as to tcp://127.0.0.1:1883, the tests run against that broker. If AMQP_URL
// is set too it is taken for RabbitMQ, and the tests of what that lacks are skipped. Otherwise it
// is taken for mosquitto, and those that need AMQP or users are. WEB_MQTT_URL is its WebSocket.
package mqtt
