"""A real S3 server on loopback: SeaweedFS, as `weed`."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack

import botocore.config
import botocore.exceptions
import botocore.session

KEY, SECRET, BUCKET = "dummy-key", "dummy-secret", "bucket"
_SERVICES = ("master", "volume", "filer", "s3")


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [it.getsockname()[1] for it in sockets]


class Server:
    """`client` is botocore's, so that tests judge the bucket without boundpack."""

    def __init__(self, folder):
        self._folder, self._process = folder, None
        flags = [f"-{name}.port{kind}" for name in _SERVICES for kind in ("", ".grpc")]
        self._ports = dict(zip(flags, free_ports(len(flags))))
        self.port = self._ports["-s3.port"]
        user = {"name": "tester", "actions": ["Admin"]}
        user["credentials"] = [{"accessKey": KEY, "secretKey": SECRET}]
        (folder / "users.json").write_text(json.dumps({"identities": [user]}))
        self.client = botocore.session.Session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            config=botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}),
        )

    def start(self):
        command = [
            *("weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.electionTimeout=100ms"),
            *("-master.heartbeatInterval=20ms", "-master.volumeSizeLimitMB=1024"),
            *("-volume.max=32", "-volume.minFreeSpace=0", "-volume.preStopSeconds=0"),
            *("-filer", "-filer.localSocket=filer.sock"),
            *("-s3", "-s3.config=users.json", "-s3.localSocket=s3.sock"),
            *("-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-s3.iam=false"),
            *(f"{flag}={port}" for flag, port in self._ports.items()),
        ]
        with open(self._folder / "log", "ab") as log:
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)

    def wait(self):
        """Until it can store a file."""
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                if not self.client.list_buckets()["Buckets"]:
                    self.client.create_bucket(Bucket=BUCKET)
                return self.put("ready", b"yes")
            except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
                time.sleep(0.1)
        raise RuntimeError(f"weed has not started: {(self._folder / 'log').read_text()[-2000:]}")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def put(self, key, data=b""):
        self.client.put_object(Bucket=BUCKET, Key=key, Body=data)

    def get(self, key):
        return self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()

    def keys(self, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return [it["Key"].removeprefix(prefix) for page in pages for it in page.get("Contents", ())]

    def uploads(self):
        return self.client.list_multipart_uploads(Bucket=BUCKET).get("Uploads", [])
