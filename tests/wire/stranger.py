"""stranger.py CASE ADDRESS [QPN PSN]: sends packets of its own making, and prints what comes back.

It shares no code with the product, and so checks its reading of the formats.
"""

import random
import socket
import struct
import sys
import zlib

PORT = 4791
IP_MTU_DISCOVER, IP_PMTUDISC_DO = 10, 2
case, target = sys.argv[1:3]

with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
    probe.connect((target, PORT))
    own = probe.getsockname()[0]
port = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
port.setsockopt(socket.SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO)
port.bind((own, PORT))
port.settimeout(1)


def icrc(source, destination, packet):
    addresses = socket.inet_aton(source) + socket.inet_aton(destination)
    ip = struct.pack(">BBHHHBBH", 0x45, 0xFF, len(packet) + 32, 0, 0x4000, 0xFF, 17, 0xFFFF)
    udp = struct.pack(">HHHH", PORT, PORT, len(packet) + 12, 0xFFFF)
    masked = packet[:4] + b"\xff" + packet[5:]
    return struct.pack("<I", zlib.crc32(b"\xff" * 8 + ip + addresses + udp + masked))


def send(packet):
    port.sendto(packet + icrc(own, target, packet), (target, PORT))


def exchange(packet):
    send(packet)
    try:
        answer = port.recv(5000)
    except TimeoutError:
        print("no answer")
        sys.exit()
    assert answer[-4:] == icrc(target, own, answer[:-4])
    return answer[:-4]


def bth(opcode, qpn, psn=0):
    return struct.pack(">BBHII", opcode, 0, 0xFFFF, qpn, 1 << 31 | psn)


def mad(kind, method, attribute, body=b""):
    header = struct.pack(">BBBBIQHHI", 1, kind, 2, method, 0, 0x1234, attribute, 0, 0)
    return bth(0x64, 1) + struct.pack(">II", 0x80010000, 1) + (header + body).ljust(256, b"\0")


if case == "get":
    method, status, transaction = struct.unpack_from(">3xBH2xQ", exchange(mad(4, 1, 0x12)), 20)
    print(f"method {method:#x} status {status:#x} transaction {transaction:#x}")
elif case == "dreq":
    answer = exchange(mad(7, 3, 0x15, struct.pack(">II", 5, 6)))
    attribute, local, remote = struct.unpack_from(">16xH6xII", answer, 20)
    print(f"attribute {attribute:#x} from {local} to {remote}")
elif case == "read":
    qpn, psn = (int(word, 16) for word in sys.argv[3:5])
    print(f"opcode {exchange(bth(0x0C, qpn, psn) + bytes(16))[0]:#x}")
elif case == "noise":
    random.seed(1)
    for length in range(300):
        port.sendto(random.randbytes(length), (target, PORT))
        send(bth(length % 256, 2) + random.randbytes(length))
    exchange(mad(4, 1, 0x12))
