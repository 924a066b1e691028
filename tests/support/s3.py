"""A real S3 server on loopback: SeaweedFS, as `weed`."""

import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import botocore.config
import botocore.exceptions
import botocore.session
import fsspec

KEY, SECRET, BUCKET = "dummy-key", "dummy-secret", "bucket"
_SERVICES = ("master", "volume", "filer", "s3")


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [it.getsockname()[1] for it in sockets]


def connect(monkeypatch, port, secret=SECRET):
    """Points boundpack at loopback, whatever the user's own settings are."""
    for name in [it for it in os.environ if it.startswith(("AWS_", "FSSPEC_S3"))]:
        monkeypatch.delenv(name)
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "ACCESS_KEY_ID": KEY,
        "SECRET_ACCESS_KEY": secret,
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # The options tell one server's connection from another's in fsspec's cache.
    options = {"endpoint_url": settings["ENDPOINT_URL"], "key": KEY, "secret": secret}
    monkeypatch.setitem(fsspec.config.conf, "s3", options)


class Server:
    """`client` is botocore's, so that tests judge the bucket without boundpack."""

    def __init__(self, folder):
        self._folder = folder
        flags = [f"-{name}.port{kind}" for name in _SERVICES for kind in ("", ".grpc")]
        self._ports = dict(zip(flags, free_ports(len(flags))))
        self.port = self._ports["-s3.port"]
        user = {"name": "tester", "actions": ["Admin"]}
        user["credentials"] = [{"accessKey": KEY, "secretKey": SECRET}]
        (folder / "users.json").write_text(json.dumps({"identities": [user]}))
        # It would make seven volumes, where one will do.
        (folder / "master.toml").write_text("[master.volume_growth]\ncopy_1 = 1\n")
        self.client = botocore.session.Session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            config=botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}),
        )

    def _run(self, *arguments):
        with open(self._folder / "log", "ab") as log:
            return subprocess.Popen(["weed", *arguments], cwd=self._folder, stdout=log, stderr=log)

    def start(self):
        """The S3 gateway is a process of its own, since the storage takes 20 s to restart."""
        self._storage = self._run(
            *("server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.electionTimeout=100ms"),
            *("-master.heartbeatInterval=20ms", "-master.volumeSizeLimitMB=1024"),
            *("-volume.minFreeSpace=0", "-filer", "-filer.localSocket=filer.sock"),
            *(f"{flag}={port}" for flag, port in self._ports.items() if "s3" not in flag),
        )
        self._start_gateway()

    def _start_gateway(self):
        self._gateway = self._run(
            *("s3", "-ip.bind=127.0.0.1", "-config=users.json", "-localSocket=s3.sock"),
            *(f"-port={self.port}", f"-port.grpc={self._ports['-s3.port.grpc']}"),
            *("-port.iceberg=0", "-iam=false"),
            f"-filer=127.0.0.1:{self._ports['-filer.port']}.{self._ports['-filer.port.grpc']}",
        )

    def wait(self):
        """Until it has its bucket. For 15 s more, it is slow to store any bytes."""
        deadline = time.monotonic() + 120
        while self._storage.poll() is self._gateway.poll() is None and time.monotonic() < deadline:
            try:
                return self.client.create_bucket(Bucket=BUCKET)
            except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
                time.sleep(0.1)
        raise RuntimeError(f"weed has not started: {(self._folder / 'log').read_text()[-2000:]}")

    def restart(self):
        """It is down when this returns, and up a moment later."""
        self._gateway.kill()
        self._gateway.wait()
        self._start_gateway()

    def kill(self):
        for process in (self._gateway, self._storage):
            process.kill()
            process.wait()
        for name in _SERVICES:
            port = self._ports[f"-{name}.port.grpc"]
            Path(f"/tmp/seaweedfs-{name}-grpc-{port}.sock").unlink(missing_ok=True)

    def put(self, key, data=b""):
        self.client.put_object(Bucket=BUCKET, Key=key, Body=data)

    def touch(self, keys):
        """Many empty files, by the filer's cheaper requests."""
        with closing(HTTPConnection("127.0.0.1", self._ports["-filer.port"])) as filer:
            for key in keys:
                filer.request("PUT", f"/buckets/{BUCKET}/{key}", b"")
                filer.getresponse().read()

    def get(self, key):
        return self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()

    def keys(self, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return [it["Key"].removeprefix(prefix) for page in pages for it in page.get("Contents", ())]

    def uploads(self):
        return self.client.list_multipart_uploads(Bucket=BUCKET).get("Uploads", [])
