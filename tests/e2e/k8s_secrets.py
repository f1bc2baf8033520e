"""Secrets as Terraform's kubernetes backend writes them, and as kubectl lists them."""

from __future__ import annotations

import base64
import gzip
import json

from support import MIB


def secrets_of(
    state: bytes,
    suffix: str = "app",
    workspace: str = "default",
    namespace: str = "infra",
    part_size: int = MIB,
) -> list[dict]:
    stream = gzip.compress(state, 1, mtime=0)
    return [
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "Opaque",
            "metadata": {
                "name": f"tfstate-{workspace}-{suffix}" + (f"-part-{n}" if n else ""),
                "namespace": namespace,
                "annotations": {"encoding": "gzip"},
                "labels": {
                    "app.kubernetes.io/managed-by": "terraform",
                    "tfstate": "true",
                    "tfstateSecretSuffix": suffix,
                    "tfstateWorkspace": workspace,
                },
            },
            "data": {"tfstate": base64.b64encode(stream[at : at + part_size]).decode()},
        }
        for n, at in enumerate(range(0, len(stream), part_size))
    ]


def listing(secrets: list[dict]) -> bytes:
    """Sorted by name, which puts part-10 before part-2."""
    items = sorted(secrets, key=lambda secret: secret["metadata"]["name"])
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=4).encode()


def data_of(secret: dict) -> bytes:
    return base64.b64decode(secret["data"]["tfstate"], validate=True)


def with_data(secret: dict, data: bytes) -> dict:
    return {**secret, "data": {"tfstate": base64.b64encode(data).decode()}}
