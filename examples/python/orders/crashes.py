"""Kills the shop and its broker again and again, and then compares the messages with the rows.

It starts a broker of its own on loopback, with its data in a temporary directory.
"""

import argparse
import base64
import json
import os
import random
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import pika

SHOP = Path(__file__).with_name("shop.py")
PATIENCE_S = 120

# Who is killed, and after which step of the sender. "any" is at a random moment, while it runs freely.
FAULTS = [
    ("sender", "sent"),
    ("sender", "inserted"),
    ("sender", "committed"),
    ("sender", "any"),
    ("broker", "sent"),
    ("broker", "inserted"),
    ("broker", "committed"),
    ("broker", "decided"),
    ("broker", "any"),
    ("nobody", "sent"),  # the sender stalls until a check has been answered, and then goes on
]


def wait_for(what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.01)


def free_ports() -> tuple[int, int]:
    """Return two below those that the system hands out, which it might do while the broker is down."""
    while True:
        port = random.randrange(20000, 30000)
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", port)),
            socket.create_server(("127.0.0.1", port + 1)),
        ):
            return port, port + 1


class Run:
    def __init__(self, settmq: str, directory: str, ports: tuple[int, int]) -> None:
        self.amqp, self.http = (f"127.0.0.1:{port}" for port in ports)
        self.url = f"amqp://guest:guest@{self.amqp}"
        self.database = os.path.join(directory, "shop.db")
        self.serve = [settmq, "serve", "--data-dir", os.path.join(directory, "broker"), "--log-level", "error"]
        self.serve += ["--amqp-addr", self.amqp, "--http-addr", self.http]
        self.running: dict[str, subprocess.Popen[str]] = {}

    def kill(self, *names: str) -> None:
        for name in names:
            if process := self.running.pop(name, None):
                with process:  # which waits for it, and closes its pipes
                    process.kill()

    def start_shop(self, role: str, *flags: str) -> subprocess.Popen[str]:
        environment = os.environ | {"AMQP_URL": self.url, "CHECK_INTERVAL_MS": "300"}
        command, pipe = [sys.executable, "-B", str(SHOP), role, self.database, *flags], subprocess.PIPE
        self.running[role] = subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=pipe, text=True)
        return self.running[role]

    def start_broker(self) -> None:
        broker = self.running["broker"] = subprocess.Popen(self.serve, stdout=subprocess.DEVNULL, text=True)

        def serves() -> bool:
            if broker.poll() is not None:
                sys.exit("the broker does not start")
            try:
                self.api("overview")
            except OSError:
                return False
            return True

        wait_for("the broker", serves)
        self.start_shop("check")

    def api(self, path: str) -> dict[str, int]:
        login = {"Authorization": "Basic " + base64.b64encode(b"guest:guest").decode()}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(urllib.request.Request(f"http://{self.http}/api/{path}", headers=login)) as answer:
            return dict(json.load(answer))

    def query(self, sql: str, *values: str) -> list[str]:
        with closing(sqlite3.connect(self.database, timeout=PATIENCE_S)) as db:
            return [value for (value,) in db.execute(sql, values)]

    def crash(self, victim: str, moment: str) -> None:
        sender = self.start_shop("send", *([] if moment == "any" else ["--step"]))

        def next_step(go_on: bool) -> list[str]:
            assert sender.stdin and sender.stdout and sender.stderr
            if go_on:
                print(file=sender.stdin, flush=True)
            line: str = sender.stdout.readline()
            if not line:
                sys.exit(f"the sender has failed: {sender.stderr.read()}")
            return line.split()

        step, order = next_step(False)
        while moment not in (step, "any"):
            step, order = next_step(True)
        if moment == "any":
            time.sleep(random.uniform(0, 0.05))

        if victim == "nobody":
            wait_for("a check", lambda: bool(self.query("SELECT id FROM outcomes WHERE id = ?", order)))
            if next_step(True)[0] != "refused":
                sys.exit(f"order {order} went on after a check had rolled it back")
        if victim == "broker":
            self.kill("broker", "check")
            # The sender goes on until it misses the broker, so it may still commit.
            sender.communicate("\n" * 10, timeout=PATIENCE_S)
            self.start_broker()
        self.kill("send")

    def delivered(self) -> list[str]:
        def all_decided() -> bool:
            x = self.api("exchanges/%2F/orders")
            return x["messages_undecided"] + x["messages_pending"] + x["messages_waiting_for_room"] == 0

        wait_for("the last decisions", all_decided)
        orders = []
        with pika.BlockingConnection(pika.URLParameters(self.url)) as connection:
            channel = connection.channel()
            while (got := channel.basic_get("shipping", auto_ack=True))[0]:
                orders.append(got[1].message_id)
        return orders


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settmq", default="settmq", help="the broker's binary")
    parser.add_argument("--rounds", type=int, default=50, help="how often each of the ten faults happens")
    parser.add_argument("--ports", type=int, nargs=2, metavar=("AMQP", "HTTP"), help="instead of two free ones")
    args = parser.parse_args()

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it leaves no process behind
    faults = random.sample(FAULTS * args.rounds, len(FAULTS) * args.rounds)
    with tempfile.TemporaryDirectory() as directory:
        run = Run(args.settmq, directory, args.ports or free_ports())
        try:
            run.start_broker()
            for victim, moment in faults:
                run.crash(victim, moment)
            messages, rows = Counter(run.delivered()), Counter(run.query("SELECT id FROM orders"))
            ruled_out = run.query("SELECT id FROM outcomes WHERE decision = 'rollback'")
        finally:
            run.kill("send", "check", "broker")

    kills = Counter(victim for victim, _ in faults)
    print(f"killed the sender {kills['sender']} times, and the broker {kills['broker']} times")
    print(
        f"{rows.total()} rows committed, {messages.total()} messages delivered, {len(ruled_out)} rolled back by checks"
    )
    if messages != rows:
        sys.exit(f"rows with no message: {list(rows - messages)}; messages too many: {list(messages - rows)}")
    print("each row has exactly one message")


if __name__ == "__main__":
    main()
