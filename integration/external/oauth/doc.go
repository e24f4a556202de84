// Package oauth tests logins with access tokens, on every protocol and through real clients.
// With -rabbitmq it starts RabbitMQ and the settmq command from one rabbitmq.conf, and holds
// both to the same rights:
//
//	go -C integration/external test ./oauth -run Rights -rabbitmq
package oauth
