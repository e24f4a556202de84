// Package shovel tests shovels and federation from outside.
//
// Each link runs between two brokers in memory. Under scripts/with-rabbitmq, most tests run twice
// more: with RabbitMQ at the far end of settmq's link, and with settmq at the far end of RabbitMQ's.
//
//	scripts/with-rabbitmq go test ./integration/shovel
//	scripts/with-rabbitmq go test ./integration/shovel -run Kills -kills 6
//	scripts/with-rabbitmq go test ./integration/shovel -run - -bench LocalShovel -benchtime 1x
package shovel
