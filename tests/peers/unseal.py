"""A reader of sealed files that follows docs/secrets.md and shares no code with the agent.

Usage: unseal.py SEALED PLAINTEXT
"""

import base64
import hashlib
import json
import sys
from pathlib import Path

import boto3
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

START = b"nodeboot-sealed" + bytes.fromhex("000d0a0a") + b"\x01"
STORED_CHUNK = 65536 + 16


def unseal(sealed: bytes) -> bytes:
    if not sealed.startswith(START):
        raise ValueError("not a sealed file of version 1")
    header_end = 22 + int.from_bytes(sealed[20:22], "big")
    header = json.loads(sealed[22:header_end])
    preamble, body = sealed[: header_end + 32], sealed[header_end + 32 :]

    kms = boto3.client("kms", region_name=header["key"].split(":")[3])
    data_key = kms.decrypt(
        KeyId=header["key"],
        EncryptionContext=header["context"],
        CiphertextBlob=base64.b64decode(header["wrappedKey"]),
    )["Plaintext"]
    hkdf = HKDF(SHA256(), 32, hashlib.sha256(preamble).digest(), b"nodeboot-sealed v1")
    cipher = AESGCM(hkdf.derive(data_key))

    if len(body) % STORED_CHUNK == 0:
        raise ValueError("the file does not end with a short chunk")
    return b"".join(
        cipher.decrypt(
            number.to_bytes(12, "big"), body[start : start + STORED_CHUNK], None
        )
        for number, start in enumerate(range(0, len(body), STORED_CHUNK))
    )


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(unseal(Path(sys.argv[1]).read_bytes()))
