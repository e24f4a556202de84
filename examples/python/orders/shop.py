"""A shop that announces an order if and only if its database has committed it.

    shop.py send DATABASE    places orders until it is stopped
    shop.py check DATABASE   answers the broker's checks; run it beside any number of senders

The sender prints each step that it has taken. With --step it then waits for a line of input,
which is how crashes.py kills it between any two.
"""

import argparse
import os
import random
import sqlite3
import sys
import uuid
from collections.abc import Callable

import pika
from pika.adapters.blocking_connection import BlockingChannel

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@127.0.0.1:5672")
CHECK_INTERVAL_MS = int(os.environ.get("CHECK_INTERVAL_MS", "60000"))


def open_database(path: str) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=60)
    db.execute("CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, quantity INTEGER CHECK (quantity <= 9))")
    db.execute("CREATE TABLE IF NOT EXISTS outcomes (id TEXT PRIMARY KEY, decision TEXT NOT NULL)")
    return db


def open_channel() -> BlockingChannel:
    channel: BlockingChannel = pika.BlockingConnection(pika.URLParameters(URL)).channel()
    channel.confirm_delivery()
    channel.queue_declare("orders.checks", durable=True)
    arguments = {"x-half-type": "direct", "x-check-queue": "orders.checks", "x-check-interval": CHECK_INTERVAL_MS}
    channel.exchange_declare("orders", "x-half-message", durable=True, arguments=arguments)
    channel.queue_declare("shipping", durable=True)
    channel.queue_bind("shipping", "orders", "placed")
    return channel


def decide(channel: BlockingChannel, order: str, decision: str) -> None:
    channel.basic_publish("orders", "", b"", pika.BasicProperties(message_id=order, headers={"x-decision": decision}))


def place(channel: BlockingChannel, db: sqlite3.Connection, quantity: int, step: Callable[[str], None]) -> None:
    order = str(uuid.uuid4())
    properties = pika.BasicProperties(message_id=order, delivery_mode=2)
    # This returns once the broker has confirmed, and so before the database commits.
    channel.basic_publish("orders", "placed", f"{quantity} pieces", properties)
    step(f"sent {order}")
    try:
        with db:
            db.execute("INSERT INTO outcomes VALUES (?, 'commit')", (order,))
            db.execute("INSERT INTO orders VALUES (?, ?)", (order, quantity))
            step(f"inserted {order}")
    except sqlite3.IntegrityError:  # too many pieces, or a check has ruled the order out
        decide(channel, order, "rollback")
        step(f"refused {order}")
        return
    step(f"committed {order}")
    decide(channel, order, "commit")
    step(f"decided {order}")


def answer_checks(channel: BlockingChannel, db: sqlite3.Connection) -> None:
    for method, properties, _ in channel.consume("orders.checks"):
        order = properties.message_id
        # A sender that is only slow could still commit. This row stops it.
        with db:
            db.execute("INSERT INTO outcomes VALUES (?, 'rollback') ON CONFLICT DO NOTHING", (order,))
            (decision,) = db.execute("SELECT decision FROM outcomes WHERE id = ?", (order,)).fetchone()
        decide(channel, order, decision)
        channel.basic_ack(method.delivery_tag)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("role", choices=["send", "check"])
    parser.add_argument("database")
    parser.add_argument("--step", action="store_true", help="wait for a line of input after each step")
    args = parser.parse_args()

    def step(text: str) -> None:
        print(text, flush=True)
        if args.step and not sys.stdin.readline():
            sys.exit()

    try:
        db, channel = open_database(args.database), open_channel()
        if args.role == "check":
            answer_checks(channel, db)
        while args.role == "send":
            place(channel, db, random.randint(1, 10), step)
    except pika.exceptions.AMQPConnectionError as error:
        sys.exit(f"lost the broker: {error!r}")


if __name__ == "__main__":
    main()
