"""Migrates a QEMU guest over RDMA to the address given. Like many harnesses, it only exits 0 or 1."""

import json
import subprocess
import sys
import time

QEMU = "qemu-system-x86_64 -accel tcg -m 32 -nic none -nodefaults -display none -S -qmp stdio"


class Guest:
    def __init__(self, *options):
        self.process = subprocess.Popen(
            [*QEMU.split(), *options], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.ask("qmp_capabilities")

    def ask(self, command, **arguments):
        request = json.dumps({"execute": command, "arguments": arguments})
        print(request, file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            # QEMU prints what it says of the RDMA device on the same stream.
            reply = json.loads(line) if line.startswith("{") else {}
            if "error" in reply:
                sys.exit(reply["error"]["desc"])
            if "return" in reply:
                return reply["return"]
        sys.exit("QEMU has gone")

    def await_migration(self):
        give_up_at = time.monotonic() + 10
        while (status := self.ask("query-migrate").get("status")) != "completed":
            if status == "failed" or time.monotonic() > give_up_at:
                sys.exit(f"the migration is {status}")
            time.sleep(0.02)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.process.communicate('{"execute": "quit"}\n', timeout=3)
        except (OSError, subprocess.TimeoutExpired):
            self.process.kill()
            self.process.wait()


with Guest("-incoming", "defer") as destination, Guest() as source:
    uri = f"rdma:{sys.argv[1]}:4444"
    destination.ask("migrate-incoming", uri=uri)
    source.ask("migrate", uri=uri)
    source.await_migration()
    destination.await_migration()
