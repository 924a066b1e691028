"""URLs, against an HTTP server on loopback, and a Dask cluster of local processes."""

import gc
import io
import multiprocessing
import os
import pickle
import re
import signal
import threading
from contextlib import nullcontext
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import dask.array
import distributed
import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from ocean import assert_within, structure, values, write_ocean
from support import same_bits, smooth

import boundpack as bp
from boundpack import remote
from boundpack._util.progress import Progress
from boundpack.datasets.formats import hdf5_inventory
from boundpack.datasets.formats.files import Files
from boundpack.datasets.formats.hdf5_opening import open_file
from boundpack.remote import web

X = smooth((96, 128, 160), noise=0.05)


class Ranges(SimpleHTTPRequestHandler):
    def do_GET(self):
        path, asked = Path(self.translate_path(self.path)), self.headers.get("Range", "")
        if not path.is_file():
            return super().do_GET()
        data = whole = path.read_bytes()
        if asked.startswith("bytes=-"):
            asked = f"bytes={len(whole) - int(asked[7:])}-"
        ends = self.server.honours_ranges and re.fullmatch(r"bytes=(\d+)-(\d*)", asked)
        self.send_response(206 if ends else 200)
        if ends:
            data = whole[(first := int(ends[1])) : int(ends[2] or len(whole)) + 1]
            data = data[: self.server.longest_reply]
            self.send_header("Content-Range", f"bytes {first}-{first + len(data) - 1}/{len(whole)}")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.server.sent.append(len(data))
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(web, "FAULT_SECONDS", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Ranges, directory=tmp_path)) as server:
        server.sent, server.honours_ranges, server.longest_reply = [], True, None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_region_fetches_little(server, tmp_path):
    bp.save(tmp_path / "x.bpk", X, abs_error=0.01)
    with bp.open(f"{server.url}/x.bpk") as array:
        assert same_bits(array[3:9, :20, :20], bp.decompress(tmp_path / "x.bpk")[3:9, :20, :20])
        assert sum(server.sent) == array.bytes_read < (tmp_path / "x.bpk").stat().st_size / 8
    server.honours_ranges = False
    with pytest.raises(OSError, match="ignores byte ranges"):
        bp.open(f"{server.url}/x.bpk")


def test_one_variable_of_a_remote_file_fetches_little(server, run):
    with h5py.File("in.h5", "w") as file:
        file["large"], file["small"] = X, X[0]
    run(f"compress {server.url}/in.h5 x.bpk -v small")
    assert same_bits(bp.decompress("x.bpk"), X[0]) and sum(server.sent) < X.nbytes / 4


@pytest.mark.parametrize("name", ["in.h5", "in.bpk"])
def test_short_replies_are_completed(server, run, name):
    with h5py.File("in.h5", "w") as file:
        file["data"] = X[:8]
    bp.save("in.bpk", X[:8])
    server.longest_reply = 30_000
    run(f"decompress {server.url}/{name} out.npy")
    assert same_bits(np.load("out.npy"), X[:8])
    server.longest_reply = 0
    run(f"decompress {server.url}/{name} none.npy", fails=True)


def test_a_server_without_ranges_serves_what_is_copied_and_no_more(server, run):
    np.save("in.npy", X[:8])
    with h5py.File("in.h5", "w") as file:
        file["data"] = X[:8]
    server.honours_ranges, server.handle_error = False, lambda *arguments: None
    run(f"compress {server.url}/in.npy x.bpk")
    assert same_bits(bp.decompress("x.bpk"), X[:8])
    assert "ignores byte ranges" in run(f"compress {server.url}/in.h5 y.bpk", fails=True)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("how", ["file", "listing", "no listing"])
def test_stale_consolidated_metadata_is_not_believed(server, run, monkeypatch, how, version):
    root = zarr.open_group("in.zarr", zarr_format=version)
    grown = root.create_array("group/a b", data=np.ones((4, 3)))
    root.create_array("gone", data=np.ones(2))
    zarr.consolidate_metadata("in.zarr")
    grown.append(np.ones((4, 3)))
    root.create_array("new", data=np.ones(5))
    del root["gone"]
    if how == "no listing":
        monkeypatch.setattr(Ranges, "list_directory", lambda self, path: self.send_error(403))
    run(f"compress {Path.cwd().as_uri() if how == 'file' else server.url}/in.zarr out.h5")
    with h5py.File("out.h5") as file:
        assert file["group/a b"].shape == (8, 3) and "gone" not in file
        assert ("new" in file) == (how != "no listing")


def test_listings_that_loop_come_to_an_end(server, run, monkeypatch):
    zarr.open_group("in.zarr").create_array("x", data=np.arange(9.0))
    os.mkdir("in.zarr/notes")
    listings = []

    def list_directory(self, path):
        listings.append(self.path)
        links = [*os.listdir(path), self.path, "./", "../", "?C=N;O=D"]
        page = "".join(f'<a href="{it}">{it}</a>' for it in links).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        return io.BytesIO(page)

    monkeypatch.setattr(Ranges, "list_directory", list_directory)
    assert "x" in run(f"info {server.url}/in.zarr") and len(listings) < 20
    os.symlink("..", "in.zarr/notes/up")
    os.symlink(".", "in.zarr/again")
    for source in ("in.zarr", f"{server.url}/in.zarr"):
        assert "link back" in run(f"info {source}", fails=True)


def test_a_server_that_lists_no_folders(server, run, monkeypatch):
    write_ocean("in.nc")
    run("compress in.nc out.zarr")
    monkeypatch.setattr(Ranges, "list_directory", lambda self, path: self.send_error(404))
    run(f"compare in.nc {server.url}/out.zarr")
    assert "lists nothing" in run(f"compress {server.url}/out.zarr/deep part.h5", fails=True)


def misbehave(monkeypatch, how):
    """From a path, a file and a range, `how` gives a status, headers and a body, or None."""
    behave = Ranges.do_GET

    def do_GET(self):
        path = Path(self.translate_path(self.path))
        ends = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        span = ends and range(int(ends[1]), int(ends[2]) + 1)
        if not (reply := path.is_file() and how(self.path, path.read_bytes(), span)):
            return behave(self)
        self.send_response(reply[0])
        for header in reply[1].items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(reply[2])

    monkeypatch.setattr(Ranges, "do_GET", do_GET)


def some_of(data, start, stop):
    return 206, {"Content-Range": f"bytes {start}-{stop - 1}/{len(data)}"}, data[start:stop]


def shifted(path, data, span):
    return span and span.start > 300 and some_of(data, span.start - 8, span.stop - 8)


def from_the_start(path, data, span):
    return span and span.start > 300 and (200, {}, data[: len(span)])


@pytest.mark.parametrize("how", [shifted, from_the_start])
@pytest.mark.parametrize("name", ["in.h5", "in.zarr"])
def test_other_bytes_than_were_asked_for_are_refused(server, run, monkeypatch, name, how):
    with h5py.File("in.h5", "w") as file:
        file["data"] = X[:8]
    zarr.create_array("in.zarr", data=X[:8], chunks=(1, 128, 160), shards=X.shape, compressors=None)
    run(f"compress {server.url}/{name} whole.bpk")
    misbehave(monkeypatch, how)
    assert "the server of" in run(f"compress {server.url}/{name} x.bpk", fails=True)


def test_a_file_that_is_replaced_midway_is_refused(server, run, monkeypatch):
    with h5py.File("in.h5", "w") as file:
        file["data"] = X[:8]
    finish = Ranges.end_headers

    def end_headers(self):
        self.send_header("ETag", str(self.headers.get("Range", "bytes=0-").startswith("bytes=0-")))
        finish(self)

    monkeypatch.setattr(Ranges, "end_headers", end_headers)
    assert "replaced" in run(f"compress {server.url}/in.h5 x.bpk", fails=True)


@pytest.mark.parametrize("how", ["no length", "length", "partial"])
def test_a_copy_that_is_cut_short_is_refused(server, run, monkeypatch, how):
    write_ocean("in.nc", "NETCDF3_CLASSIC")

    def cut(path, data, span):
        headers = {"Content-Length": len(data)} if how == "length" else {}
        reply = some_of(data, 0, 2000) if how == "partial" else (200, headers, data[:2000])
        return not span and reply

    misbehave(monkeypatch, cut)
    said = run(f"compress {server.url}/in.nc x.zarr", fails=True)
    assert how == "length" or "sent" in said


@pytest.mark.parametrize("status", [204, 403, 500, 503])
@pytest.mark.parametrize(
    ("name", "end"), [("in.zarr", "c/1"), ("in.zarr", "zarr.json"), ("in.npy", "y")]
)
def test_an_error_of_the_server_is_no_missing_chunk(server, run, monkeypatch, status, name, end):
    zarr.create_array("in.zarr", data=np.arange(9.0), chunks=(1,), shards=(3,))
    np.save("in.npy", np.arange(9.0))
    misbehave(monkeypatch, lambda path, *_: path.endswith(end) and (status, {}, b""))
    assert name in run(f"compress {server.url}/{name} x.bpk", fails=True)


def test_a_group_that_cannot_be_listed_is_not_taken_for_empty(server, run, monkeypatch):
    zarr.open_group("in.zarr").create_array("group/x", data=np.arange(9.0))
    listing = Ranges.list_directory

    def list_directory(self, path):
        return self.send_error(403) if "group" in self.path else listing(self, path)

    monkeypatch.setattr(Ranges, "list_directory", list_directory)
    assert "group" in run(f"compress {server.url}/in.zarr out.h5", fails=True)


def test_any_name_in_a_listing_is_found(server, run, monkeypatch):
    for name in ("a b/x", "y", "z#1"):
        zarr.open_group("in.zarr").create_array(name, data=np.arange(9.0))

    def list_directory(self, path):
        self.send_response(200)
        self.end_headers()
        links = (f'<a href="./{quote(it)}">' for it in os.listdir(path))
        return io.BytesIO("".join(links).encode())

    monkeypatch.setattr(Ranges, "list_directory", list_directory)
    run(f"compress {server.url}/in.zarr out.h5")
    with h5py.File("out.h5") as file:
        assert all(file[it][8] == 8 for it in ("a b/x", "y", "z#1"))


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_datasets_by_url(server, run, format):
    write_ocean("in.nc", format)
    run(f"compress {server.url}/in.nc out.zarr --abs-error sst=0.1 -v /sst")
    run(f"compare {server.url}/in.nc {server.url}/out.zarr -v /sst")
    run(f"decompress {server.url}/out.zarr back.nc")
    back = values("back.nc")
    assert_within({name: values("in.nc")[name] for name in back}, back, {"sst": 0.1})
    assert "absent.nc does not exist" in run(f"compress {server.url}/absent.nc x.zarr", fails=True)


def test_no_other_thread_collects_garbage_while_h5py_waits_for_a_server(server, run):
    """It would wait for h5py's lock if it found one of h5py's objects, and the reader for it."""
    write_ocean("in.nc", "NETCDF4")
    threads, thresholds = [], gc.get_threshold()

    def note(phase, info):
        threads.append(threading.current_thread())

    with Files() as files:
        opened = files.open(open_file, f"{server.url}/in.nc")
        gc.callbacks.append(note)
        gc.set_threshold(1)
        try:
            assert opened.file["sst"][...].size
            cycles = [[] for _ in range(20_000)]
            files.open(open_file, f"{server.url}/in.nc")
        finally:
            gc.set_threshold(*thresholds)
            gc.callbacks.remove(note)
    assert cycles and {*threads} == {threading.current_thread()} and gc.isenabled()


def test_a_listed_folder_is_joined_and_no_credential_shows(server, run):
    os.makedirs("in/x & y")
    for path, name in (("in/a #1?.h5", "a"), ("in/x & y/100%é.h5", "b")):
        with h5py.File(path, "w") as file:
            file[name] = X[0]
    Path("in/notes").write_text("text")
    url = f"{server.url}/in/?sig=SECRET".replace("//", "//me:SECRET@")
    said = run(f"compress {url} out.h5", fails=True)
    said += run(f"compress {url} out.h5 --exclude notes --abs-error 0.1 --json")
    said += run(f"compare {url} out.h5 --exclude notes --json")
    store = url.replace("/in/", "/out.h5")
    said += run(f"info {store}") + run(f"decompress {store} back.nc --json")
    assert "notes" in said and "SECRET" not in said
    assert not any(b"SECRET" in Path(it).read_bytes() for it in ("out.h5", "back.nc"))
    assert {*values("back.nc")} == {"a", "b"}
    with pytest.raises(ValueError, match="notes") as raised:
        bp.compress_dataset(url, "other.h5")
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("replaced", [False, True])
def test_a_download_goes_on_with_its_version(server, tmp_path, monkeypatch, ranges, replaced):
    (tmp_path / "file").write_bytes(data := os.urandom(3000))
    monkeypatch.setattr(web, "BLOCK_BYTES", 700)
    monkeypatch.setattr(web, "FAULT_SECONDS", 30)
    server.honours_ranges, go_on, finish = ranges, threading.Event(), Ranges.end_headers
    tags = iter(["a", "a", "b" if replaced else "a"])

    def end_headers(self):
        self.send_header("ETag", next(tags))
        finish(self)

    def do_GET(self, faults=iter([200, 503]), behave=Ranges.do_GET):  # noqa: B008
        if not (status := next(faults, None)):
            return behave(self)
        self.send_response(status)
        self.send_header("Content-Length", "3000")
        self.end_headers()
        self.wfile.write(data[:1000])
        go_on.wait(30)

    monkeypatch.setattr(Ranges, "end_headers", end_headers)
    monkeypatch.setattr(Ranges, "do_GET", do_GET)
    first = next(blocks := remote.blocks(f"{server.url}/file"))
    go_on.set()
    with pytest.raises(OSError, match="replaced") if replaced else nullcontext():
        assert first + b"".join(blocks) == data


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 2, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def chunks_of(store):
    return {it.relative_to(store): it.read_bytes() for it in Path(store).glob("*/c/*/*/*")}


def test_a_cluster_writes_the_same_chunks(client, run):
    for year in range(3):
        write_ocean(f"{year}.nc", year=year, scale=0.001 / (year + 1))
    line = "compress 0.nc 1.nc 2.nc {} --range-error 0.01 --chunks time=4"
    run(line.format("here.nc"))
    run(line.format(f"there.nc --scheduler {client.scheduler.address}"))
    assert structure("there.nc") == structure("here.nc")
    assert_within(values("here.nc"), values("there.nc"), {})

    with xr.open_dataset("0.nc", chunks={"time": 5}) as lazy:
        bp.compress_dataset(lazy, "here.zarr", abs_error=0.01)
        bp.compress_dataset(lazy, "there.zarr", abs_error=0.01, scheduler=client)
        held = lazy.assign(sst=lazy.sst.copy(data=client.persist(lazy.sst.data)))
        bp.compress_dataset(held, "held.zarr", abs_error=0.01, scheduler=client)
    assert chunks_of("here.zarr") == chunks_of("there.zarr") == chunks_of("held.zarr") != {}


def test_an_open_array_can_go_to_other_processes(client, tmp_path):
    bp.save(tmp_path / "x.bpk", X[:20], abs_error=0.01)
    with bp.open(tmp_path / "x.bpk") as array:
        lazy = dask.array.from_array(array, (10, -1, -1), fancy=False, name=False)
        assert same_bits(lazy.compute(scheduler=client), array[...])
    assert same_bits(pickle.loads(pickle.dumps(bp.open(bp.compress(X[0]))))[...], X[0])
    with open(tmp_path / "x.bpk", "rb") as file, pytest.raises(TypeError, match="a path"):
        pickle.dumps(bp.open(file))


def test_a_worker_is_killed_midway(client, tmp_path):
    np.save(tmp_path / "x.npy", X)
    options = {"abs_error": 0.01, "chunks": {"phony_dim_0": 2}}
    bp.compress_dataset(tmp_path / "x.npy", tmp_path / "here.zarr", **options)
    workers, killed = client.run(os.getpid), []

    def kill_a_busy_one(fraction):
        busy = [address for address, tasks in client.processing().items() if tasks]
        if fraction > 0.3 and busy and not killed:
            killed.append(busy[0])
            os.kill(workers[busy[0]], signal.SIGKILL)

    there = tmp_path / "there.zarr"
    bp.compress_dataset(
        tmp_path / "x.npy", there, scheduler=client, progress=kill_a_busy_one, **options
    )
    assert killed and killed[0] not in client.nthreads()
    assert chunks_of(there) == chunks_of(tmp_path / "here.zarr") and len(chunks_of(there)) == 48
    client.wait_for_workers(2)


def test_info_describes_a_remote_dataset(server, run):
    write_ocean("in.nc")
    run("compress in.nc out.nc --abs-error 0.1")
    assert "sst" in run(f"info {server.url}/out.nc")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_reads_from_its_parent_s_url(server, tmp_path):
    bp.save(tmp_path / "x.bpk", X[:9])
    with bp.open(f"{server.url}/x.bpk") as array:
        child = multiprocessing.get_context("fork").Process(target=array.read, daemon=True)
        child.start()
        child.join(60)
    assert child.exitcode == 0


def test_a_remote_netcdf_store_is_verified(run, server):
    xr.Dataset({"t": (("y", "x"), np.arange(6000.0).reshape(60, 100))}).to_netcdf("in.nc")
    run("compress in.nc m.nc --abs-error 0.5")

    def findings():
        with Files() as files:
            return [*hdf5_inventory.verify(f"{server.url}/m.nc", files, Progress(), None)]

    assert not findings()
    Path("m.nc").write_bytes(Path("m.nc").read_bytes()[:-5])
    assert findings()[0].kind == "damaged"
