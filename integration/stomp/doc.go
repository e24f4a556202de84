// Package stomp tests the broker as a STOMP client sees it, over TCP and over WebSocket.
//
// With STOMP_ADDR, WEB_STOMP_URL and AMQP_URL set, the tests run against that broker, and
// skip what only settmq does.
package stomp
